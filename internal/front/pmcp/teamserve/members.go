package teamserve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/front/pmcp"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/version"
)

// What a caller says, in _meta, of the team members above it.
const (
	depthKey     = "x-pmcp-team-depth" // an HTTP header may give it too, and overrides _meta
	callerKey    = "x-pmcp-team-caller"
	ancestorsKey = "x-pmcp-team-ancestors"
)

// newMembers returns team-mcp. Each dispatch heads a tree of runs, under the team's budgets.
func newMembers(a *app.App, team *pack.Team) (Server, error) {
	config := service.ConfigOf(a)
	config.Takes = service.TakesCalledFor
	config.Agents = nil
	config.Limits = map[string]journal.Limits{}
	hosting := mcphost.Config{Name: Members, Version: version.String()}
	for _, m := range team.Members {
		member, limits := a.Member(team, m), a.LeadLimits(team, m.Agent)
		if err := a.Buildable(member.Agent); err != nil {
			return Server{}, err
		}
		agent := service.Agent{Name: member.Agent, Description: member.Tool.Description}
		config.Agents = append(config.Agents, agent)
		config.Limits[agent.Name] = limits
		dialect := pmcp.Member(func(req *mcp.CallToolRequest) (journal.Ancestry, error) {
			return admit(req, m.ID, cmp.Or(limits.Depth, loop.DefaultDepth))
		})
		hosting.Agents = append(hosting.Agents, mcphost.Agent{Agent: agent, Tool: member.Tool.Name, Dialect: dialect})
	}
	hosting.Service = service.New(config)
	server, err := mcphost.New(hosting)
	return Server{server, hosting.Service}, err
}

// admit applies the guards to a caller's ancestry, and returns that of the target's run.
func admit(req *mcp.CallToolRequest, target string, maxDepth int) (journal.Ancestry, error) {
	depth, err := depthOf(req)
	if err != nil {
		return journal.Ancestry{}, err
	}
	var caller string
	var ancestors []string
	if !decode(req.Params.Meta[callerKey], &caller) || !decode(req.Params.Meta[ancestorsKey], &ancestors) {
		return journal.Ancestry{}, fmt.Errorf("malformed team ancestry: %s is a member's ID, and %s a list of them",
			callerKey, ancestorsKey)
	}
	err = loop.CheckHandOver(target, append(slices.Clip(ancestors), caller), depth, maxDepth)
	if caller != "" && !slices.Contains(ancestors, caller) {
		ancestors = append(ancestors, caller)
	}
	return journal.Ancestry{Members: ancestors, Depth: depth + 1, MaxDepth: maxDepth}, err
}

func depthOf(req *mcp.CallToolRequest) (int, error) {
	given := req.Params.Meta[depthKey]
	if req.Extra != nil && req.Extra.Header.Get(depthKey) != "" {
		given = req.Extra.Header.Get(depthKey)
	}
	if given == nil {
		return 0, nil
	}
	text, isText := given.(string)
	if !isText {
		data, _ := json.Marshal(given) // it was decoded from JSON
		text = string(data)
	}
	depth, err := strconv.Atoi(text)
	if err != nil || depth < 0 {
		return 0, fmt.Errorf("malformed team depth: strict integer parse failed for %.80q", text)
	}
	return depth, nil
}

func decode(value, into any) bool {
	data, err := json.Marshal(value)
	return err == nil && json.Unmarshal(data, into) == nil
}
