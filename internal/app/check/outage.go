package check

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/model"
)

// lostServers says which of the servers that an agent cannot run without are down.
func (c *checker) lostServers(agent *pack.Agent) (problems []string) {
	used := c.app.ServersFor(c.app.ToolGlobs(agent)...)
	for _, s := range c.report.Servers {
		if s.Required && s.Status == StateDown && slices.Contains(used, s.Name) {
			problems = append(problems, fmt.Sprintf("agent %s needs the server %s, which is down", agent.Name, s.Name))
		}
	}
	return problems
}

// anyAnswers reports whether some one of the models is not known to be down.
func (c *checker) anyAnswers(models []model.Info) bool {
	return slices.ContainsFunc(models, func(m model.Info) bool {
		isDown := func(s ModelState) bool { return s.Name == m.Name && s.Status == StateDown }
		return !slices.ContainsFunc(c.report.Models, isDown)
	})
}

// lostMembers says which of a team's members lack a server or a model.
func (c *checker) lostMembers(team *pack.Team) (problems []string) {
	for _, member := range team.Members {
		problems = append(problems, c.lostServers(c.app.Pack.Agents[member.Agent])...)
		agent, err := c.app.Agent(team.Name + "/" + member.Agent)
		if err == nil && !c.anyAnswers(agent.Models) {
			problems = append(problems, fmt.Sprintf("agent %s has no model that answers", member.Agent))
		}
	}
	return problems
}
