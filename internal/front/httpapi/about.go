package httpapi

import "encoding/json"

type agentList struct {
	Agents []Agent `json:"agents"`
}

type identity struct {
	Name      string   `json:"name"`
	Roles     []string `json:"roles"`
	Admin     bool     `json:"admin"`
	CanDecide bool     `json:"can_decide"`
	Pack      string   `json:"pack"`
	Version   string   `json:"version"`
}

func (s *Server) aboutRoutes() []route {
	return []route{
		handle(route{id: "getWiring", pattern: "GET /agents", summary: "The wiring of the pack."}, s.wiring),
		handle(route{id: "listAgents", pattern: "GET /v1/agents", summary: "The agents and teams that can be started."}, s.agents),
		handle(route{id: "getMe", pattern: "GET /v1/me", summary: "Who the token belongs to."}, s.me),
	}
}

func (s *Server) wiring(x *exchange, _ none) (json.RawMessage, error) {
	if s.config.Wiring == nil {
		return s.redacted(agentList{s.config.Agents})
	}
	return s.redacted(s.config.Wiring(x.Context()))
}

func (s *Server) agents(*exchange, none) (agentList, error) {
	return agentList{append([]Agent{}, s.config.Agents...)}, nil
}

func (s *Server) me(x *exchange, _ none) (identity, error) {
	return identity{
		Name: x.caller.Name, Roles: append([]string{}, x.caller.Roles...), Admin: x.caller.Admin, CanDecide: x.caller.canDecide,
		Pack: s.runner.Pack, Version: s.config.Version,
	}, nil
}
