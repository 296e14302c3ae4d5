package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// askAlias answers with one reply of an alias, or of a fallback of it.
func (g *Gateway) askAlias(ctx context.Context, user service.User, req *Request, out *response) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()

	translated, err := req.forModel()
	if err != nil {
		return err
	}
	translated.NoWait = true // retries are the client's
	q := service.Question{ID: out.head.ID, Traceparent: req.traceparent, Request: translated}
	var streamedText, streamedThinking bool
	if out.streaming {
		q.OnDelta = func(from model.Info, d model.Delta) {
			streamedText = streamedText || !d.Thinking
			streamedThinking = streamedThinking || d.Thinking
			out.head.Model = from.Name
			if out.say(d.Text, d.Thinking) != nil {
				hangUp()
			}
		}
	}

	answer, err := g.Service.Complete(ctx, user, req.Model, q)
	if failures, ok := errors.AsType[service.ModelFailures](err); ok {
		if !slices.ContainsFunc(failures, func(f service.ModelFailure) bool { return f.Fault == model.Transient }) {
			out.forbidRetry()
		}
		return errorOf(failures)
	}
	if err != nil {
		return err
	}

	out.head.Model = answer.Model.Name
	end := endingOf(answer)
	if streamedText {
		end.text = ""
	}
	if streamedThinking {
		end.thinking = ""
	}
	return out.finish(end)
}

func endingOf(answer *service.Answer) ending {
	end := ending{text: model.TextOf(answer.Parts), reason: "stop", usage: answer.Usage}
	end.attached = attachmentsOf(answer.Parts, answer.Citations)
	taken := map[string]bool{}
	for _, p := range answer.Parts {
		switch p.Type {
		case model.ThinkingPart:
			end.thinking += p.Text
		case model.CallPart:
			call := toolCall{ID: uniqueID(cmp.Or(p.ID, "call_"+service.NewID()), taken), Type: "function"}
			call.Function.Name = p.Name
			call.Function.Arguments = cmp.Or(string(p.Arguments), p.Text)
			end.calls = append(end.calls, call)
		}
	}
	if len(end.calls) > 0 {
		end.reason = "tool_calls"
		end.calls[0].ID += encodeSignatures(answer.Model.Name, answer.Parts)
	}
	switch answer.Stop {
	case model.StopEnd:
	case model.StopLength, model.StopWindow, model.StopPaused:
		end.reason = "length"
	case model.StopRefusal, model.StopFiltered:
		end.reason = "content_filter"
	default:
		end.reason = string(answer.Stop)
	}
	return end
}

// errorOf names every failure. Its status is that of the first failure that waiting may mend, or else
// of the first that the client can mend.
func errorOf(failures service.ModelFailures) *web.Error {
	chosen := &web.Error{Status: http.StatusBadGateway, Code: "model_failed"}
	for _, f := range failures {
		if f.Fault == model.Transient {
			chosen = transientError(f.Error)
			break
		}
		if e := permanentError(f.Error); e != nil && chosen.Status == http.StatusBadGateway {
			chosen = e
		}
	}
	chosen.Message = failures.Error()
	return chosen
}

func transientError(e *model.Error) *web.Error {
	if e.Status == http.StatusTooManyRequests {
		return &web.Error{Status: e.Status, Code: "rate_limit_exceeded", RetryAfter: max(e.RetryAfter, time.Second)}
	}
	return &web.Error{Status: http.StatusServiceUnavailable, Code: "model_unavailable", RetryAfter: e.RetryAfter}
}

// permanentError returns nil for a failure that lies with the pack, such as a wrong key:
// a 401 or a 404 would tell the client that its own token, or the alias's name, is wrong.
func permanentError(e *model.Error) *web.Error {
	switch {
	case e.Fault == model.Overflow:
		return &web.Error{Status: http.StatusBadRequest, Code: "context_length_exceeded"}
	case e.Code == model.Unsupported, e.Status == http.StatusBadRequest, e.Status == http.StatusUnprocessableEntity:
		return &web.Error{Status: http.StatusBadRequest, Code: cmp.Or(e.Code, "invalid_request")}
	case e.Status == http.StatusTooManyRequests:
		return &web.Error{Status: e.Status, Code: cmp.Or(e.Code, "insufficient_quota"), RetryAfter: e.RetryAfter}
	}
	return nil
}
