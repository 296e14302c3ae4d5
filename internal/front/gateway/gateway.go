// Package gateway answers OpenAI's chat completions with a pack's models and agents.
package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/model"
)

const agentPrefix = "agent/"

// Gateway serves the chat completions of one pack.
type Gateway struct {
	Runner  *runner.Runner
	Aliases []string
	// Models returns the model and the fallbacks of one of Aliases.
	Models  func(alias string) ([]model.Model, error)
	Agents  []string
	Replies *web.Replies
	// Called hears of each attempt of an alias's models.
	Called func(telemetry.Call)

	// Start queues a run, and Await returns once it has ended or waits, or the server has drained.
	Start    func(context.Context, runner.Input) (string, error)
	Await    func(ctx context.Context, id string) (*runner.Result, error)
	Draining func() bool
	// Explain words an error for the client.
	Explain func(context.Context, error) *web.Error
}

// ModelList is the answer to GET /v1/models.
type ModelList struct {
	Object string      `json:"object"`
	Data   []ModelCard `json:"data"`
}

// ModelCard describes an alias or an agent.
type ModelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

// List returns every alias and every agent.
func (g *Gateway) List() ModelList {
	list := ModelList{Object: "list", Data: []ModelCard{}}
	for _, name := range g.names() {
		list.Data = append(list.Data, cardOf(name))
	}
	return list
}

// Find returns one alias or agent.
func (g *Gateway) Find(name string) (ModelCard, error) {
	if !slices.Contains(g.names(), name) {
		return ModelCard{}, web.Unknown("model", name, g.names())
	}
	return cardOf(name), nil
}

func cardOf(name string) ModelCard { return ModelCard{ID: name, Object: "model", OwnedBy: "troupe"} }

func (g *Gateway) names() []string {
	names := slices.Clone(g.Aliases)
	for _, agent := range g.Agents {
		names = append(names, agentPrefix+agent)
	}
	return names
}

// Complete answers a chat completion for a user. If it fails before a stream has begun,
// it has written nothing. If it fails later, the error is also the stream's last event.
func (g *Gateway) Complete(w http.ResponseWriter, r *http.Request, user string) error {
	req, err := g.read(w, r)
	if err != nil {
		return err
	}
	q, err := req.translate()
	if err != nil {
		return err
	}
	q.traceparent = telemetry.Traceparent(r.Header)
	out := newResponse(w, req)
	defer out.close()
	if agent, ok := strings.CutPrefix(req.Model, agentPrefix); ok {
		err = g.runAgent(r.Context(), agent, user, q, out)
	} else {
		err = g.askAlias(r.Context(), req.Model, q, out)
	}
	if err != nil && out.begun() {
		out.fail(g.Explain(r.Context(), err))
	}
	return err
}

func (g *Gateway) read(w http.ResponseWriter, r *http.Request) (*Request, error) {
	body, err := web.ReadBody(w, r)
	if err != nil {
		return nil, err
	}
	body, _ = g.Runner.Redactor.JSON(body)
	req := new(Request)
	switch err := web.Decode(body, req, false); {
	case err != nil:
		return nil, err
	case req.Model == "":
		return nil, web.Invalid("model is missing: GET /v1/models lists them")
	}
	_, err = g.Find(req.Model)
	return req, err
}
