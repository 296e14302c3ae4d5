package loop

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/text/clip"
)

// maxRemarkBytes is the most of one note or edit that the model is shown.
const maxRemarkBytes = 16 << 10

// consent is what people have said about a call.
type consent struct {
	// roles is those that have approved the arguments as they now are. Empty stands for the owner.
	roles  []string
	denial *journal.WaitClosed
	// warnedOf is the unknown outcome that the person was told of, if there was one.
	warnedOf gain
	// remarks is the edits and notes that the model is to hear of, a sentence each.
	remarks []string
	// nameless keeps from the model who has decided, since a guest reads what it writes.
	nameless bool
}

// nameOf returns what the model is to call whoever has decided. It is empty if the model is not to know.
func (c *consent) nameOf(by string) string {
	if c.nameless {
		return ""
	}
	return by
}

func (c *consent) given() bool { return len(c.roles) > 0 }

// HasApprovedCall reports whether a call that has been approved is yet to start.
func (s *State) HasApprovedCall() bool {
	approved := func(c *call) bool { return c.phase == pending && c.consent.given() }
	return s.calls() != nil && slices.ContainsFunc(s.calls().calls, approved)
}

// covers reports whether an approval has been given. Any role but a guest may speak for the owner.
func (c *consent) covers(needed policy.Approval) bool {
	if needed.Role == "" {
		return slices.ContainsFunc(c.roles, func(role string) bool { return role != policy.Guest })
	}
	return slices.Contains(c.roles, needed.Role)
}

// nextApproval opens the wait for the next approval that a call lacks, or returns nil.
// A call is judged again after each, so none covers a demand that arose while it was open.
func (s *State) nextApproval(w *World, c *call) journal.Body {
	needed, lacking := s.lackingApproval(c)
	if !lacking {
		return nil
	}
	if c.checked.verdict.Exposed {
		needed = s.tellOfExposure(needed)
	}
	opened := &journal.WaitOpened{
		ID: s.newID("appr-"), Kind: journal.Approval, Question: journal.Question{Role: needed.Role},
		Call: c.id, Tool: c.Name, Arguments: c.checked.arguments, Pinned: c.checked.against.guard.Pinned(),
		Cause: needed.Cause, Reason: needed.Reason, Marks: s.Read(),
	}
	if needed.Timeout > 0 {
		opened.Deadline = w.Now.Add(needed.Timeout)
	}
	return opened
}

// lackingApproval joins what the rules demand to what the run's marks do.
func (s *State) lackingApproval(c *call) (needed policy.Approval, lacking bool) {
	all := c.checked.verdict.Approvals
	if len(all) == 0 && s.marks.gainOf(earlierWrite(c.Name)) != 0 {
		all = []policy.Approval{{Cause: policy.Forked, Reason: journal.ForkReason}}
	}
	if c.checked.verdict.Exposed {
		all = append(slices.Clip(all), policy.Approval{Cause: policy.Exposed})
	}
	// Roles come first, so that nobody is asked what a role's approval would cover.
	open := slices.DeleteFunc(slices.Clone(all), c.consent.covers)
	if len(open) > 0 {
		withRole := slices.IndexFunc(open, func(a policy.Approval) bool { return a.Role != "" })
		needed, lacking = open[max(withRole, 0)], true
	}

	unknown := s.marks.gainOf(unknownOutcome(c.Name))
	if unknown == 0 || c.consent.given() && c.consent.warnedOf == unknown {
		return needed, lacking
	}
	// Whoever the rules would ask is told of the unknown outcome.
	if !lacking && len(all) > 0 {
		needed = all[0]
	}
	needed.Cause, needed.Reason = policy.UnknownOutcome, journal.UnknownOutcomeReason
	return needed, true
}

// tellOfExposure has whoever is asked about a call hear of the run's marks, since their approval covers those too.
func (s *State) tellOfExposure(needed policy.Approval) policy.Approval {
	switch needed.Cause {
	case policy.Exposed, policy.Unannotated: // whose advice would not let this call run
		needed.Cause, needed.Reason = policy.Exposed, s.exposure()
	case policy.Destructive:
		needed.Cause, needed.Reason = policy.Exposed, s.exposure()+"; also, the tool may be destructive"
	default:
		needed.Reason += "; also, " + s.exposure()
	}
	return needed
}

// autoApproval applies --yes, which speaks for the run's owner in advance. So it cannot
// stand in for a role, nor for someone checking whether a write has already happened.
func (s *State) autoApproval(w *World, wait *journal.WaitOpened) journal.Body {
	if !s.autoApprove || wait.Role != "" || wait.Why() == policy.UnknownOutcome {
		return nil
	}
	return &journal.WaitClosed{ID: wait.ID, Decision: journal.Approve, By: "--yes", Decided: w.Now}
}

// approvalOpened fixes the arguments as the person sees them.
func (s *State) approvalOpened(c *call, b *journal.WaitOpened) {
	c.arguments = b.Arguments
	c.consent.nameless = s.forGuest()
	if b.Why() == policy.UnknownOutcome {
		c.consent.warnedOf = s.marks.gainOf(unknownOutcome(c.Name))
	}
}

// approvalClosed takes an edit for a denial until its tool.edited follows. None does if a
// worker of the first release closed the wait, as that drops the new arguments.
func (c *call) approvalClosed(opened *journal.WaitOpened, b *journal.WaitClosed) {
	if b.Decision != journal.Approve {
		c.consent.denial = b
		return
	}
	c.consent.roles = append(c.consent.roles, opened.Role)
	if b.Note != "" {
		c.consent.remark("%s approved this call, with the note: %s", cmp.Or(c.consent.nameOf(b.By), "A person"), b.Note)
	}
}

// edited replaces a call's arguments. The edit is its author's approval of them, and voids all others.
func (c *call) edited(b *journal.ToolEdited) {
	c.arguments = b.Arguments
	c.checked = checked{}
	c.consent.denial = nil
	c.consent.roles = []string{b.Role}
	c.consent.remark("%s changed this call's arguments to %s", cmp.Or(c.consent.nameOf(b.By), "A person"), b.Arguments)
	if b.Note != "" {
		c.consent.remark("Their note: %s", b.Note)
	}
}

func (c *consent) remark(format string, args ...any) {
	remark := fmt.Sprintf(format, args...)
	if len(remark) > maxRemarkBytes {
		remark = clip.Bytes(remark, maxRemarkBytes) + " [truncated]"
	}
	c.remarks = append(c.remarks, remark)
}

// note returns what the model is told beside the call's result.
func (c *consent) note() string { return strings.Join(c.remarks, "\n") }

func (c *consent) describeDenial() string {
	b := c.denial
	message := notMade + "it was denied"
	if b.Decision == journal.Expired {
		message = notMade + "its approval timed out"
	}
	if name := c.nameOf(b.By); name != "" {
		message += " by " + name
	}
	if b.Note != "" {
		return message + ". Note: " + b.Note
	}
	return message + "."
}
