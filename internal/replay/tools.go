package replay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// listTools returns the test's tools as an agent's servers would list them under today's pack.
func (s *Suite) listTools(t *Test, agent *runner.Agent) (specs []tool.Spec) {
	seen := map[string]bool{}
	add := func(t Tool, listed bool) {
		server := s.serverOf(t.Name)
		// A team's own tools belong to no server, and its members are given them by name.
		ofTeam := server == nil && slices.Contains(agent.ToolGlobs, t.Name) && !strings.HasPrefix(t.Name, memberPrefix)
		if seen[t.Name] || !ofTeam && t.Name != policy.LoadSkill && (server == nil || server.Disabled) {
			return
		}
		seen[t.Name] = true
		if server != nil && (!listed || t.Unmarked && !t.Destructive) {
			names := func(glob string) bool { return policy.Match(glob, t.Name) }
			t.ReadOnly = slices.ContainsFunc(server.ReadOnly, names)
			t.Idempotent = slices.ContainsFunc(server.Idempotent, names)
			t.Unmarked = t.Unmarked && !t.ReadOnly && !t.Idempotent
		}
		if t.Input == nil {
			t.Input = JSON(`{"type":"object"}`)
		}
		spec := tool.Spec{
			Name: t.Name, Description: t.Description, Input: []byte(t.Input),
			ReadOnly: t.ReadOnly, Idempotent: t.Idempotent, Destructive: t.Destructive, Unmarked: t.Unmarked,
			Untrusted: t.Untrusted, Private: t.Private, Sends: t.Sends,
		}
		if server != nil {
			spec = server.Labelling().Apply(spec)
		}
		specs = append(specs, spec)
	}
	for _, listed := range t.Tools {
		add(listed, true)
	}
	// A tool that is called but not listed is a plain write, unless the pack marks it.
	for _, c := range t.allCalls() {
		if c.Outcome != noSuchTool && c.Run == nil {
			add(Tool{Name: c.Tool}, false)
		}
	}
	return specs
}

func (s *Suite) serverOf(name string) *pack.Server {
	for _, server := range s.app.Pack.Servers {
		if policy.OnServer(name, server.Name) {
			return server
		}
	}
	return nil
}

// recordedTools answers each call as the call that it follows was answered.
type recordedTools struct {
	playback  *playback
	specs     []tool.Spec
	liveModel bool // a real model makes the calls
}

// notStartedError is a tool.ErrNotStarted in the words that were recorded.
type notStartedError string

func (e notStartedError) Error() string { return string(e) }
func (notStartedError) Unwrap() error   { return tool.ErrNotStarted }

func (t *recordedTools) List(ctx context.Context) ([]tool.Spec, error) {
	specs, _, err := t.ListWithServers(ctx)
	return specs, err
}

// ListWithServers leaves out the tools of a server that was down at the coming turn, and a tool
// that the turn found missing, since its server may have added it later. A run also lists its tools
// after a wait within a turn, so a call that is yet to be played keeps its tool and its server.
func (t *recordedTools) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	var down, missing []string
	t.playback.in(runner.RunOf(ctx), func(s *playedRun) {
		if s == nil {
			return
		}
		due := s.toolsDue()
		down = slices.DeleteFunc(slices.Clone(s.script.downAt(s.replies)), func(server string) bool {
			return slices.ContainsFunc(due, func(name string) bool { return policy.OnServer(name, server) })
		})
		if t.liveModel || s.replies >= len(s.script.Turns) {
			return
		}
		for _, c := range s.script.Turns[s.replies].Calls {
			if c.Outcome == noSuchTool && !slices.Contains(due, c.Tool) {
				missing = append(missing, c.Tool)
			}
		}
	})
	specs := t.specs
	if len(down)+len(missing) > 0 {
		specs = slices.DeleteFunc(slices.Clone(specs), func(spec tool.Spec) bool {
			isOn := func(server string) bool { return policy.OnServer(spec.Name, server) }
			return slices.Contains(missing, spec.Name) || slices.ContainsFunc(down, isOn)
		})
	}
	return specs, t.playback.servers(down), nil
}

// toolsDue returns the tools of the calls that were made in the recording, and are yet to return here.
func (s *playedRun) toolsDue() (names []string) {
	for _, c := range s.calls {
		if c.wasMade() && !c.charged {
			names = append(names, c.Tool)
		}
	}
	return names
}

// wasMade reports whether the recording has what came of giving the call to its tool.
func (c *playedCall) wasMade() bool {
	return c.Call != nil && slices.Contains([]Outcome{returned, cutOff, notStarted}, c.outcome())
}

