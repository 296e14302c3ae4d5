package service

import (
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
)

var byGuest = policy.Rule{Tool: "hush_refund", By: RoleGuest}

func TestAGuestIsNotToldWhichAgentAsks(t *testing.T) {
	s := newShop(t, byGuest)
	w := s.say(customer, "").Waiting[0]
	if w.Agent != "" {
		t.Errorf("the customer is told of %q", w.Agent)
	}
	if whole := succeed(s.Wait(t.Context(), admin, w.ID)); whole.Agent != "support" {
		t.Errorf("an admin is told of %q", whole.Agent)
	}
}

func TestAListOfWaitsCanOmitThoseOfGuests(t *testing.T) {
	s := newShop(t, policy.Rule{Tool: "hush_refund", When: succeed(policy.NewCondition("args.Why > 1"))}, byGuest)
	forStaff := s.approve(customer, s.say(customer, "")).Waiting[0]
	s.say(customer, "")

	if all, _, err := s.Waits(t.Context(), admin, WaitQuery{}); err != nil || len(all) != 2 {
		t.Fatalf("all are %+v, %v", all, err)
	}
	rest, _, err := s.Waits(t.Context(), admin, WaitQuery{OmitGuests: true})
	if err != nil || len(rest) != 1 || rest[0].ID != forStaff.ID {
		t.Errorf("the rest are %+v, %v", rest, err)
	}
}

func TestAWaitThatAGuestsRuleCannotJudgeIsListedForStaff(t *testing.T) {
	s := newShop(t, policy.Rule{Tool: "hush_refund", By: RoleGuest, When: succeed(policy.NewCondition("args.Why > 1"))})
	s.say(customer, "")

	listed, _, err := s.Waits(t.Context(), admin, WaitQuery{OmitGuests: true})
	if err != nil || len(listed) != 1 || listed[0].Role != RoleGuest {
		t.Fatalf("got %+v, %v", listed, err)
	}
	if customer.CheckDecides(listed[0]) == nil || Decider(listed[0]) != "an admin" {
		t.Errorf("the customer gets %v, and it is said to be up to %s", customer.CheckDecides(listed[0]), Decider(listed[0]))
	}
}

func TestWhoMayDecideAndWhoIsToldOfTheDeployment(t *testing.T) {
	anonymous := admin
	anonymous.Anonymous = true
	for name, c := range map[string]struct {
		user          User
		decides, sees bool
	}{
		"a guest":            {customer, true, false},
		"staff":              {manager, true, true},
		"one with no token":  {anonymous, false, true},
		"their MCP client":   {anonymous.Client(), false, true},
		"a client on stdio":  {ParentClient(), true, true},
		"a guest's MCP call": {customer.Client(), true, false},
	} {
		own := Wait{Owner: c.user.Name, WaitOpened: journal.WaitOpened{Kind: journal.Input}}
		if c.user.MayDecide() != c.decides || (c.user.CheckDecides(own) == nil) != c.decides {
			t.Errorf("%s: MayDecide is %v, and their own question gives %v", name, c.user.MayDecide(), c.user.CheckDecides(own))
		}
		if c.user.SeesDeployment() != c.sees {
			t.Errorf("%s: SeesDeployment is %v", name, !c.sees)
		}
	}
}

func TestAnMCPClientHasNoRoleAndItsWordCountsOnlyOnThisMachine(t *testing.T) {
	anonymous := admin
	anonymous.Anonymous = true
	for _, c := range []struct {
		client  User
		name    string
		actsFor bool
	}{
		{admin.Client(), admin.Name, false},
		{anonymous.Client(), "mcp:anonymous", true},
		{ParentClient(), "mcp:local", true},
	} {
		if c.client.Name != c.name || c.client.ActsFor != c.actsFor || c.client.Admin() {
			t.Errorf("the client %s is %+v", c.name, c.client)
		}
	}
}

func TestDeciderNamesARoleAnOwnerOrAnAdmin(t *testing.T) {
	for _, c := range []struct{ role, owner, want string }{
		{"manager", "ann", "the role manager"},
		{"", "ann", "ann or an admin"},
		{"", customer.Name, "an admin"},
		{"", "", "an admin"},
	} {
		w := Wait{Owner: c.owner}
		w.Role = c.role
		if got := Decider(w); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestAUserWithNoNameBeginsNothing(t *testing.T) {
	s, ctx := newShop(t), t.Context()
	run := s.say(manager, "")
	nameless := User{Roles: []string{RoleAdmin}}
	failure := func(_ any, err error) error { return err }
	for i, err := range []error{
		failure(s.Start(ctx, User{}, message("support", "notes"))),
		failure(s.Say(ctx, nameless, message("support", "notes"))),
		failure(s.Fork(ctx, nameless, run.ID, Forking{At: 1})),
		failure(s.Complete(ctx, User{}, "hush-alias", Question{})),
	} {
		if CodeOf(err) != Unauthorized {
			t.Errorf("attempt %d gave %v", i, err)
		}
	}
}
