package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/tool"
)

const idempotencyKey = "Idempotency-Key"

type startRequest struct {
	Agent  string          `json:"agent,omitempty" jsonschema:"An agent or a team. It may be left out if there is only one."`
	Input  json.RawMessage `json:"input" jsonschema:"A string, or the JSON that the agent's input contract asks for."`
	Thread string          `json:"thread,omitempty" jsonschema:"Continues the caller's conversation of this name."`
	Limits journal.Limits  `json:"limits,omitzero" jsonschema:"Limits no higher than the agent's own."`

	Untrusted bool `json:"untrusted,omitempty" jsonschema:"Says that a stranger may have written the input."`

	Attachments []attachment `json:"attachments,omitempty"`
	Join        bool         `json:"join,omitempty" jsonschema:"If the thread has an unfinished run, sends it the input as a message."`
}

func (a *API) startRoutes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "run", Pattern: "POST /run", Guests: true, Header: idempotencyKey, Held: true,
			Summary: "Start a run, and answer once it ends or waits. A server that shuts down first answers 202.",
		}, a.runAndWait),
		web.Handle(web.Route{
			ID: "startRun", Pattern: "POST /v1/runs", Guests: true, Header: idempotencyKey, Status: http.StatusAccepted,
			Summary: "Start a run, and answer once it is stored.",
		}, a.startRun),
	}
}

func (a *API) startRun(x *web.Exchange, req startRequest) (*service.Result, error) {
	id, err := a.start(x, req)
	if err != nil {
		return nil, err
	}
	return a.Service.Result(x.Context(), x.User, id)
}

func (a *API) runAndWait(x *web.Exchange, req startRequest) (*service.Result, error) {
	id, err := a.start(x, req)
	if err != nil {
		return nil, err
	}
	result, err := a.Service.Await(x.Context(), x.User, id)
	if err == nil && !result.Settled() {
		x.Status = http.StatusAccepted
	}
	return result, err
}

func (a *API) start(x *web.Exchange, req startRequest) (id string, err error) {
	parts, err := partsOf(req.Input, req.Attachments)
	if err != nil {
		return "", err
	}
	if len(parts) == 0 {
		return "", web.Invalid("input is missing: give the agent a string, or JSON")
	}
	start := a.Service.Start
	if req.Join {
		if req.Thread == "" || x.Header.Get(idempotencyKey) == "" {
			return "", web.Invalid("join needs a thread, and an %s header", idempotencyKey)
		}
		start = a.Service.Say
	}
	started, err := start(x.Context(), x.User, service.Request{
		IdempotencyKey: x.Header.Get(idempotencyKey),
		Agent:          req.Agent,
		Parts:          parts,
		Thread:         req.Thread,
		Limits:         req.Limits,
		Labels:         tool.Labels{Untrusted: req.Untrusted},
		Traceparent:    telemetry.Traceparent(x.Header),
	})
	if err != nil {
		return "", err
	}
	x.Writer.Header().Set("Location", "/v1/runs/"+started.ID)
	if started.Repeat {
		x.Writer.Header().Set("Idempotent-Replayed", "true")
	}
	return started.ID, nil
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
