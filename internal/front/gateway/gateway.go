// Package gateway answers OpenAI's chat completions with a pack's models and agents.
package gateway

import (
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/model"
)

const agentPrefix = "agent/"

// Gateway serves the chat completions of one pack.
type Gateway struct {
	Service  *service.Service
	Redactor *redact.Redactor
	Aliases  []string
	// Models returns the model and the fallbacks of one of Aliases.
	Models func(alias string) ([]model.Model, error)
	// Called hears of each attempt of an alias's models.
	Called func(telemetry.Call)
}

// Routes lists the part of OpenAI's API that the gateway answers.
func (g *Gateway) Routes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "listModels", Pattern: "GET /v1/models",
			Summary: "Every alias, and every agent as agent/NAME.",
		}, func(*web.Exchange, web.None) (ModelList, error) { return g.list(), nil }),
		web.Handle(web.Route{
			ID: "getModel", Pattern: "GET /v1/models/{id...}",
			Summary: "One alias or agent.",
		}, func(x *web.Exchange, _ web.None) (ModelCard, error) { return g.find(x.PathValue("id")) }),
		{
			ID: "createChatCompletion", Pattern: "POST /v1/chat/completions", Held: true, Streams: true,
			Summary: "OpenAI's chat completions, answered by an alias or an agent.",
			In:      reflect.TypeFor[Request](),
			Out:     reflect.TypeFor[Completion](),
			Serve:   g.chatCompletion,
		},
	}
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

// list returns every alias and every agent.
func (g *Gateway) list() ModelList {
	list := ModelList{Object: "list", Data: []ModelCard{}}
	for _, name := range g.names() {
		list.Data = append(list.Data, cardOf(name))
	}
	return list
}

// find returns one alias or agent.
func (g *Gateway) find(name string) (ModelCard, error) {
	if !slices.Contains(g.names(), name) {
		return ModelCard{}, web.Unknown("model", name, g.names())
	}
	return cardOf(name), nil
}

func cardOf(name string) ModelCard { return ModelCard{ID: name, Object: "model", OwnedBy: "troupe"} }

func (g *Gateway) names() []string {
	names := slices.Clone(g.Aliases)
	for _, agent := range g.Service.Agents() {
		names = append(names, agentPrefix+agent.Name)
	}
	return names
}

// chatCompletion answers a chat completion. If it fails before a stream has begun,
// it has written nothing. If it fails later, the error is also the stream's last event.
func (g *Gateway) chatCompletion(x *web.Exchange) error {
	w, r := x.Writer, x.Request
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
		err = g.runAgent(r.Context(), agent, x.User, q, out)
	} else {
		err = g.askAlias(r.Context(), req.Model, q, out)
	}
	if err != nil && out.begun() {
		out.fail(web.Explain(r.Context(), g.Service, err))
	}
	return err
}

func (g *Gateway) read(w http.ResponseWriter, r *http.Request) (*Request, error) {
	body, err := web.ReadBody(w, r)
	if err != nil {
		return nil, err
	}
	body = g.Service.RedactJSON(body)
	req := new(Request)
	switch err := web.Decode(body, req, false); {
	case err != nil:
		return nil, err
	case req.Model == "":
		return nil, web.Invalid("model is missing: GET /v1/models lists them")
	}
	_, err = g.find(req.Model)
	return req, err
}
