// Package agui speaks AG-UI 1.0, the protocol between a chat page and an agent.
//
// A message starts a run of troupe's, or joins the one that is under way. A run of AG-UI's is one request:
// it follows troupe's run until that ends or waits, and a wait is an interrupt. The client's messages only
// say what is new and what it shows. The model's history comes from the journal.
//
//	request.go     what a client sends
//	interrupt.go   waits as interrupts, and a resume as decisions
//	narrator.go    a journal and its deltas as events
//	snapshot.go    a thread as messages
//	event.go       what a client is sent
package agui

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/telemetry"
)

// Route returns POST /ag-ui/AGENT. It is not Held, since its stream may stay open for days, until staff decide.
func Route(svc *service.Service) web.Route {
	return web.Route{
		Pattern: "POST /ag-ui/{agent}", Guests: true, Streams: true,
		Summary: "Chat with an agent over AG-UI.",
		Serve:   func(x *web.Exchange) error { return (&chat{Exchange: x, service: svc}).serve() },
	}
}

// chat is one request.
type chat struct {
	*web.Exchange
	service *service.Service
	agent   string
	req     request
	inputs  map[string]string // see inputID
}

// serve refuses what it can with a status, and only then opens the stream. A client that
// hangs up leaves the run going, and can come back to it.
func (c *chat) serve() error {
	agent, err := c.service.Agent(c.User, c.PathValue("agent"))
	if err != nil {
		return err
	}
	c.agent = agent.Name
	c.req, err = readRequest(c.Exchange)
	if err != nil {
		return err
	}
	answers, run, err := c.readResume()
	if err != nil {
		return err
	}
	n, err := c.prepare(run, answers)
	if err != nil {
		return err
	}
	if n.run != "" {
		c.Writer.Header().Set("Location", "/v1/runs/"+n.run)
	}
	stream := web.NewStream(c.Writer)
	defer stream.Close()
	n.open(stream)
	if n.joining != nil { // the user wants an answer now, and not only the outcome of the waits
		answers = nil
	}
	err = c.narrate(n, answers)
	if err != nil && c.Context().Err() == nil {
		failure := web.Explain(c.Context(), c.service, err)
		n.fail(failure.Code, failure.Message)
	}
	return err
}

// prepare does what the request asks, and returns the narrator of the run that is to be followed.
// The run is the one that the answers are for, or nil.
func (c *chat) prepare(run *service.Result, answers []answer) (*narrator, error) {
	ctx := c.Context()
	message := c.req.lastFromUser()
	if run != nil {
		// The journal is read first, so that what follows from the answers comes as events.
		n, err := c.rejoin(run.ID)
		if err == nil {
			err = c.deliver(run, answers)
		}
		if err != nil || message == nil || c.runOf(message.ID) == run.ID {
			return n, err
		}
		// The user has answered, and written again. The answers take effect first.
		if _, err := c.service.Await(ctx, c.User, run.ID); err != nil {
			return nil, err
		}
	}
	if message != nil {
		started, err := c.start(message)
		if err != nil {
			return nil, err
		}
		if started.Joined {
			return c.join(started, message)
		}
		if !started.Repeat && run == nil { // after a resume, the client lacks how the earlier run ended
			return &narrator{chat: c, run: started.ID, past: c.pastAsSent()}, nil
		}
	}
	latest, _, err := c.service.Runs(ctx, c.User, service.RunQuery{Thread: c.req.Thread, Own: true, Page: service.Page{Size: 1}})
	if err != nil || len(latest) == 0 {
		return &narrator{chat: c, behind: true}, err
	}
	return c.rejoin(latest[0].ID)
}

// start starts or joins one run for a message, however often the message is sent.
func (c *chat) start(m *clientMessage) (service.Started, error) {
	parts, err := m.parts()
	if err != nil {
		return service.Started{}, err
	}
	started, err := c.service.Say(c.Context(), c.User, service.Request{
		IdempotencyKey: c.keyOf(m.ID),
		Agent:          c.agent,
		Parts:          parts,
		Thread:         c.req.Thread,
		Traceparent:    telemetry.Traceparent(c.Header),
	})
	if service.CodeOf(err) == service.KeyReused {
		return started, web.Errorf(http.StatusUnprocessableEntity, string(service.KeyReused),
			"the message %.100q has been sent before, with other content or to another agent: give a new message a new id", m.ID)
	}
	return started, err
}

// join returns the narrator of a run that has been sent a message.
func (c *chat) join(started service.Started, m *clientMessage) (*narrator, error) {
	n, err := c.rejoin(started.ID)
	if !started.Repeat || !slices.ContainsFunc(n.messages, func(had *message) bool { return had.ID == m.ID }) {
		n.joining = m
	}
	return n, err
}

// rejoin returns the narrator of a run that has begun, which has read its journal so far.
func (c *chat) rejoin(run string) (*narrator, error) {
	n := &narrator{chat: c, run: run, behind: true}
	return n, c.service.Events(c.Context(), c.User, run, 0, n.event)
}

// narrate follows the run until it has ended, or has a wait that the client has not chosen to sit out.
func (c *chat) narrate(n *narrator, answers []answer) error {
	if n.behind {
		if err := n.catchUp(); err != nil {
			return err
		}
	}
	if n.run == "" {
		return n.finish(&service.Result{Status: journal.Completed})
	}
	isNews := func(w service.Wait) bool {
		return !slices.ContainsFunc(answers, func(a answer) bool { return a.wait.ID == w.ID && a.decision == nil })
	}
	over := func(run *service.Result) bool {
		return run.AtRest() && (run.Status != journal.Waiting || slices.ContainsFunc(run.Waiting, isNews))
	}

	feed := c.service.Feed(n.run)
	defer feed.Close()
	live, stop := context.WithCancelCause(c.Context())
	defer stop(nil)
	var playing sync.WaitGroup
	playing.Go(func() {
		if err := feed.Play(live, c.User, n.seq, n.event, n.delta); err != nil {
			stop(err)
		}
	})
	run, err := c.service.Until(live, c.User, n.run, over)
	if err != nil && live.Err() != nil {
		err = context.Cause(live)
	}
	stop(nil)
	playing.Wait()
	if err != nil {
		return err
	}
	if err := c.service.Events(c.Context(), c.User, n.run, n.seq, n.event); err != nil {
		return err
	}
	return n.finish(run)
}
