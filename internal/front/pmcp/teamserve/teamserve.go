// Package teamserve puts a pack's built-in servers on MCP, for clients that are not its agents.
package teamserve

import (
	"context"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/front/mcpserve"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/tool"
)

// The servers that attach to teams.
const (
	Files     = "team-fs"
	Memory    = "mem-mcp"
	Approvals = "approval-mcp"
	Members   = "team-mcp"
)

// Server is served once, by Stdio or by Handler, and then closed.
type Server interface {
	Stdio(ctx context.Context, in io.Reader, out io.Writer) error
	Handler(authenticate func(*http.Request) (mcpserve.Caller, error)) http.Handler
	io.Closer
}

// New returns the built-in server of that name. Only Approvals and Members need a team.
// log hears of each question that a client asks a person.
func New(a *app.App, team *pack.Team, name string, log func(string)) (Server, error) {
	var set tool.Set
	var err error
	switch name {
	case Members:
		return newMembers(a, team)
	case Approvals:
		set = newApprovals(a, team, log)
	case Files:
		set = a.SharedFiles(team)
	default:
		if set, err = a.Builtin(name); err != nil {
			return nil, err
		}
	}
	server, err := mcpserve.NewServer(name, app.Version(), set, mcpserve.Options{})
	return toolServer{server}, err
}

// toolServer has no work of its own between calls.
type toolServer struct{ *mcp.Server }

func (s toolServer) Stdio(ctx context.Context, in io.Reader, out io.Writer) error {
	return mcpserve.Stdio(ctx, s.Server, in, out)
}

func (s toolServer) Handler(authenticate func(*http.Request) (mcpserve.Caller, error)) http.Handler {
	return mcpserve.Handler(s.Server, mcpserve.Options{Authenticate: authenticate})
}

func (toolServer) Close() error { return nil }
