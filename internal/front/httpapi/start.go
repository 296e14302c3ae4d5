package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

const idempotencyKey = "Idempotency-Key"

type startRequest struct {
	Agent  string          `json:"agent,omitempty" jsonschema:"An agent or a team. It may be left out if there is only one."`
	Input  json.RawMessage `json:"input" jsonschema:"A string, or the JSON that the agent's input contract asks for."`
	Thread string          `json:"thread,omitempty" jsonschema:"Continues the caller's conversation of this name."`
	Limits journal.Limits  `json:"limits,omitzero" jsonschema:"Limits no higher than the agent's own."`
}

func (s *Server) startRoutes() []route {
	return []route{
		handle(route{
			id: "run", pattern: "POST /run", header: idempotencyKey, held: true,
			summary: "Start a run, and answer once it ends or waits. A server that shuts down first answers 202.",
		}, s.runAndWait),
		handle(route{
			id: "startRun", pattern: "POST /v1/runs", header: idempotencyKey, status: http.StatusAccepted,
			summary: "Start a run, and answer once it is stored.",
		}, s.startRun),
	}
}

func (s *Server) startRun(x *exchange, req startRequest) (*runner.Result, error) {
	id, err := s.start(x, req)
	if err != nil {
		return nil, err
	}
	return s.runner.Result(x.Context(), id)
}

func (s *Server) runAndWait(x *exchange, req startRequest) (*runner.Result, error) {
	id, err := s.start(x, req)
	if err != nil {
		return nil, err
	}
	result, err := s.await(x.Context(), id)
	if err == nil && !result.Settled() {
		x.status = http.StatusAccepted
	}
	return result, err
}

// await returns once a run has ended or waits or, at a shutdown, as it was handed back.
func (s *Server) await(ctx context.Context, id string) (*runner.Result, error) {
	result, err := s.runner.Await(ctx, id)
	if !s.draining.Load() || err == nil && result.Settled() {
		return result, err
	}
	<-s.runner.Drained() // the call in flight may be the run's last
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), closeGrace)
	defer stop()
	return s.runner.Result(ctx, id)
}

func (s *Server) start(x *exchange, req startRequest) (string, error) {
	in, err := s.input(req)
	if err != nil {
		return "", err
	}
	in.ID, in.Owner, in.Traceparent = runner.NewID(), x.caller.Name, telemetry.Traceparent(x.Header)
	err = store.ErrNotFound
	// A repeat is answered even when the queue is full.
	if key := x.Header.Get(idempotencyKey); key != "" {
		in.ID = runner.HashID("http", s.runner.Pack, in.Owner, key)
		err = s.checkRepeat(x, in)
	}
	if errors.Is(err, store.ErrNotFound) {
		_, err = s.Enqueue(x.Context(), in)
	}
	if errors.Is(err, store.ErrExists) {
		err = s.checkRepeat(x, in)
	}
	if err == nil {
		x.w.Header().Set("Location", "/v1/runs/"+in.ID)
	}
	return in.ID, err
}

// checkRepeat succeeds if the run with in's ID exists and was started by the same request.
func (s *Server) checkRepeat(x *exchange, in runner.Input) error {
	if _, err := s.runner.Get(x.Context(), in.ID); err != nil {
		return err
	}
	first, err := s.runner.Started(x.Context(), in.ID)
	if err != nil {
		return err
	}
	stored := s.runner.Redactor.String
	if first.Agent != in.Agent || first.Thread != stored(in.Thread) || first.Limits != in.Limits || model.TextOf(first.Input) != stored(model.TextOf(in.Parts)) {
		return web.Errorf(http.StatusUnprocessableEntity, "idempotency_key_reused", "this %s started run %s with another body: use a new key for a new request", idempotencyKey, in.ID)
	}
	x.w.Header().Set("Idempotent-Replayed", "true")
	return nil
}

func (s *Server) input(req startRequest) (runner.Input, error) {
	in := runner.Input{Agent: req.Agent, Thread: req.Thread, Limits: req.Limits}
	names := s.agentNames()
	switch {
	case in.Agent == "" && len(names) == 1:
		in.Agent = names[0]
	case in.Agent == "":
		return in, web.Invalid("agent is missing: name one of %s", strings.Join(names, ", "))
	case !slices.Contains(names, in.Agent):
		return in, web.Unknown("agent", in.Agent, names)
	}
	text := inputText(req.Input)
	if strings.TrimSpace(text) == "" {
		return in, web.Invalid("input is missing: give the agent a string, or JSON")
	}
	in.Parts = []model.Part{model.Text(text)}
	return in, s.checkLimits(in.Agent, in.Limits, false)
}

// inputText returns a string's text, and any other JSON as it was written, without its spaces.
func inputText(input json.RawMessage) string {
	var text string
	if json.Unmarshal(input, &text) == nil {
		return text
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, input) // it fails only when there is no input
	return compact.String()
}
