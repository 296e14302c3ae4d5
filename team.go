package troupe

import (
	"cmp"
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/front/pmcp/teamserve"
)

// TeamOptions sets up a Team. Options.Model replaces the model of every member.
type TeamOptions struct {
	Options
	// Team names the team, if the pack has several.
	Team string
	// Resolve returns the JSON of a member of a PMCP team, given a pinned version or a range.
	// Its answer is checked against the reference. By default members are files in DataDir,
	// or beside the team's.
	Resolve func(name, version string) ([]byte, error)
}

// Team is a Runtime whose runs are by default the team's, with an MCP client of each server
// that attached. Members and clients share one workspace: the team's, or else DataDir.
type Team struct {
	*Runtime
	attached []Attachment
	hosting  *teamserve.Hosting
}

// Attachment is a server that a team has, and why.
type Attachment struct {
	Server string // team-mcp, approval-mcp, team-fs or mem-mcp
	Why    string
}

// BuildTeam starts the team of the pack or PMCP team package at path.
func BuildTeam(ctx context.Context, path string, opts TeamOptions) (*Team, error) {
	if err := opts.load().Check(); err != nil {
		return nil, err
	}
	options := opts.forPack(path)
	options.Resolve, options.ShareFiles = opts.Resolve, true
	loaded, err := app.Load(options)
	if err != nil {
		return nil, err
	}
	team, err := loaded.Team(opts.Team)
	if err != nil {
		return nil, err
	}
	a := app.New(loaded, opts.store())
	t := &Team{Runtime: runtimeOf(a, opts.Options)}
	t.choose = func(name string) (string, error) { return a.Choose(cmp.Or(name, team.Name)) }
	for _, attached := range app.Attachments(team) {
		t.attached = append(t.attached, Attachment(attached))
	}
	warn := opts.Warn
	if warn == nil {
		warn = func(string) {}
	}
	t.hosting, err = teamserve.Host(ctx, a, team, warn)
	if err != nil {
		t.Runtime.Close()
		return nil, err
	}
	return t, nil
}

// Attached returns the servers that attached.
func (t *Team) Attached() []Attachment { return t.attached }

// Client returns a session with one of the team's servers, or nil if it is not attached.
func (t *Team) Client(server string) *mcp.ClientSession { return t.hosting.Client(server) }

// HostingTasks returns how many servers are at work.
func (t *Team) HostingTasks() int { return t.hosting.Tasks() }

// Shutdown closes the Runtime, stops the team's servers, and returns how many it joined.
func (t *Team) Shutdown() int {
	t.Runtime.Close()
	return t.hosting.Shutdown()
}

// Close is Shutdown without the count.
func (t *Team) Close() error {
	t.Shutdown()
	return nil
}
