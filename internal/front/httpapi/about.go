package httpapi

import (
	"encoding/json"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/userid"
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
	ID        string   `json:"id" jsonschema:"The owner of the user's runs."`
	Name      string   `json:"name"`
	Guest     bool     `json:"guest"`
	Roles     []string `json:"roles"`
	Admin     bool     `json:"admin"`
	CanDecide bool     `json:"can_decide"`
	Pack      string   `json:"pack,omitempty"`
	Version   string   `json:"version,omitempty"`
}

func (a *API) aboutRoutes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "getWiring", Pattern: "GET /agents",
			Summary: "The wiring of the pack.",
		}, a.wiring),
		web.Handle(web.Route{
			ID: "listAgents", Pattern: "GET /v1/agents", Guests: true,
			Summary: "The agents and teams that can be started.",
		}, a.listAgents),
		web.Handle(web.Route{
			ID: "getMe", Pattern: "GET /v1/me", Guests: true,
			Summary: "Who the token belongs to.",
		}, a.me),
	}
}

func (a *API) wiring(x *web.Exchange, _ web.None) (json.RawMessage, error) {
	if a.Wiring == nil || !x.User.SeesWiring() {
		return a.redacted(a.agents(x.User))
	}
	return a.redacted(a.Wiring(x.Context()))
}

func (a *API) listAgents(x *web.Exchange, _ web.None) (agentList, error) {
	return a.agents(x.User), nil
}

func (a *API) agents(user service.User) agentList {
	list := agentList{Agents: []agent{}}
	for _, e := range a.Service.Agents(user) {
		list.Agents = append(list.Agents, agent{e.Name, e.Kind, e.Description, e.Examples, e.Input})
	}
	return list
}

func (a *API) me(x *web.Exchange, _ web.None) (identity, error) {
	_, name := userid.Split(x.User.Name)
	me := identity{
		ID:        x.User.Name,
		Name:      name,
		Guest:     x.User.Guest,
		Roles:     append([]string{}, x.User.Roles...),
		Admin:     x.User.Admin(),
		CanDecide: x.User.MayDecide(),
	}
	if x.User.SeesDeployment() {
		me.Pack, me.Version = a.Service.Pack(), a.Version
	}
	return me, nil
}
