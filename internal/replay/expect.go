package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
)

// check returns the expectations that a run which was just recorded does not meet.
func (e *Expect) check(run *Run) []*Difference {
	if d := e.checkEnding(run); d != nil {
		return []*Difference{d} // the other expectations would fail only because of it
	}
	missed := []*Difference{e.checkCalls(run), e.checkNotCalled(run), e.checkTurns(run), e.checkCost(run)}
	if e.Output != nil {
		missed = slices.Concat([]*Difference{e.Output.checkEquals(run.result)}, e.Output.checkOthers(run.result), missed)
	}
	return slices.DeleteFunc(missed, func(d *Difference) bool { return d == nil })
}

func (e *Expect) checkEnding(run *Run) *Difference {
	r, want := run.result, string(cmp.Or(e.Status, journal.Completed))
	if string(r.Status) == want && cmp.Or(e.Limit, r.Limit) == r.Limit && (e.Error == "" || r.Error != nil && r.Error.Code == e.Error) {
		return nil
	}
	if detail := e.Limit + e.Error; detail != "" {
		want += " (" + detail + ")"
	}
	return differ(e.Position, "the status is not the one expected", want, run.ending())
}

// made reports whether a call of a run that was just recorded reached its tool or member.
func (c *Call) made() bool { return c.started && c.outcome() != notStarted }

func madeCalls(run *Run) (made []*Call) {
	for _, c := range run.calls() {
		if c.made() {
			made = append(made, c)
		}
	}
	return made
}

// checkCalls looks for a separate call to match each pattern. Other calls may come between.
func (e *Expect) checkCalls(run *Run) *Difference {
	made := madeCalls(run)
	rest, holders := made, map[*Call]*Pattern{}
	for n := range e.Calls {
		p := &e.Calls[n]
		if p.MoreThan > 0 && count(made, p.matches) <= p.MoreThan {
			return differ(p.Position, "an expected call is not made as often", p.String(), (&Turn{Calls: made}).String())
		}
		if e.AnyOrder && p.claim(made, holders, map[*Call]bool{}) {
			continue
		}
		if i := slices.IndexFunc(rest, p.matches); i >= 0 && !e.AnyOrder {
			rest = rest[i+1:]
			continue
		}
		message := "an expected call is not made"
		if slices.ContainsFunc(made, p.matches) {
			message += " in this order, or as often"
		}
		return differ(p.Position, message, p.String(), cmp.Or(asSent(made...), "no calls"))
	}
	return nil
}

// asSent describes calls with the arguments that their tools got.
func asSent(calls ...*Call) string {
	var sent Turn
	for _, c := range calls {
		shown := &Call{Tool: c.Tool, Arguments: c.Arguments}
		if c.sent != nil && !c.sent.equals(c.arguments()) {
			shown.Arguments = c.sent
		}
		sent.Calls = append(sent.Calls, shown)
	}
	return sent.String()
}

// claim finds a call for p, moving other patterns to other calls if that makes room.
func (p *Pattern) claim(calls []*Call, holders map[*Call]*Pattern, tried map[*Call]bool) bool {
	for _, c := range calls {
		if tried[c] || !p.matches(c) {
			continue
		}
		tried[c] = true
		if holders[c] == nil || holders[c].claim(calls, holders, tried) {
			holders[c] = p
			return true
		}
	}
	return false
}

func (e *Expect) checkNotCalled(run *Run) *Difference {
	made := madeCalls(run)
	for _, p := range e.NotCalled {
		// A condition that cannot be evaluated fails the test, or a call could go unchecked.
		forbidden := func(c *Call) bool {
			matches, err := p.match(c)
			return matches || err != nil
		}
		if count(made, forbidden) > p.MoreThan {
			first := made[slices.IndexFunc(made, forbidden)]
			return differ(p.Position, "a call is made that should not be", "no "+p.String(), asSent(first))
		}
	}
	return nil
}

func count(calls []*Call, picks func(*Call) bool) (n int) {
	for _, c := range calls {
		if picks(c) {
			n++
		}
	}
	return n
}

func (c *Call) succeeded() bool {
	return c.outcome() == returned && c.Error == nil && (c.Run == nil || c.Run.status() == journal.Completed)
}

func (p *Pattern) matches(c *Call) bool {
	matches, _ := p.match(c)
	return matches
}

