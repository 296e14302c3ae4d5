package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// runAgent answers with a run. A client that hangs up cancels it, as a chat's stop button means to.
func (g *Gateway) runAgent(ctx context.Context, user service.User, req *Request, out *response) error {
	name := strings.TrimPrefix(req.Model, agentPrefix)
	agent, err := g.Service.Agent(user, name)
	if err != nil {
		return err
	}
	format, err := req.ResponseFormat.format()
	if err != nil {
		return err
	}
	if format != nil && agent.Output == nil {
		return unsupported("%s has no output contract, so it cannot keep to response_format: leave that out", name)
	}
	in := service.Request{ID: service.NewID(), Agent: name, Traceparent: req.traceparent}
	in.Parts, err = inputOf(req.Messages, agent.Input == nil)
	if err != nil {
		return err
	}
	feed := g.Service.Feed(in.ID)
	defer feed.Close()
	if _, err := g.Service.Start(ctx, user, in); err != nil {
		return err
	}
	out.head.ID = "chatcmpl-" + in.ID
	out.w.Header().Set("Location", "/v1/runs/"+in.ID)
	out.forbidRetry() // a second run would repeat the first one's writes

	// An answer under a contract may yet be rejected, so it is sent only once it stands.
	n := &narrator{out: out, silent: !out.streaming || agent.Output != nil}
	result, err := g.follow(ctx, user, in.ID, feed, n)
	if ctx.Err() != nil && !g.Service.Drained() {
		return g.Service.Abandon(ctx, user, in.ID)
	}
	if err != nil {
		return err
	}
	text, err := outcome(user, result)
	if err != nil {
		return err
	}
	end := ending{text: n.remainder(text), reason: "stop", usage: result.Usage, run: result}
	end.attached = attachmentsOf(result.Media, result.Citations)
	return out.finish(end)
}

// follow narrates a run until it has ended or waits.
func (g *Gateway) follow(
	ctx context.Context, user service.User, id string, feed *service.Feed, n *narrator,
) (*service.Result, error) {
	if n.out.streaming {
		_ = n.out.send(utterance{}, nil, nil) // starts the heartbeat; the last write reports a failure
	}
	if n.silent {
		return g.Service.Await(ctx, user, id)
	}
	live, stop := context.WithCancel(ctx)
	var playing sync.WaitGroup
	playing.Go(func() { _ = feed.Play(live, user, 0, n.event, n.delta) }) // what it misses is read below
	result, err := g.Service.Await(ctx, user, id)
	stop()
	playing.Wait()
	if err != nil {
		return nil, err
	}
	return result, g.Service.Events(ctx, user, id, n.seq, n.event)
}

// inputOf makes a run's input of a chat's last message and, if wanted, of what came before.
// A client's system messages are context too: they do not replace the agent's instructions.
func inputOf(chat []message, withContext bool) ([]model.Part, error) {
	instructions, messages, err := translateMessages(chat)
	if err != nil {
		return nil, err
	}
	earlier, last := messages[:len(messages)-1], messages[len(messages)-1]
	if last.Role != model.User {
		return nil, web.Invalid("the last message to an agent must be from the user")
	}
	if !withContext || len(earlier) == 0 && instructions == "" {
		return last.Parts, nil
	}
	var text strings.Builder
	var media []model.Part
	text.WriteString("The conversation so far:\n\n")
	if instructions != "" {
		fmt.Fprintf(&text, "[system]\n%s\n\n", instructions)
	}
	for _, m := range earlier {
		fmt.Fprintf(&text, "[%s]\n%s\n\n", m.Role, model.TextOf(m.Parts))
		for _, p := range m.Parts {
			if p.Type == model.MediaPart {
				media = append(media, p)
			}
		}
	}
	text.WriteString("The user's new message:")
	return append(append(media, model.Text(text.String())), last.Parts...), nil
}

// outcome returns what to tell a chat of a run.
func outcome(user service.User, r *service.Result) (string, error) {
	switch {
	case r.Status == journal.Completed:
		return r.Text(), nil
	case r.Status == journal.Waiting && !user.SeesDeployment():
		text := "This needs an answer before it can go on."
		for _, w := range r.Waiting {
			if w.Message != "" {
				text += "\n\n" + questionOf(w)
			}
		}
		return text, nil
	case r.Status == journal.Waiting:
		var text strings.Builder
		fmt.Fprintf(&text, "Run %s is waiting, and goes on once this is answered in the troupe console "+
			"or with `troupe approvals`:\n", r.ID)
		for _, w := range r.Waiting {
			fmt.Fprintf(&text, "\n- %s %s, from %s: %s", w.Kind, w.ID, cmp.Or(w.Role, "you"), cmp.Or(questionOf(w), w.Tool))
		}
		return text.String(), nil
	case !r.Settled():
		return "", web.Errorf(http.StatusServiceUnavailable, "draining",
			"this server is shutting down: run %s goes on, and GET /v1/runs/%[1]s has its result", r.ID)
	}
	why := ""
	if r.Error != nil {
		why = ": " + r.Error.Message
	} else if r.Limit != "" {
		why = ": " + r.Limit
	}
	if !r.RetryAt.IsZero() {
		why += "; it goes on by itself at " + r.RetryAt.UTC().Format(time.RFC3339) +
			" unless it is cancelled, so do not send the request again"
	} else if r.Status == journal.RetryRequired {
		why += "; POST /v1/runs/" + r.ID + "/resume goes on from there, while a new request would repeat its calls"
	}
	return "", web.Errorf(http.StatusBadGateway, "run_"+string(r.Status), "run %s stopped as %s%s", r.ID, r.Status, why)
}

// questionOf returns a wait's words, with its link, since a chat shows nothing but the text.
func questionOf(w service.Wait) string { return strings.TrimSpace(w.Message + " " + w.URL) }
