package loop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"github.com/troupe/troupe/internal/engine/journal"
)

// Rule says which calls need an approval, and whose.
type Rule struct {
	Tool    string // a glob
	Writes  bool   // in place of Tool: every tool not marked read-only
	When    *Condition
	By      string
	Timeout time.Duration
}

const doubtReason = "an earlier call of this tool was cut off, and may have taken effect"

// ForkReason is why a fork asks about a call that no rule names.
const ForkReason = "the run that this one was forked from may already have made this call"

// gate returns the event that stands between a call and its start, if one does.
func (s *State) gate(w *World, c *call, t *offer) journal.Body {
	rule, reason := w.Agent.ruleFor(t, c.Arguments)
	if reason == "" && slices.Contains(s.Started.Fork.Ask, c.Name) {
		reason = ForkReason
	}
	doubt := s.doubted[c.Name]
	if doubt != nil {
		reason = doubtReason
	}
	if reason == "" {
		return nil
	}
	// An approval does not cover a stricter demand that arose after it was asked for.
	if got := c.approval; got != nil && (rule.By == "" || rule.By == got.Role) && (doubt == nil || doubt == c.doubt) {
		return nil
	}
	opened := &journal.WaitOpened{
		ID: s.newID("appr-"), Kind: journal.Approval, Question: journal.Question{Role: rule.By},
		Call: c.id, Tool: c.Name, Arguments: c.Arguments, Reason: reason,
	}
	if rule.Timeout > 0 {
		opened.Deadline = w.Now.Add(rule.Timeout)
	}
	return opened
}

func (s *State) addDoubt(tool string, cutOff *call) {
	if s.doubted == nil {
		s.doubted = map[string]*call{}
	}
	s.doubted[tool] = cutOff
}

// ruleFor returns the first rule that applies, and why. An empty reason means no approval.
func (a *Agent) ruleFor(t *offer, arguments json.RawMessage) (Rule, string) {
	if a.NeverAsk {
		return Rule{}, ""
	}
	named := false
	for _, r := range a.Approve {
		if r.Writes && t.ReadOnly || !r.Writes && !Match(r.Tool, t.Name) {
			continue
		}
		named = true
		switch holds, err := r.When.Holds(t.Name, arguments); {
		case err != nil:
			return r, fmt.Sprintf("the condition `%s` could not be evaluated: %v", r.When.source, err)
		case holds && r.When != nil:
			return r, r.When.source
		case holds && r.Writes:
			return r, "the tool may write"
		case holds:
			return r, "the agent asks before " + r.Tool
		}
	}
	if !named && t.Destructive {
		return Rule{}, "its server marks the tool as destructive"
	}
	return Rule{}, ""
}

// autoApproval applies --yes, which speaks for the run's owner in advance. So it cannot
// stand in for a role, nor for someone checking whether a write has already happened.
func (s *State) autoApproval(w *World, wait *journal.WaitOpened) journal.Body {
	if !s.autoApprove || wait.Role != "" || wait.Reason == doubtReason {
		return nil
	}
	return &journal.WaitClosed{ID: wait.ID, Decision: journal.Approve, By: "--yes", Decided: w.Now}
}

func denial(v *journal.WaitClosed) string {
	message := "The call was not made: it was denied"
	if v.Decision == journal.Expired {
		message = "The call was not made: its approval timed out"
	}
	if v.By != "" {
		message += " by " + v.By
	}
	if v.Note != "" {
		return message + ". Note: " + v.Note
	}
	return message + "."
}

// Condition is an expr-lang expression over args and tool. Nil always holds.
type Condition struct {
	source  string
	program *vm.Program
}

// NewCondition compiles source. An empty one gives nil.
func NewCondition(source string) (*Condition, error) {
	if source == "" {
		return nil, nil
	}
	program, err := expr.Compile(source, expr.Env(map[string]any{"args": map[string]any{}, "tool": ""}), expr.DisableBuiltin("now"))
	if err != nil {
		return nil, err
	}
	return &Condition{source, program}, nil
}

// Holds evaluates the condition for a call.
func (c *Condition) Holds(tool string, arguments json.RawMessage) (bool, error) {
	if c == nil {
		return true, nil
	}
	dec := json.NewDecoder(bytes.NewReader(arguments))
	dec.UseNumber()
	args, err := decodeUnambiguous(dec)
	if err != nil {
		return false, err
	}
	out, err := expr.Run(c.program, map[string]any{"args": args, "tool": tool})
	if err != nil {
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		return false, errors.New(firstLine)
	}
	holds, ok := out.(bool)
	if !ok {
		return false, errors.New("it is neither true nor false")
	}
	return holds, nil
}

// decodeUnambiguous refuses a key that occurs twice in any letter case. Servers differ on
// which of the two they take, so the condition might judge a value that is not the one used.
func decodeUnambiguous(dec *json.Decoder) (any, error) {
	token, err := dec.Token()
	if number, ok := token.(json.Number); ok {
		if n, err := number.Int64(); err == nil {
			return int(n), nil
		}
		return number.Float64()
	}
	open, ok := token.(json.Delim)
	if !ok {
		return token, err
	}
	list, object, seen := []any{}, map[string]any{}, map[string]bool{}
	for dec.More() {
		var key string
		if open == '{' {
			if token, err = dec.Token(); err != nil {
				return nil, err
			}
			key, _ = token.(string)
			folded := strings.ToLower(strings.ToUpper(key))
			if seen[folded] {
				return nil, fmt.Errorf("the argument %q is given twice", key)
			}
			seen[folded] = true
		}
		value, err := decodeUnambiguous(dec)
		if err != nil {
			return nil, err
		}
		list, object[key] = append(list, value), value
	}
	if _, err = dec.Token(); open == '[' {
		return list, err
	}
	return object, err
}
