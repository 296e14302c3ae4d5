package loop

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func TestAGuestsModelLearnsNeitherWhichRoleDecidesNorWhoDid(t *testing.T) {
	owners := []struct {
		id      string
		roles   []string
		isStaff bool
	}{{"via:site:42", nil, false}, {"via:sso:ann", []string{"agent"}, true}, {"ann", nil, true}}
	for _, owner := range owners {
		for _, decision := range []journal.Decision{journal.Approve, journal.Deny, journal.Edit} {
			agent := Agent{Approve: []policy.Rule{{Tool: "refund", By: "fraud-desk"}}}
			d := newDriver(agent, task, tool.Spec{Name: "refund"})
			d.Started.Owner, d.Started.Roles = owner.id, owner.roles
			var heard string
			goOn := func() {
				d.drive(func(req *model.Request) (*model.Reply, error) {
					if heard = textOf(req); d.Turns == 0 {
						return calls("refund"), nil
					}
					return says("I see."), nil
				}, func(*tool.Call) string { return "refunded" })
			}
			goOn()
			d.record(&journal.MessageReceived{Input: []model.Part{model.Text("Any news?")}})
			goOn()
			answer := &journal.WaitClosed{ID: d.Waits()[0].ID, Decision: decision, By: "maria", Note: "See the policy.", Arguments: emptyObject}
			d.record(d.Answered(&d.world, answer)...)
			goOn()
			for text, want := range map[string]bool{"fraud-desk": owner.isStaff, "maria": owner.isStaff, "See the policy.": true} {
				if strings.Contains(heard, text) != want {
					t.Errorf("for %s after %s, the model should know %q: %v\n%s", owner.id, decision, text, want, heard)
				}
			}
		}
	}
}
