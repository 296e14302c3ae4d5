package runner

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/store"
)

// WebhookEvent says that a run waits for a person or needs a retry, that a top-level run has ended,
// or that a budget is running out. One about a run is stored with the event that it tells of, so no crash can lose it.
type WebhookEvent struct {
	ID    string    `json:"id"`
	Type  string    `json:"type"` // run.waiting, run.ended, budget.warning or budget.exceeded
	Time  time.Time `json:"time"`
	Run   string    `json:"run,omitempty"` // the top-level run
	Agent string    `json:"agent,omitempty"`

	*journal.RunEnded
	Status  journal.Status `json:"status,omitempty"`
	Waiting []Wait         `json:"waiting,omitempty"`
	Budget  *BudgetUse     `json:"budget,omitempty"`
}

// WebhookScope is the scope of the records that hold a pack's unsent webhook events.
// It is a stored name, so it stays as the first release spelled it.
func WebhookScope(pack string) string { return "notices/" + pack }

func (x *execution) webhookEvents() []store.Record {
	var records []store.Record
	for _, e := range x.batch.events {
		n := WebhookEvent{ID: fmt.Sprintf("%s-%d", e.Run, e.Seq), Time: e.Time, Run: x.row.Root, Agent: x.row.Agent}
		switch b := e.Body.(type) {
		case *journal.WaitOpened:
			if b.Kind.ForPerson() && x.state.Wait(b.ID) != nil {
				n.Type, n.Status, n.Waiting = "run.waiting", journal.Waiting, []Wait{x.waitOf(e.Time, b)}
			}
		case *journal.RunEnded:
			if x.row.Parent == "" || b.Status == journal.RetryRequired { // which a child tells no parent
				n.Type, n.Status, n.RunEnded = "run.ended", b.Status, b
			}
		}
		if n.Type != "" {
			value, _ := plainjson.Marshal(n) // all of it has been encoded before, in events
			records = append(records, store.Record{Scope: WebhookScope(x.r.pack), Key: n.ID, Value: value})
		}
	}
	return records
}
