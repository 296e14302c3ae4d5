package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/tool"
)

const orderSchema = `{"type":"object","properties":{"id":{"type":"integer"},"customer_id":{"type":"string"}},` +
	`"required":["id","customer_id"]}`

// pinRig has the tools shop__get and shop__ping, and keeps the arguments that they get.
type pinRig struct {
	*rig
	sent []string
}

func newPinRig(t *testing.T) *pinRig {
	r := &pinRig{rig: newRig(t)}
	r.specs = []tool.Spec{
		{Name: "shop__get", Input: json.RawMessage(orderSchema), ReadOnly: true},
		{Name: "shop__ping", ReadOnly: true, Input: json.RawMessage(`{"type":"object","properties":{}}`)},
	}
	r.handle = func(_ context.Context, call *tool.Call) (*tool.Result, error) {
		r.sent = append(r.sent, string(call.Arguments))
		return tool.Text("ok"), nil
	}
	return r
}

func pins(tool, argument, expression string) []policy.Pin {
	return []policy.Pin{{Tool: tool, Argument: argument, Value: must(policy.NewValue(expression))}}
}

func forUser(owner string) Input {
	in := task("go")
	in.Owner = owner
	return in
}

func (r *pinRig) expectSent(want ...string) {
	r.t.Helper()
	if fmt.Sprint(r.sent) != fmt.Sprint(want) {
		r.t.Errorf("sent %v, want %v", r.sent, want)
	}
}

func TestTheModelNeitherSeesNorChoosesAPinnedArgument(t *testing.T) {
	const hers = `{"id":1,"customer_id":"ann"}`
	for given, sent := range map[string][]string{
		`{"id":1}`:                     {hers},
		`{"customer_id":"bob","id":1}`: {hers},
		`{"id":1,"CustomerID":"bob","customer-id":"bob"}`: {hers},
		`{"id":1,"cu\u017ftomer_id":"bob"}`:               {hers},
		`{"id":1,"customer":"bob"}`:                       nil, // it may be an alias
	} {
		r, m := newPinRig(t), plays(calls("shop__get "+given), says("done"))
		r.define(loop.Agent{Pins: pins("shop__*", "customerId", "user.name")}, m)
		r.expect(r.run(forUser("via:shop:ann")), journal.Completed)
		r.expectSent(sent...)
		const shown = `{"type":"object","properties":{"id":{"type":"integer"}},"required":["id"]}`
		if tools := must(json.Marshal(m.requests[0].Tools)); !strings.Contains(string(tools), shown) {
			t.Errorf("the model is shown %s", tools)
		}
	}
}

func TestARuleAndAnApproverSeeAPinAndAnEditCannotChangeIt(t *testing.T) {
	for _, edit := range []string{`{"id":2}`, `{"id":2,"customer_id":"ann"}`} {
		r, m := newPinRig(t), plays(calls(`shop__get {"id":1}`), says("done"))
		rule := policy.Rule{Tool: "shop__get", When: must(policy.NewCondition(`args.customer_id == "ann"`))}
		r.define(loop.Agent{Pins: pins("shop__get", "customer_id", "user.name"), Approve: []policy.Rule{rule}}, m)
		waiting := r.run(forUser("ann"))
		r.expect(waiting, journal.Waiting)
		contains(t, string(waiting.Waiting[0].Arguments), `"customer_id":"ann"`)

		other := Decision{Approve: true, Arguments: json.RawMessage(`{"id":1,"Customer_ID":"bob"}`)}
		contains(t, fmt.Sprint(r.Decide(t.Context(), waiting.Waiting[0], "ops", other)), "pins customer_id")
		r.expect(r.decide(waiting, Decision{Approve: true, Arguments: json.RawMessage(edit)}), journal.Completed)
		r.expectSent(`{"id":2,"customer_id":"ann"}`)
		if heard := m.heard(); !strings.Contains(heard, `{"id":2}`) || strings.Contains(heard, "customer_id") {
			t.Errorf("the model heard %s", heard)
		}
	}
}

func TestAnApprovalDoesNotCoverAnotherPinnedValue(t *testing.T) {
	r, m := newPinRig(t), plays(calls(`shop__get {"id":1}`), says("done"))
	asks := []policy.Rule{{Tool: "shop__get"}}
	r.define(loop.Agent{Pins: pins("shop__get", "customer_id", "user.name"), Approve: asks}, m)
	waiting := r.run(forUser("ann"))
	r.define(loop.Agent{Pins: pins("shop__get", "customer_id", "upper(user.name)"), Approve: asks}, m)
	r.decide(waiting, Decision{Approve: true})
	r.expectSent()
	contains(t, m.heard(), "approved with another customer_id")
}

func TestAPinThatCannotBeEvaluatedRefusesTheCall(t *testing.T) {
	for _, c := range []struct{ owner, expression, why string }{
		{"", "user.name", "the run has no user"},
		{"ann", "user.via", "it is empty"},
		{"ann", "user.roles[0]", "could not be evaluated"},
	} {
		r, m := newPinRig(t), plays(calls(`shop__get {"id":1,"customer_id":"bob"}`), says("done"))
		r.define(loop.Agent{Pins: pins("shop__get", "customer_id", c.expression)}, m)
		r.run(forUser(c.owner))
		r.expectSent()
		contains(t, m.heard(), c.why)
	}
}

func TestAPinThatPinsNothingStopsANewRunAndTheCallsOfAnOldOne(t *testing.T) {
	for want, broken := range map[string][]policy.Pin{
		`no server has a tool that matches "shop__got"`: pins("shop__got", "customer_id", "user.name"),
		`there is no argument "customer"`:               pins("shop__get", "customer", "user.name"),
		`there is no argument "client"`:                 pins("shop__*", "client", "user.name"),
		"is also pinned to": append(
			pins("shop__*", "customer_id", "user.id"), pins("shop__get", "customer_id", "user.name")...),
	} {
		r, m := newPinRig(t), plays(calls(`shop__get {"id":1,"customer_id":"bob"}`), says("done"))
		r.define(loop.Agent{}, m)
		queued := must(r.Start(t.Context(), forUser("ann")))

		r.define(loop.Agent{Pins: broken}, m)
		if _, err := r.Run(t.Context(), forUser("ann")); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		must(r.Drive(t.Context(), queued))
		r.expectSent()
		contains(t, m.heard(), "must be corrected")
	}
}

// listers is a tool.Set that notes for whom each listing is.
type listers struct {
	tool.Set
	seen sync.Map
}

func (l *listers) List(ctx context.Context) ([]tool.Spec, error) {
	l.seen.Store(tool.UserOf(ctx).ID, true)
	return l.Set.List(ctx)
}

func TestAForkListsToolsOnlyAsItsMaker(t *testing.T) {
	r := newPinRig(t)
	r.define(loop.Agent{Pins: pins("shop__get", "customer_id", "user.name")}, plays(says("done")))
	original := r.run(forUser("ann"))

	tools := &listers{Set: r.agents["main"].Tools}
	r.agents["main"].Tools = tools
	must(r.Fork(t.Context(), original.ID, Forking{ID: NewID(), At: 1, Owner: "bob"}))
	var users []any
	for user := range tools.seen.Range {
		users = append(users, user)
	}
	if !slices.Equal(users, []any{"bob"}) {
		t.Errorf("the tools were listed for %q", users)
	}
}