func idOf(call *tool.Call) string { return strings.TrimPrefix(call.Key, call.Run+"-") }

func (t *recordedTools) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	c := t.playback.playedCall(call.Run, idOf(call))
	if c.Call != nil && c.asked == 0 && len(c.Questions) > 0 {
		return c.park(), nil
	}
	if !c.wasMade() {
		t.playback.in(call.Run, func(*playedRun) { t.playback.gap = true })
		if t.playback.suite.LiveModel {
			t.playback.report(&t.playback.notes, "the test has no result for %s %s, so the model got an error",
				call.Name, excerpt(string(call.Arguments), 0))
		}
		return tool.Error("The test has no result for this call."), nil
	}
	if t.playback.suite.LiveModel && !c.arguments().equals(JSON(call.Arguments)) {
		t.playback.report(&t.playback.notes, "%s %s got the result that was recorded for %s",
			call.Name, excerpt(string(call.Arguments), 0), excerpt(string(c.arguments()), 0))
	}
	for !t.playback.suite.LiveModel && c.sampled < len(c.Sampling) {
		if _, err := (recordedHost{call.Host, t.playback, c}).Complete(ctx, &model.Request{}); err != nil {
			return tool.Error(err.Error()), nil // as a server reports it
		}
	}
	t.returning(call, c)
	switch c.outcome() {
	case cutOff:
		return nil, errors.New(cmp.Or(model.TextOf(c.Error), "the process that made the call died"))
	case notStarted:
		return nil, notStartedError(model.TextOf(c.Error))
	}
	return &tool.Result{
		Content: slices.Concat(c.Result, c.Error), Structured: []byte(c.Structured), IsError: c.Error != nil,
		Labels: policy.LabelsNamed(c.Marks),
	}, nil
}

// returning counts a call's time once, though the loop may repeat the call.
func (t *recordedTools) returning(call *tool.Call, c *playedCall) {
	t.playback.in(call.Run, func(s *playedRun) {
		if !c.charged {
			s.took[idOf(call)], c.charged = c.Took, true
		}
	})
}

func (c *Call) arguments() JSON {
	if c.Arguments == nil {
		return JSON("{}")
	}
	return c.Arguments
}

// park asks all of a call's questions at once, however its server asked them.
func (c *Call) park() *tool.Result {
	p := &tool.Pending{}
	for i, q := range c.Questions {
		p.Questions = append(p.Questions, tool.Question{
			Key: strconv.Itoa(i), Message: q.Message, Role: q.Reply.Role, Options: q.Options, Schema: []byte(q.Schema), URL: q.URL,
		})
	}
	return &tool.Result{Pending: p}
}

// recordedHost answers a call's sampling requests with the replies that the recorded call got.
type recordedHost struct {
	tool.Host
	playback   *playback
	playedCall *playedCall
}

func (h recordedHost) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	h.playback.mu.Lock()
	n := h.playedCall.sampled
	h.playedCall.sampled++
	h.playback.mu.Unlock()
	if n >= len(h.playedCall.Sampling) {
		return nil, errNoReply
	}
	return h.Host.Complete(context.WithValue(ctx, sampledKey{}, h.playedCall.Sampling[n]), req)
}

// realTools calls the pack's servers wherever that is safe, and is otherwise the recording.
type realTools struct {
	*recordedTools
	real tool.Set
}

func (t *realTools) List(ctx context.Context) ([]tool.Spec, error) { return t.real.List(ctx) }

func (t *realTools) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	return tool.ListWithServers(ctx, t.real)
}

func (t *realTools) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	specs, err := t.real.List(ctx)
	i := slices.IndexFunc(specs, func(s tool.Spec) bool { return s.Name == call.Name })
	if err != nil || i < 0 {
		return nil, errors.Join(err, tool.ErrNotStarted)
	}
	c := t.playback.playedCall(call.Run, idOf(call))
	switch spec := specs[i]; {
	case c.Call == nil || c.outcome() != returned: // a call that a person denied must never be made
		return t.recordedTools.Call(ctx, call)
	case !spec.ReadOnly && !t.playback.suite.AllowWrites:
		t.playback.report(&t.playback.notes, "%s may write, so it was not called; --allow-writes calls it", call.Name)
		return t.recordedTools.Call(ctx, call)
	}
	defer t.returning(call, c)
	hosted := *call
	hosted.Host = recordedHost{call.Host, t.playback, c}
	return t.real.Call(ctx, &hosted)
}
