package httpapi

import (
	"reflect"

	"github.com/troupe/troupe/internal/front/gateway"
)

func (s *Server) gatewayRoutes() []route {
	g := &gateway.Gateway{
		Runner: s.runner, Aliases: s.config.Aliases, Models: s.config.Models, Agents: s.agentNames(),
		Replies: s.replies, Called: s.config.Called,
		Start: s.Enqueue, Await: s.await, Explain: s.explain, Draining: s.draining.Load,
	}
	return []route{
		handle(route{
			id: "listModels", pattern: "GET /v1/models", summary: "Every alias, and every agent as agent/NAME.",
		}, func(*exchange, none) (gateway.ModelList, error) { return g.List(), nil }),
		handle(route{
			id: "getModel", pattern: "GET /v1/models/{id...}", summary: "One alias or agent.",
		}, func(x *exchange, _ none) (gateway.ModelCard, error) { return g.Find(x.PathValue("id")) }),
		{
			id: "createChatCompletion", pattern: "POST /v1/chat/completions", held: true, streams: true,
			summary: "OpenAI's chat completions, answered by an alias or an agent.",
			in:      reflect.TypeFor[gateway.Request](), out: reflect.TypeFor[gateway.Completion](),
			serve: func(x *exchange) error { return g.Complete(x.w, x.Request, x.caller.Name) },
		},
	}
}
