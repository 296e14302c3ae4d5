package loop

import (
	"errors"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// This file is the loop's part in a reservation. Package budget tells the whole life of one.

// Ceilings returns the limits on cost and tokens that the run's calls are under: those of the
// runs above it, from the top down, and then its own.
func (s *State) Ceilings(w *World) (limits []budget.Limit) {
	add := func(run string, l journal.Limits, limit budget.Limit) {
		if l.Tokens > 0 || l.Cost > 0 {
			limit.Run, limit.Max = run, store.Amount{Tokens: l.Tokens, CostUSD: l.Cost}
			limits = append(limits, limit)
		}
	}
	ancestry := s.Started.Ancestry
	for i, ancestor := range w.Ancestors {
		add(ancestry.Runs[i], ancestor.Limits, budget.Limit{Above: len(w.Ancestors) - i, Shares: ancestry.Abreast})
	}
	// A fork's history counts against its limits, though the ledger has it under the original.
	add(s.ID, s.Limits(w.Agent), budget.Limit{Spent: store.AmountOf(s.Usage)})
	return limits
}

// Sizing describes a call to package budget.
func (s *State) Sizing(w *World, ask AskModel) budget.Call {
	info := w.Agent.ModelAt(ask.Model)
	if ask.ForSummary() {
		return budget.Call{Model: info, InputTokens: budget.RequestTokens(ask.Request), RefusedCap: s.refusedCaps[info.Name]}
	}
	return budget.Call{
		Model:       info,
		InputTokens: s.window.Tokens(s.frame(w), ask.Request),
		MaxTokens:   ask.Request.MaxTokens,
		RefusedCap:  s.refusedCaps[info.Name],
		Whole:       s.longReplies,
	}
}

// OutOfRoom ends a run whose call a grant has refused, or whose reply it has cut short.
func OutOfRoom(grant budget.Grant) *journal.RunEnded {
	end := limitReached(grant.Name)
	switch grant.Name {
	case budget.LimitBudget:
		exceeded := budget.ExceededError{Budget: *grant.Bound.Budget, Renews: grant.Bound.Renews}
		end.Budget = new(PeriodOf(*grant.Bound))
		end.Error = &journal.Error{Code: "budget_exceeded", Message: exceeded.Error()}
	case budget.LimitCost:
		end.Above, end.Needed = grant.Bound.Above, grant.Needed.CostUSD
	case budget.LimitTokens:
		end.Above, end.Needed = grant.Bound.Above, float64(grant.Needed.Tokens)
	}
	return end
}

// PeriodOf returns the limit of a budget over time as a journal keeps it.
func PeriodOf(l budget.Limit) journal.BudgetPeriod {
	return journal.BudgetPeriod{
		Per: string(l.Budget.Per), Each: string(l.Budget.Each), Tokens: l.Max.Tokens, Cost: l.Max.CostUSD, Renews: l.Renews.Unix(),
	}
}

// cutByGrant returns the events for a reply that ran into the cap which its grant added. It returns nil
// for any other reply. Calls in such a reply are not made, since there is no room to hear their results.
func cutByGrant(grant budget.Grant, replied *journal.ModelReplied) []journal.Body {
	switch {
	case replied.Stop != model.StopLength:
		return nil
	case grant.Shared:
		return []journal.Body{&journal.ModelInterrupted{
			Model: replied.Model, Cause: journal.Outgrew, Usage: replied.Usage, Duration: replied.Duration,
		}}
	case grant.Bound != nil:
		replied.Stop = journal.StopLimit
		end := OutOfRoom(grant)
		end.RawOutput = model.TextOf(replied.Parts)
		return []journal.Body{replied, end}
	}
	return nil
}

// shortfall ends a replayed run where its recording had no room. It returns nil if err says
// nothing of the kind, or if the limits have room now.
func (s *State) shortfall(w *World, err error) *journal.RunEnded {
	recorded, ok := errors.AsType[*budget.ShortfallError](err)
	if !ok {
		return nil
	}
	if recorded.Limit == budget.LimitBudget {
		return limitReached(recorded.Limit)
	}
	var end *journal.RunEnded
	var highest float64 // of the limits below what was needed: the one that came closest is the one that was reached
	for _, l := range s.Ceilings(w) {
		limit := l.Max.CostUSD
		if recorded.Limit == budget.LimitTokens {
			limit = float64(l.Max.Tokens)
		}
		if limit > highest && limit < recorded.Needed {
			highest = limit
			end = &journal.RunEnded{Status: journal.LimitReached, Limit: recorded.Limit, Above: l.Above, Needed: recorded.Needed}
		}
	}
	return end
}

func (s *State) modelInterrupted(b *journal.ModelInterrupted) {
	switch b.Cause {
	case journal.Outgrew:
		s.longReplies = true
	case journal.CapRefused:
		if s.refusedCaps == nil {
			s.refusedCaps = map[string]int{}
		}
		s.refusedCaps[b.Model] = b.Cap
	}
}

// AwaitsCaller reports whether the run waits for a reply from its MCP caller's model.
func (s *State) AwaitsCaller() bool {
	return len(s.waits) > 0 && s.waits[0].Kind == journal.Completion
}

// meteredReply is the reply of an MCP caller's model, which MCP gives no usage for.
func meteredReply(opened *journal.WaitOpened, reply model.Reply) *journal.ModelReplied {
	output := budget.PartTokens(reply.Parts)
	if opened.Cap > 0 {
		output = min(output, opened.Cap)
		if reply.Stop == model.StopLength {
			reply.Stop, output = journal.StopLimit, opened.Cap
		}
	}
	reply.Usage = budget.Fill(reply.Usage, func() int { return opened.InputTokens }, func() int { return output })
	// The caller pays for its own model.
	return &journal.ModelReplied{Model: opened.Model, Reply: Tidy(reply, &model.Price{})}
}
