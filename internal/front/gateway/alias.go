package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/model"
)

// askAlias tries each of an alias's models once, until one has begun to answer.
// Retrying is left to the client, except after refused signatures, which it does not know that it sends.
func (g *Gateway) askAlias(ctx context.Context, alias string, q *question, out *response) error {
	if err := q.checkTools(); err != nil {
		return err
	}
	models, err := g.Models(alias)
	if err != nil {
		return web.Errorf(http.StatusBadGateway, "model_failed", "%v", err)
	}
	var failures []error
	for _, m := range models {
		if len(failures) > 0 {
			out.head.Model = m.Info().Name
		}
		end, err := g.ask(ctx, m, *q, out)
		if known, ok := errors.AsType[*model.Error](err); ok && known.Code == journal.ThinkingRefused && !out.begun() {
			q.disown(m.Info().Name)
			end, err = g.ask(ctx, m, *q, out)
		}
		if err == nil {
			return out.finish(end)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if failures = append(failures, fmt.Errorf("%s: %w", m.Info().Name, err)); out.begun() {
			break
		}
	}
	return modelError(failures)
}

func (g *Gateway) ask(ctx context.Context, m model.Model, q question, out *response) (ending, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	saidText, cut := false, stopper{stops: q.Stop}
	say := func(text string, thinking bool) {
		saidText = saidText || text != "" && !thinking
		if out.say(text, thinking) != nil {
			stop()
		}
	}
	relay := g.Redactor.Relay(func(d model.Delta) {
		if !d.Thinking {
			say(cut.write(d.Text), false)
		} else if !cut.stopped {
			say(d.Text, true)
		}
	})
	live := out.streaming && !q.MustCall // a reply that owes a call may yet be refused
	if live {
		q.OnDelta = relay.Write
	}
	reply, err := g.complete(ctx, m, &q, out.head.ID)
	if err != nil {
		return ending{}, err
	}
	relay.Flush()
	say(cut.flush(), false)
	if err := q.enforce(reply); err != nil {
		return ending{}, err
	}
	end := endingOf(m.Info().Name, *reply)
	if saidText {
		end.text = ""
	}
	if live {
		end.thinking = ""
	}
	return end, nil
}

// complete makes one attempt for the completion with an ID, and tells of it.
func (g *Gateway) complete(ctx context.Context, m model.Model, q *question, id string) (*model.Reply, error) {
	began := time.Now()
	q.Request.Controls = &q.controls.Controls
	raw, err := m.Complete(ctx, &q.Request)
	call := telemetry.Call{ID: id, Traceparent: q.traceparent, Model: m.Info(), Took: journal.Since(began)}
	if err == nil {
		call.Reply, err = g.clean(raw, call.Model.Price)
	}
	if err != nil {
		call.Reply, call.Fault, call.Message = nil, faultOf(ctx, err), g.Redactor.String(err.Error())
	}
	g.Called(call)
	return call.Reply, err
}

// clean returns a reply as a run would store it: tidy, priced and without secrets.
func (g *Gateway) clean(raw *model.Reply, price *model.Price) (*model.Reply, error) {
	data, err := journal.Marshal(loop.Tidy(*raw, price))
	if err != nil {
		return nil, err
	}
	data, _ = g.Redactor.JSON(data)
	reply := new(model.Reply)
	return reply, json.Unmarshal(data, reply)
}

func faultOf(ctx context.Context, err error) model.Fault {
	if ctx.Err() != nil {
		return telemetry.Cancelled
	}
	if known, ok := errors.AsType[*model.Error](err); ok {
		return known.Fault
	}
	return model.Permanent
}

func endingOf(source string, reply model.Reply) ending {
	end := ending{text: model.TextOf(reply.Parts), reason: "stop", usage: reply.Usage}
	taken := map[string]bool{}
	for _, p := range reply.Parts {
		switch p.Type {
		case model.ThinkingPart:
			end.thinking += p.Text
		case model.CallPart:
			call := toolCall{ID: uniqueID(cmp.Or(p.ID, "call_"+service.NewID()), taken), Type: "function"}
			call.Function.Name, call.Function.Arguments = p.Name, cmp.Or(string(p.Arguments), p.Text)
			end.calls = append(end.calls, call)
		}
	}
	if len(end.calls) > 0 {
		end.reason = "tool_calls"
		end.calls[0].ID += keepsakeOf(source, reply.Parts)
	}
	switch reply.Stop {
	case model.StopEnd:
	case model.StopLength, model.StopWindow, model.StopPaused:
		end.reason = "length"
	case model.StopRefusal, model.StopFiltered:
		end.reason = "content_filter"
	default:
		end.reason = string(reply.Stop)
	}
	return end
}

// modelError names every failure, and takes its status from the one that leaves the most hope.
func modelError(failures []error) *web.Error {
	out := &web.Error{Status: http.StatusBadGateway, Code: "model_failed"}
	var messages []string
	for _, err := range failures {
		messages = append(messages, err.Error())
		switch known, ok := errors.AsType[*model.Error](err); {
		case !ok || out.Status == http.StatusServiceUnavailable:
		case known.Fault == model.Transient:
			out.Status, out.Code, out.RetryAfter = http.StatusServiceUnavailable, "model_unavailable", known.RetryAfter
		case known.Fault == model.Overflow:
			out.Status, out.Code = http.StatusBadRequest, "context_length_exceeded"
		case known.Code == model.Unsupported:
			out.Status, out.Code = http.StatusBadRequest, known.Code
		}
	}
	out.Message = strings.Join(messages, "; ")
	return out
}
