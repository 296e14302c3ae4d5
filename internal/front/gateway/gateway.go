// Package gateway answers OpenAI's chat completions with a pack's models and agents.
package gateway

import (
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/telemetry"
)

const agentPrefix = "agent/"

// Gateway serves the chat completions of one pack.
type Gateway struct {
	Service *service.Service
	Aliases []string // those that it offers
}

// Routes lists the part of OpenAI's API that the gateway answers.
func (g *Gateway) Routes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "listModels", Pattern: "GET /v1/models", Guests: true,
			Summary: "Every alias, and every agent as agent/NAME.",
		}, func(x *web.Exchange, _ web.None) (ModelList, error) { return g.list(x.User), nil }),
		web.Handle(web.Route{
			ID: "getModel", Pattern: "GET /v1/models/{id...}", Guests: true,
			Summary: "One alias or agent.",
		}, func(x *web.Exchange, _ web.None) (ModelCard, error) { return g.find(x.User, x.PathValue("id")) }),
		{
			ID: "createChatCompletion", Pattern: "POST /v1/chat/completions", Guests: true, Held: true, Streams: true,
			Summary: "OpenAI's chat completions, answered by an alias or an agent.",
			In:      reflect.TypeFor[Request](),
			Out:     reflect.TypeFor[Completion](),
			Serve:   g.chatCompletion,
		},
	}
}

// NoResponses returns the route that tells a client of OpenAI's Responses API what to use in its place.
func NoResponses() web.Route {
	return web.Route{Pattern: "/v1/responses", Serve: func(*web.Exchange) error {
		return web.Errorf(http.StatusNotFound, "not_found",
			"the gateway does not speak the Responses API: use chat completions, at POST /v1/chat/completions")
	}}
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

// list returns the aliases and the agents that the user may call.
func (g *Gateway) list(user service.User) ModelList {
	list := ModelList{Object: "list", Data: []ModelCard{}}
	for _, name := range g.names(user) {
		list.Data = append(list.Data, cardOf(name))
	}
	return list
}

// find returns one alias or agent.
func (g *Gateway) find(user service.User, name string) (ModelCard, error) {
	if !slices.Contains(g.names(user), name) {
		return ModelCard{}, web.Unknown("model", name, g.names(user))
	}
	return cardOf(name), nil
}

func cardOf(name string) ModelCard { return ModelCard{ID: name, Object: "model", OwnedBy: "troupe"} }

func (g *Gateway) names(user service.User) []string {
	names := slices.DeleteFunc(slices.Clone(g.Aliases), func(alias string) bool { return !user.MayAsk(alias) })
	for _, agent := range g.Service.Agents(user) {
		names = append(names, agentPrefix+agent.Name)
	}
	return names
}

// chatCompletion answers a chat completion. If it fails before a stream has begun,
// it has written nothing. If it fails later, the error is also the stream's last event.
func (g *Gateway) chatCompletion(x *web.Exchange) error {
	req, err := g.read(x)
	if err != nil {
		return err
	}
	out := newResponse(x.Writer, req)
	defer out.close()
	if strings.HasPrefix(req.Model, agentPrefix) {
		err = g.runAgent(x.Context(), x.User, req, out)
	} else {
		err = g.askAlias(x.Context(), x.User, req, out)
	}
	if err != nil && out.begun() {
		out.fail(web.Explain(x.Context(), g.Service, err))
	}
	return err
}

// read returns a request for an alias or an agent that exists.
func (g *Gateway) read(x *web.Exchange) (*Request, error) {
	body, err := web.ReadBody(x.Writer, x.Request)
	if err != nil {
		return nil, err
	}
	req := &Request{body: body, traceparent: telemetry.Traceparent(x.Header)}
	switch err := web.Decode(body, req, false); {
	case err != nil:
		return nil, err
	case req.Model == "":
		return nil, web.Invalid("model is missing: GET /v1/models lists them")
	case req.N > 1:
		return nil, unsupported("n may be at most 1: send one request for each answer")
	}
	_, err = g.find(x.User, req.Model)
	return req, err
}
