// Package policy decides whether a call runs, asks a person or is refused.
//
// It knows an agent's rules and its tools, and nothing of runs. [Rules.Bind] fits the rules to
// the tools that the servers list, which gives each tool a [Guard] and finds the rules that guard
// nothing. [Guard.Pin] then sets a call's pinned arguments, and [Guard.Judge] judges it.
// A guard that cannot judge never lets a call through.
//
// The package also owns the form of a tool's name, SERVER__TOOL, and the globs that match it.
package policy

import (
	"time"

	"github.com/troupe/troupe/tool"
)

// Writes is the Tool of a rule for every tool that is not marked read-only.
const Writes = "writes"

// Rule is an entry of approve, allow or deny.
type Rule struct {
	Tool    string // a name, a glob or Writes
	When    *Condition
	By      string        // the role that decides, for approve
	Timeout time.Duration // of the approval; zero is none
	Source  string        // where it is written, for messages
}

// Pattern returns the glob of the names that a rule may cover.
func (r Rule) Pattern() string {
	if r.Tool == Writes {
		return "*"
	}
	return r.Tool
}

func (r Rule) covers(spec tool.Spec) bool {
	if r.Tool == Writes {
		return !spec.ReadOnly
	}
	return Match(r.Tool, spec.Name)
}

// Cause is why a call needs an approval. Its values are stored in journals.
type Cause string

// The causes. The last three come from a run's marks, and not from its rules.
const (
	RuleApplies    Cause = "rule"            // an entry of approve applies
	CannotJudge    Cause = "cannot_judge"    // an entry's condition could not be evaluated
	BrokenRule     Cause = "broken_rule"     // an entry guards nothing, and may have meant this call
	Destructive    Cause = "destructive"     // the tool is destructive, and nothing lifts that
	Unannotated    Cause = "unannotated"     // its server does not say whether it is
	UnknownOutcome Cause = "unknown_outcome" // an earlier call of the tool may have taken effect
	Forked         Cause = "fork"            // the original of a fork may have made the call
	Exposed        Cause = "marks"           // it can send, and the run has read untrusted text and private data
)

// Approval is one that a call needs.
type Approval struct {
	Cause   Cause
	Reason  string // the cause, in words for the person
	Role    string // empty is the run's owner
	Timeout time.Duration
}

// Verdict is what the rules say of a call. The zero Verdict lets it run.
type Verdict struct {
	// Refusal, if set, says why the call must not be made, whoever approves.
	Refusal string
	// Approvals must all be given. There are several only where it is not certain which rule applies.
	Approvals []Approval
	// Exposed says that the call also needs an approval for the run's marks. Any of Approvals may be that one too.
	Exposed bool
}
