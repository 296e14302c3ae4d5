package loop

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// maxAbreast keeps the count of runs that share a limit from overflowing in a deep tree.
const maxAbreast = 1 << 20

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
	if handedOver(c.arguments) == "" {
		return errors.New(`missing required 'message' string: give the whole request in words, as {"message": "..."}`)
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
		Abreast:  min(max(own.Abreast, 1)*min(len(s.calls().calls), maxSideBySide), maxAbreast),
		TimeLeft: journal.Millis(s.timeLeft(a)),
	}
}

func (s *State) childWait(c *call, to *Member) *journal.WaitOpened {
	child, agent := s.newID(""), to.Agent
	if to == scriptRunner {
		agent = journal.ScriptsOf(s.Started.Agent)
	}
	return &journal.WaitOpened{
		ID: journal.ChildWait(child), Kind: journal.Child,
		Call: c.id, Tool: c.Name, Child: child, Agent: agent,
	}
}

func (s *State) childOpened(c *call, at time.Time) {
	c.phase = delegated
	c.delegated = at
	c.activeAtWait = s.Active
	c.childMarks = slices.Clone(s.marks.held)
}

func (s *State) childClosed(c *call, at time.Time, opened *journal.WaitOpened, report *journal.WaitClosed) {
	s.marks.takeBack(c.childMarks, report)
	if report.Limit != "" {
		c.interrupt("the limit on " + report.Limit + " was reached")
		c.stoppedChild = opened.Child
		c.limit = limitReached(report.Limit)
		c.limit.Above, c.limit.Needed = max(report.Above-1, 0), report.Needed
	}
	s.Warnings = withNew(s.Warnings, report.Warnings)
	s.Usage = s.Usage.Add(report.Usage)
	// Children run side by side, so their times overlap.
	s.Active = max(s.Active, c.activeAtWait+time.Duration(report.Duration))
	s.busyUntil = at
}

// ChildStart returns the first event of the run that an open Child wait is for, less its instructions.
func (s *State) ChildStart(a *Agent, wait *journal.WaitOpened) *journal.RunStarted {
	c := s.call(wait.Call)
	started := &journal.RunStarted{
		Agent:       wait.Agent,
		Input:       []model.Part{model.Text(handedOver(c.arguments))},
		Previous:    c.stoppedChild,
		Continues:   c.stoppedChild != "",
		Ancestry:    s.childAncestry(a),
		AutoApprove: s.autoApprove,

		Owner:       s.Started.Owner,
		Roles:       s.Started.Roles,
		Scope:       s.Started.Scope,
		Origin:      s.Origin(),
		HasCaller:   s.Started.HasCaller,
		Traceparent: s.Started.Traceparent,
	}
	started.SetMarks(withoutUntrusted(s.Marks(), handedOver(c.arguments), a.Filters...))
	if wait.Tool == window.RunCodeTool {
		s.startScript(a, c, wait.Child, started)
	}
	return started
}

// Report returns what an ended child tells its parent. It returns nil for a child that
// needs a retry: the parent waits on, and resuming the tree resumes the child.
func (s *State) Report(a *Agent) *journal.WaitClosed {
	report := &journal.WaitClosed{
		ID: journal.ChildWait(s.ID), Decision: journal.Deny,
		Usage: s.Usage, Duration: journal.Millis(s.Active), Warnings: s.ResultWarnings(),
	}
	report.SetMarks(s.Marks())
	switch end := s.Ended; end.Status {
	case journal.RetryRequired:
		return nil
	case journal.Completed:
		report.Decision = journal.Approve
		report.Content = end.Output
		if a != nil {
			report.SetMarks(withoutUntrusted(s.Marks(), string(end.Output), a.Output))
		}
		if report.Read != nil {
			report.Decision, report.Note = journal.Marked, "its answer has marks that this worker is too old to keep"
		}
	case journal.LimitReached:
		report.Note = "it reached its limit on " + end.Limit
		if end.Limit == "turns" && end.RawOutput != "" {
			report.Note += ". Where it stands: " + end.RawOutput
		}
		if s.inherits(a, end) {
			report.Limit, report.Above, report.Needed = end.Limit, end.Above, end.Needed
		}
	case journal.Failed:
		report.Note = end.Error.Message
	default:
		report.Note = "it was " + string(end.Status)
	}
	// A script that fails gives its own account, but one that is stopped cannot.
	if s.Started.Script != nil && s.ToolCalls > 0 && report.Decision == journal.Deny && s.Ended.Status != journal.Failed {
		report.Note += s.scriptProgress()
	}
	return report
}

// inherits reports whether the limit that a run has reached is that of a run above it.
func (s *State) inherits(a *Agent, end *journal.RunEnded) bool {
	switch end.Limit {
	case budget.LimitBudget:
		return true
	case "time":
		return s.Limits(a).Time == s.Started.Ancestry.TimeLeft
	}
	return end.Above > 0
}

// continueFrom goes on with the work of a child that a budget stopped. That child has
// reported what it used, so this counts against the limits but is not reported again.
func (s *State) continueFrom(stopped run) {
	s.Turns, s.scriptTurns = stopped.Turns, stopped.scriptTurns
	s.ToolCalls = stopped.ToolCalls
	s.round = stopped.round
	s.steering = stopped.steering
	s.usedBefore = spending{stopped.usedBefore.usage.Add(stopped.Usage), stopped.usedBefore.time + stopped.Active}
	s.resume(&journal.RunResumed{Requested: true})
}

// childReported returns the events for a child's report.
func (s *State) childReported(w *World, opened *journal.WaitOpened, report journal.WaitClosed) []journal.Body {
	if report.Decision == journal.Marked {
		report.Decision, report.Note = journal.Approve, ""
	}
	closed := report
	closed.Content, closed.Read = nil, nil
	events := append(s.marking(report.Read...), &closed)
	if report.Limit != "" {
		return events
	}
	return append(events, s.finish(w, s.call(opened.Call), childResult(opened.Agent, &report), 0))
}

func childResult(agent string, report *journal.WaitClosed) *tool.Result {
	if _, isScript := journal.AgentOf(agent); isScript {
		agent = "The script"
	}
	if report.Decision != journal.Approve {
		return tool.Error(fmt.Sprintf("%s did not finish: %s", agent, report.Note))
	}
	var text string
	if json.Unmarshal(report.Content, &text) == nil {
		return tool.Text(text)
	}
	return &tool.Result{Structured: report.Content}
}
