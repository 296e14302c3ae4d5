package httpapi

import (
	"encoding/json"

	"github.com/troupe/troupe/internal/front/web"
)

type agent struct {
	Name        string          `json:"name"`
	Kind        string          `json:"kind"` // "agent" or "team"
	Description string          `json:"description,omitempty"`
	Examples    []string        `json:"examples,omitempty"`
	Schema      json.RawMessage `json:"schema,omitempty" jsonschema:"The contract of its input, if it has one."`
}

type agentList struct {
	Agents []agent `json:"agents"`
}

type identity struct {
	Name      string   `json:"name"`
	Roles     []string `json:"roles"`
	Admin     bool     `json:"admin"`
	CanDecide bool     `json:"can_decide"`
	Pack      string   `json:"pack"`
	Version   string   `json:"version"`
}

func (a *API) aboutRoutes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "getWiring", Pattern: "GET /agents",
			Summary: "The wiring of the pack.",
		}, a.wiring),
		web.Handle(web.Route{
			ID: "listAgents", Pattern: "GET /v1/agents",
			Summary: "The agents and teams that can be started.",
		}, a.listAgents),
		web.Handle(web.Route{
			ID: "getMe", Pattern: "GET /v1/me",
			Summary: "Who the token belongs to.",
		}, a.me),
	}
}

func (a *API) wiring(x *web.Exchange, _ web.None) (json.RawMessage, error) {
	if a.Wiring == nil {
		return a.redacted(a.agents())
	}
	return a.redacted(a.Wiring(x.Context()))
}

func (a *API) listAgents(*web.Exchange, web.None) (agentList, error) { return a.agents(), nil }

func (a *API) agents() agentList {
	list := agentList{Agents: []agent{}}
	for _, e := range a.Service.Agents() {
		list.Agents = append(list.Agents, agent{e.Name, e.Kind, e.Description, e.Examples, e.Input})
	}
	return list
}

func (a *API) me(x *web.Exchange, _ web.None) (identity, error) {
	return identity{
		Name:      x.User.Name,
		Roles:     append([]string{}, x.User.Roles...),
		Admin:     x.User.Admin(),
		CanDecide: !x.User.Anonymous,
		Pack:      a.Service.Pack(),
		Version:   a.Version,
	}, nil
}
