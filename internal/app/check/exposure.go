package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/pack"
)

// Exposure is an agent that can read untrusted text and private data in one run, and send data out.
type Exposure struct {
	Agent     string   `json:"agent"`     // TEAM/MEMBER for a member at work in its team
	Untrusted []string `json:"untrusted"` // tools, and "the webhook NAME"
	Private   []string `json:"private"`
	Sends     []string `json:"sends"`
	// Unasked is those of Sends for which approve: none or allow lifts the approval.
	Unasked []string `json:"unasked,omitempty"`
	Change  string   `json:"change"` // the smallest that parts the three
}

const webhookPrefix = "the webhook "

// sources is where a run's marks can come from. Each list is sorted, and is never modified.
type sources struct{ untrusted, private []string }

func (s sources) and(other sources) sources {
	return sources{union(s.untrusted, other.untrusted), union(s.private, other.private)}
}

func union(a, b []string) []string {
	isNew := func(name string) bool {
		_, found := slices.BinarySearch(a, name)
		return !found
	}
	if !slices.ContainsFunc(b, isNew) {
		return a
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// reach is what an agent's own tools can do.
type reach struct {
	sources
	sends, unasked []string
	remembers      bool     // it can add a memory
	recalls        []string // its tools that read memories
}

func reachOf(tools *loop.Toolset) *reach {
	r := new(reach)
	for _, spec := range tools.Specs {
		guard := tools.Rules.Guard(spec)
		if first := guard.Explain()[0]; first.Effect == policy.Refused && first.When == "" {
			continue
		}
		name := []string{spec.Name}
		if spec.Untrusted {
			r.untrusted = union(r.untrusted, name)
		}
		if spec.Private {
			r.private = union(r.private, name)
		}
		if spec.Sends {
			r.sends = append(r.sends, spec.Name)
		}
		if spec.Sends && guard.MaySendUnasked() {
			r.unasked = append(r.unasked, spec.Name)
		}
		r.remembers = r.remembers || strings.HasSuffix(spec.Name, "mem__add")
		if spec.ReadOnly && strings.Contains(spec.Name, "mem__") {
			r.recalls = append(r.recalls, spec.Name)
		}
	}
	return r
}

// meeting is all the sources that can reach an agent.
type meeting struct {
	agent string
	sources
}

// findExposures must follow checkAgent, which notes the reach of each agent and member.
func (c *checker) findExposures() {
	meetings := c.meetings()
	storesUntrusted := func(m meeting) bool { return c.reach(m.agent).remembers && m.untrusted != nil }
	if slices.ContainsFunc(meetings, storesUntrusted) {
		for _, r := range c.reaches {
			r.untrusted = union(r.untrusted, r.recalls)
		}
		meetings = c.meetings()
	}
	for _, m := range meetings {
		r := c.reach(m.agent)
		if m.untrusted == nil || m.private == nil || r.sends == nil {
			continue
		}
		e := Exposure{Agent: m.agent, Untrusted: m.untrusted, Private: m.private, Sends: r.sends, Unasked: r.unasked}
		e.Change = e.smallestChange()
		c.report.Exposures = append(c.report.Exposures, e)
	}
}

func (c *checker) reach(agent string) *reach { return cmp.Or(c.reaches[agent], &reach{}) }

func (c *checker) meetings() (all []meeting) {
	webhooks := map[string][]string{} // by agent or team
	for _, t := range pack.InOrder(c.app.Pack.Triggers) {
		if t.Webhook != "" {
			webhooks[t.Agent] = union(webhooks[t.Agent], []string{webhookPrefix + t.Name})
		}
	}
	for _, agent := range pack.InOrder(c.app.Pack.Agents) {
		input := sources{untrusted: webhooks[agent.Name]}
		all = append(all, meeting{agent.Name, input.and(c.reach(agent.Name).sources)})
	}
	for _, team := range pack.InOrder(c.app.Pack.Teams) {
		t := teamFlow{c, team}
		input := sources{untrusted: webhooks[team.Name]}
		if len(team.Steps) > 0 {
			all = append(all, t.inSteps(input)...)
		} else {
			all = append(all, t.underLead(input)...)
		}
	}
	return all
}

// teamFlow follows marks through a team.
type teamFlow struct {
	*checker
	team *pack.Team
}

func (t teamFlow) name(agent string) string { return t.team.Name + "/" + agent }

// own returns the sources of the agents' own tools.
func (t teamFlow) own(agents ...string) (all sources) {
	for _, agent := range agents {
		all = all.and(t.reach(t.name(agent)).sources)
	}
	return all
}

// filters reports whether an agent passes no untrusted text back. Files and memories would get round its answer.
func (t teamFlow) filters(agent string) bool {
	return len(t.team.Builtins) == 0 && t.app.Filter(agent) != nil
}

// handedBack returns those of the sources that an agent's answer carries.
func (t teamFlow) handedBack(agent string, read sources) sources {
	if t.filters(agent) {
		read.untrusted = nil
	}
	return read
}

// underLead takes it that any member may hand work to any other but the lead.
func (t teamFlow) underLead(input sources) (all []meeting) {
	lead := input.and(t.own(t.team.Lead))
	others := lead
	for _, m := range t.team.Members {
		others = others.and(t.own(m.Agent))
		lead = lead.and(t.handedBack(m.Agent, t.own(m.Agent)))
	}
	for _, m := range t.team.Members {
		if m.Agent == t.team.Lead {
			all = append(all, meeting{t.name(m.Agent), lead})
		} else {
			all = append(all, meeting{t.name(m.Agent), others})
		}
	}
	return all
}

// inSteps gives each step what came before it, and what the members that have no step can read for it.
func (t teamFlow) inSteps(input sources) (all []meeting) {
	met := map[string]sources{}
	for _, agent := range agentsOf(t.team.Steps...) {
		met[agent] = sources{}
	}
	var helpers sources
	for _, m := range t.team.Members {
		if _, hasStep := met[m.Agent]; !hasStep {
			helpers = helpers.and(t.own(m.Agent))
		}
	}
	before, anywhere, filtered := input, input, false
	for _, step := range t.team.Steps {
		agents := agentsOf(step)
		inStep := helpers.and(t.own(agents...))
		after := before
		for _, agent := range agents {
			given := before
			if filtered && t.app.Pack.Agents[agent].Input != nil && step.Review == nil {
				given.untrusted = nil
			}
			met[agent] = met[agent].and(given).and(inStep)
			after = after.and(t.handedBack(agent, inStep))
		}
		before, anywhere = after, anywhere.and(inStep)
		filtered = !slices.ContainsFunc(agents, func(agent string) bool { return !t.filters(agent) })
	}
	for _, m := range t.team.Members {
		read, hasStep := met[m.Agent]
		if !hasStep {
			read = anywhere
		}
		all = append(all, meeting{t.name(m.Agent), read})
	}
	return all
}

func agentsOf(steps ...pack.Step) (agents []string) {
	for _, step := range steps {
		if step.Agent != "" {
			agents = append(agents, step.Agent)
		}
		if step.Review != nil {
			agents = append(agents, step.Review.By)
		}
		agents = append(agents, agentsOf(step.Parallel...)...)
	}
	return agents
}

// smallestChange takes away the fewest tools. A webhook cannot be taken away, and a filter for it counts as two.
func (e Exposure) smallestChange() string {
	const filterSize = 2
	readers := e.Agent
	if team, _, inTeam := strings.Cut(e.Agent, "/"); inTeam {
		readers = "the agents of " + team
	}
	take := func(tools []string, from string) string {
		return fmt.Sprintf("take %s from %s", strings.Join(tools, ", "), from)
	}
	type change struct {
		size  int
		words string
	}
	isWebhook := func(source string) bool { return strings.HasPrefix(source, webhookPrefix) }
	tools := slices.DeleteFunc(slices.Clone(e.Untrusted), isWebhook)
	untrusted := change{len(tools), take(tools, readers)}
	if len(tools) < len(e.Untrusted) {
		const filter = "pass the webhook's input through a first step whose output holds only enums, booleans and numbers"
		untrusted = change{len(tools) + filterSize, filter}
		if len(tools) > 0 {
			untrusted.words += ", and " + take(tools, readers)
		}
	}
	changes := []change{untrusted, {len(e.Private), take(e.Private, readers)}, {len(e.Sends), take(e.Sends, e.Agent)}}
	return slices.MinFunc(changes, func(a, b change) int { return cmp.Compare(a.size, b.size) }).words
}
