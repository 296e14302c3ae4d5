// Package teamserve puts a pack's built-in servers on MCP, for clients that are not its agents.
package teamserve

import (
	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/front/pmcp"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/version"
	"github.com/troupe/troupe/tool"
)

// The servers that attach to teams.
const (
	Files     = "team-fs"
	Memory    = "mem-mcp"
	Approvals = "approval-mcp"
	Members   = "team-mcp"
)

// Server is a built-in server, with the service behind it. Close that once it has been served.
type Server struct {
	*mcphost.Server
	Service *service.Service
}

// New returns the built-in server of that name. Only Approvals and Members need a team.
// log hears of each question that a client asks a person.
func New(a *app.App, team *pack.Team, name string, log func(string)) (s Server, err error) {
	if name == Members {
		s, err = newMembers(a, team)
	} else {
		s, err = newTools(a, team, name, log)
	}
	if err == nil {
		s.Use(pmcp.SayNotFound)
	}
	return s, err
}

func newTools(a *app.App, team *pack.Team, name string, log func(string)) (Server, error) {
	config := service.ConfigOf(a)
	if name != Approvals {
		config.Webhook = service.Webhook{} // it sends no webhook events
	}
	svc := service.New(config)

	var set tool.Set
	var err error
	switch name {
	case Approvals:
		set = newApprovals(a, svc, team, log)
	case Files:
		set = tool.Join(a.SharedFiles(team), completeTask("fs__complete_task"))
	case Memory:
		set, err = a.Builtin(name)
		set = tool.Join(set, completeTask("mem__complete_task"))
	default:
		set, err = a.Builtin(name)
	}
	if err != nil {
		return Server{}, err
	}
	server, err := mcphost.NewTools(name, version.String(), set)
	return Server{server, svc}, err
}
