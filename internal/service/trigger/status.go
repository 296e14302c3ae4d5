package trigger

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/store"
)

// listed is how many next times and last outcomes a Status has.
const listed = 5

// Status is where a trigger stands.
type Status struct {
	Name     string      `json:"name"`
	Agent    string      `json:"agent"`
	Schedule string      `json:"schedule,omitempty"`
	Webhook  string      `json:"webhook,omitempty"`
	Next     []time.Time `json:"next"`
	Last     []Past      `json:"last"` // the latest first
	// Blocked says why it could start no run now, if that is known.
	Blocked string `json:"blocked,omitempty"`
}

// Past is an outcome, and where its run stands now.
type Past struct {
	Outcome
	Status journal.Status `json:"status,omitempty"` // empty if there is no run, or it has been pruned
}

// List returns the user's triggers, in the pack's order.
func (s *Set) List(ctx context.Context, user service.User) ([]Status, error) {
	triggers, err := s.reachable(user)
	if err != nil {
		return nil, err
	}
	all := []Status{}
	for _, t := range pack.InOrder(triggers) {
		status := Status{Name: t.Name, Agent: t.Agent, Webhook: t.Webhook, Next: []time.Time{}}
		if t.Schedule != nil {
			status.Schedule = t.Schedule.String()
			next := s.now()
			for range listed {
				next = t.Schedule.Next(next)
				status.Next = append(status.Next, next)
			}
		}
		last, err := s.last(ctx, user, t)
		if err != nil {
			return nil, err
		}
		status.Last = last
		obstacle := cmp.Or(t.UnsetToFire().Err(), s.service.Obstacle(ctx, ownerOf(t).Name, t.Agent))
		if obstacle != nil {
			status.Blocked = s.service.Redact(obstacle.Error())
		}
		all = append(all, status)
	}
	return all, nil
}

func (s *Set) last(ctx context.Context, user service.User, t *pack.Trigger) ([]Past, error) {
	records, err := s.store.FindRecords(ctx, store.RecordQuery{Scope: s.scope(t), Limit: listed})
	if err != nil {
		return nil, err
	}
	last := make([]Past, len(records))
	for i, record := range records {
		last[i].Outcome = outcomeOf(record)
		if last[i].Run == "" {
			continue
		}
		run, err := s.service.Result(ctx, user, last[i].Run)
		if err == nil {
			last[i].Status = run.Status
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return last, nil
}