func (p *Pattern) match(c *Call) (bool, error) {
	if !policy.Match(p.Tool, c.Tool) || p.Succeeded && !c.succeeded() {
		return false, nil
	}
	sent := c.sent
	if sent == nil {
		sent = c.arguments()
	}
	// A pattern may also spell the arguments as the model did, before they were converted.
	if p.Arguments != nil && !p.Arguments.within(sent) && (c.edited || !p.Arguments.within(c.arguments())) {
		return false, nil
	}
	when, _ := policy.NewCondition(p.When) // it compiled when it was read
	return when.Holds(policy.Call{Tool: c.Tool, Arguments: []byte(sent)})
}

func (p *Pattern) String() string {
	text := (&Call{Tool: p.Tool, Arguments: p.Arguments}).String()
	if p.When != "" {
		text += " when " + p.When
	}
	if p.Succeeded {
		text += ", with success"
	}
	if p.MoreThan > 0 {
		text += fmt.Sprintf(", %d times or more", p.MoreThan+1)
	}
	return text
}

func (e *Expect) checkTurns(run *Run) *Difference {
	if turns := run.result.Turns; e.MaxTurns > 0 && turns > e.MaxTurns {
		return differ(e.Position, "the run takes too many turns", fmt.Sprint("at most ", e.MaxTurns), strconv.Itoa(turns))
	}
	return nil
}

func (e *Expect) checkCost(run *Run) *Difference {
	const rounding = 1e-12 // of a sum of floats
	if cost := run.result.Usage.CostUSD; e.MaxCost > 0 && cost > e.MaxCost+rounding {
		return differ(e.Position, "the run costs too much", fmt.Sprintf("at most $%g", e.MaxCost), fmt.Sprintf("$%.6g", cost))
	}
	return nil
}

// roundUp rounds dollars up to a hundredth of a cent.
func roundUp(usd float64) float64 { return math.Ceil(usd*1e4) / 1e4 }

// checkEquals takes an unquoted 42 for the text "42" too.
func (o *Output) checkEquals(r *runner.Result) *Difference {
	want := (&runner.Result{Output: []byte(o.Equals)}).Text()
	same := want == r.Text() || o.Equals.equals(JSON(r.Output)) || o.typed && sameAsTyped(want, r.Text())
	if o.Equals == nil || r.Output != nil && same {
		return nil
	}
	return differ(o.Position, "the output is not the one expected", want, r.Text())
}

func (o *Output) checkOthers(r *runner.Result) (missed []*Difference) {
	text := r.Text()
	miss := func(message, want, got string) {
		missed = append(missed, &Difference{o.Position.Line, message, excerpt(want, 0), excerpt(got, 0)})
	}
	for _, part := range o.Contains {
		if !strings.Contains(text, part) {
			miss("the output lacks a text", part, text)
		}
	}
	for _, pattern := range o.Matches {
		if !regexp.MustCompile(pattern).MatchString(text) {
			miss("the output does not match a pattern", pattern, text)
		}
	}
	if o.Schema != nil {
		schema, _ := contract.Compile([]byte(o.Schema)) // it compiled when it was read
		if _, err := schema.Conform(text); err != nil {
			miss("the output does not meet the schema: "+err.Error(), "", text)
		}
	}
	var output any
	_ = json.Unmarshal(r.Output, &output) // a run without one gives nil
	if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		_ = json.Unmarshal([]byte(text), &output) // JSON counts as such without a contract too
	}
	for _, source := range o.Holds {
		condition, _ := contract.CompileCondition(source)
		if holds, err := condition.Holds(output); err != nil {
			miss("an expression cannot be evaluated: "+err.Error(), source, text)
		} else if !holds {
			miss("an expression does not hold", source, text)
		}
	}
	return missed
}

// refreshed returns the expectations with those that Record fills in brought up to date, where
// a run misses them. What only a person could have written stays, met or not.
func (e Expect) refreshed(run *Run) Expect {
	now := happened(run)
	if e.checkEnding(run) != nil {
		e.Status, e.Limit, e.Error = now.Status, now.Limit, now.Error
	}
	if e.Output != nil && e.Output.checkEquals(run.result) != nil {
		output := *e.Output
		output.Equals, e.Output = JSON(run.result.Output), &output
	}
	byHand := func(p Pattern) bool {
		return p.When != "" || p.Succeeded || p.MoreThan > 0 || strings.ContainsAny(p.Tool, "*?[")
	}
	if e.checkCalls(run) != nil && !slices.ContainsFunc(e.Calls, byHand) {
		e.Calls = now.Calls
	}
	if e.checkTurns(run) != nil {
		e.MaxTurns = now.MaxTurns
	}
	if e.checkCost(run) != nil {
		e.MaxCost = now.MaxCost
	}
	return e
}
