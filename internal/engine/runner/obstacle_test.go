package runner

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/store"
)

func TestABudgetThatStoppedARunIsAnObstacleUntilItChangesOrRenews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		costly := calls("read")
		costly.Usage.InputTokens = 900
		m := plays(costly)
		m.info.Offline = false
		r.define(loop.Agent{}, m)
		r.Calls.Ledger.Budgets = []budget.Budget{{Per: budget.Day, Max: store.Amount{Tokens: 1500}}}
		r.Redactor = redact.New("under budgets") // so the stored words are not the error's
		r.expect(r.run(task("go")), journal.LimitReached)

		expect := func(when string, want bool) {
			t.Helper()
			err := r.ObstacleToResuming(t.Context(), r.onlyRun())
			if got := errors.As(err, new(*budget.ExceededError)); got != want {
				t.Errorf("%s, the obstacle is %v", when, err)
			}
		}
		check(r.Obstacle(t.Context(), "", "main")) // a first call would still fit
		expect("at once", true)
		r.Calls.Ledger.Budgets[0].Max.Tokens = 3000
		expect("under a higher budget", false)
		r.Calls.Ledger.Budgets[0].Max.Tokens = 1500
		time.Sleep(24 * time.Hour)
		expect("the next day", false)
	})
}
