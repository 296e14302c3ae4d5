package loop

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// CheckHandOver applies the guards against runaway teams to work that reaches target at
// the given depth, through the given members. The last of them is the caller.
func CheckHandOver(target string, members []string, depth, maxDepth int) error {
	switch {
	case depth > maxDepth:
		return fmt.Errorf("excessive team depth: %d exceeds max_team_depth %d", depth, maxDepth)
	case len(members) > 0 && members[len(members)-1] == target:
		return fmt.Errorf("self-call rejected: member %s cannot dispatch to itself", target)
	case slices.Contains(members, target):
		return fmt.Errorf("ancestor-cycle rejected: member %s is already in the caller chain", target)
	}
	return nil
}

func (s *State) mayHandOver(a *Agent, c *call, to *Member) error {
	if handedOver(c.Arguments) == "" {
		return errors.New("missing required 'message' string")
	}
	ancestry := s.childAncestry(a)
	return CheckHandOver(to.ID, ancestry.Members, ancestry.Depth, ancestry.MaxDepth)
}

func handedOver(arguments json.RawMessage) string {
	var args struct{ Message string }
	if json.Unmarshal(arguments, &args) != nil {
		return ""
	}
	return args.Message
}

func (s *State) childAncestry(a *Agent) journal.Ancestry {
	own := s.Started.Ancestry
	return journal.Ancestry{
		Runs:     append(slices.Clone(own.Runs), s.ID),
		Members:  append(slices.Clone(own.Members), cmp.Or(a.Member, a.Name)),
		Depth:    own.Depth + 1,
		MaxDepth: s.Limits(a).Depth,
		TimeLeft: journal.Millis(s.timeLeft(a)),
		Doubted:  slices.Sorted(maps.Keys(s.doubted)),
	}
}

func (s *State) childWait(c *call, to *Member) *journal.WaitOpened {
	child := s.newID("")
	return &journal.WaitOpened{ID: journal.ChildWait(child), Kind: journal.Child, Call: c.id, Tool: c.Name, Child: child, Agent: to.Agent}
}

// ChildStart returns the first event of the run that an open Child wait is for, less its instructions.
func (s *State) ChildStart(a *Agent, wait *journal.WaitOpened) *journal.RunStarted {
	c := s.round.find(wait.Call)
	return &journal.RunStarted{
		Agent: wait.Agent, Previous: c.stoppedChild, TakesOver: c.stoppedChild != "",
		Input: []model.Part{model.Text(handedOver(c.Arguments))},
		Owner: s.Started.Owner, Scope: s.Started.Scope, Origin: s.Started.Origin,
		AutoApprove: s.autoApprove, HasCaller: s.Started.HasCaller, Traceparent: s.Started.Traceparent,
		Ancestry: s.childAncestry(a), Fork: journal.Fork{Ask: s.Started.Fork.Ask},
	}
}

// Report returns what an ended child tells its parent. It returns nil for a child that
// needs a retry: the parent waits on, and resuming the tree resumes the child.
func (s *State) Report(a *Agent) *journal.WaitClosed {
	report := &journal.WaitClosed{ID: journal.ChildWait(s.ID), Decision: journal.Deny, Usage: s.Usage, Duration: journal.Millis(s.Active)}
	report.Doubted = slices.Sorted(maps.Keys(s.doubted))
	switch end := s.Ended; end.Status {
	case journal.RetryRequired:
		return nil
	case journal.Completed:
		report.Decision, report.Content = journal.Approve, end.Output
	case journal.LimitReached:
		report.Note = "it reached its limit on " + end.Limit
		if s.inherits(a, end.Limit) {
			report.Limit = end.Limit
		}
	case journal.Failed:
		report.Note = end.Error.Message
	default:
		report.Note = "it was " + string(end.Status)
	}
	return report
}

// inherits reports whether the limit that a run has reached is that of a run above it.
func (s *State) inherits(a *Agent, limit string) bool {
	switch limits := s.Limits(a); limit {
	case "tokens", "cost":
		return Budget{limits, s.Usage}.exhausted() == ""
	case "time":
		return limits.Time == s.Started.Ancestry.TimeLeft
	}
	return false
}

// takeOver goes on from where the child before stopped. What that one used has been reported.
func (s *State) takeOver(stopped run) {
	s.Turns, s.ToolCalls, s.round = stopped.Turns, stopped.ToolCalls, stopped.round
	s.takenOver = spending{stopped.takenOver.usage.Add(stopped.Usage), stopped.takenOver.time + stopped.Active}
	s.resume(&journal.RunResumed{Requested: true})
}

// takeDoubts keeps a child's doubts alive for the next child, which would otherwise repeat
// the write unasked, and drops those that the child settled.
func (s *State) takeDoubts(c *call, report *journal.WaitClosed) {
	for name, doubt := range c.inherited {
		if report.Decision == journal.Approve && s.doubted[name] == doubt {
			delete(s.doubted, name)
		}
	}
	for _, name := range report.Doubted {
		s.addDoubt(name, c)
	}
}

func childResult(agent string, report *journal.WaitClosed) *tool.Result {
	if report.Decision != journal.Approve {
		return tool.Error(fmt.Sprintf("%s did not finish: %s", agent, report.Note))
	}
	var text string
	if json.Unmarshal(report.Content, &text) == nil {
		return tool.Text(text)
	}
	return &tool.Result{Structured: report.Content}
}
