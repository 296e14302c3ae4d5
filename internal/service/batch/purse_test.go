package batch

import (
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
)

func TestARunThatAWorkerFinishesMeanwhileGivesBackItsShare(t *testing.T) {
	for status, left := range map[journal.Status]float64{journal.Completed: 4, journal.Running: 0, Pruned: 0} {
		run := service.Result{ID: "row", Status: journal.Queued, Limits: journal.Limits{Cost: 5}}
		p := newPurse(5, 1)
		p.add(&run)

		run.Status = status
		run.Ended = status != journal.Running
		run.Usage.CostUSD = 1
		p.catchUp(&run)
		p.catchUp(&run)
		if p.left() != left {
			t.Errorf("once the run is %s, $%g is left, want $%g", status, p.left(), left)
		}
	}
}
