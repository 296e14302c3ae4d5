// Package trigger starts runs that no caller asks for: on a schedule, or on a webhook's delivery.
//
// There is no leader and no queue. Each due time or delivery has a key, and its run is stored in one step with
// a receipt under that key. So of all the processes that try, one succeeds, even after the run has been pruned.
//
//	trigger.go   starting a run at most once, and firing a trigger by hand
//	receipts.go  what came of each firing, and how long that is kept
//	schedule.go  keeping time
//	delivery.go  what a webhook's sender has delivered
//	senders.go   how each sender signs
//	status.go    the next times and the last outcomes
package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/pack/firing"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/internal/text/userid"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Set is a pack's triggers. It is safe for concurrent use.
type Set struct {
	service  *service.Service
	store    store.Store
	triggers map[string]*pack.Trigger
	now      func() time.Time // the wall clock, which may jump
}

// New returns the Set that starts runs through svc. The store is the service's.
func New(svc *service.Service, st store.Store, triggers map[string]*pack.Trigger) *Set {
	return &Set{service: svc, store: st, triggers: triggers, now: func() time.Time { return time.Now().Round(0) }}
}

// Check names the variables that the triggers still need. It must pass before Keep or Receive is called.
func (s *Set) Check() error {
	var unset pack.Problems
	for _, t := range pack.InOrder(s.triggers) {
		unset = append(unset, t.Unset...)
	}
	return unset.Err()
}

// Order asks for a trigger to be fired by hand.
type Order struct {
	Trigger string
	Body    []byte // which a webhook's trigger needs, and nobody has signed
	// IdempotencyKey, if set, has one user's orders with one key start one run.
	IdempotencyKey string
}

// reachable returns the triggers that a user may list and fire, by name.
func (s *Set) reachable(user service.User) (map[string]*pack.Trigger, error) {
	triggers := maps.Clone(s.triggers)
	maps.DeleteFunc(triggers, func(_ string, t *pack.Trigger) bool { return !user.Reaches(service.Agent{Name: t.Agent}) })
	return triggers, user.CheckKeepsTriggers()
}

// Fire starts a run now, beside any that is due or at work.
func (s *Set) Fire(ctx context.Context, user service.User, order Order) (Outcome, error) {
	triggers, err := s.reachable(user)
	if err != nil {
		return Outcome{}, err
	}
	name, body := order.Trigger, order.Body
	t := triggers[name]
	if t == nil {
		hint := suggest.Hint(name, slices.Sorted(maps.Keys(triggers)))
		return Outcome{}, service.Refuse(service.NotFound, "there is no trigger %.100q%s", name, hint)
	}
	if err := t.UnsetToFire().Err(); err != nil {
		return Outcome{}, err
	}
	key := "manual/" + runner.HashID(user.Name, cmp.Or(order.IdempotencyKey, service.NewID()))
	manual := Outcome{Manual: true}
	if !user.Operator {
		manual.By = user.Name
	}
	switch {
	case t.Webhook == "" && body != nil:
		return Outcome{}, invalid("trigger %s is a schedule, so it takes no body", name)
	case t.Webhook == "":
		now := s.now().Truncate(time.Second)
		return s.start(ctx, t, key, manual, dueAt(t, now))
	case body == nil:
		return Outcome{}, invalid("trigger %s is a webhook: give it a delivery's JSON as its body, as with --body FILE", name)
	}
	fields, err := decodeBody(body)
	if err != nil {
		return Outcome{}, invalid("%v", err)
	}
	return s.start(ctx, t, key, manual, firing.Delivered{Body: fields})
}

// ownerOf returns the user of a trigger's runs. Nobody can act as them, so what names no role is up to admins.
func ownerOf(t *pack.Trigger) service.User { return service.User{Name: userid.OfTrigger(t.Name)} }

func invalid(format string, args ...any) error {
	return service.Refuse(service.Invalid, format, args...)
}

// start starts the run for a key, unless the key has a receipt, which it then returns.
// A refusal is returned and also noted. It leaves the key free, for another try.
func (s *Set) start(ctx context.Context, t *pack.Trigger, key string, o Outcome, vars firing.Variables) (Outcome, error) {
	if first, err := s.receipt(ctx, t, key); !errors.Is(err, store.ErrNotFound) {
		return first, err
	}
	o.Time = s.now().UTC()
	wanted, err := t.Condition.Holds(vars)
	if err != nil {
		return s.refuse(ctx, t, key, o, invalid("%v", err))
	}
	if !wanted {
		o.Kind, o.Reason = Ignored, "when does not hold"
		return o, nil
	}
	input, err := s.input(t, vars, o.Manual)
	if err != nil {
		return s.refuse(ctx, t, key, o, invalid("%v", err))
	}

	started := o
	started.Kind = Started
	started.Run = runner.HashID("trigger", s.service.Pack(), t.Name, key)
	_, err = s.service.Start(ctx, ownerOf(t), service.Request{
		ID:      started.Run,
		Agent:   t.Agent,
		Parts:   []model.Part{model.Text(input)},
		Labels:  tool.Labels{Untrusted: t.Webhook != ""},
		Records: []store.Record{s.record(t, key, started)},
	})
	switch {
	case errors.Is(err, store.ErrExists):
		if first, err := s.receipt(ctx, t, key); !errors.Is(err, store.ErrNotFound) {
			return first, err
		}
		started.Repeat = true // the run has outlived its receipt
	case service.RefusalOf(err) != nil && !errors.Is(err, service.ErrDraining):
		return s.refuse(ctx, t, key, o, err)
	case err != nil:
		return Outcome{}, err
	}
	s.sweep(ctx, t)
	return started, nil
}

// input returns the input of a run. A schedule's time is added to it, unless that would break the agent's contract.
func (s *Set) input(t *pack.Trigger, vars firing.Variables, manual bool) (string, error) {
	input, err := t.Template.Render(vars)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(input) == "" {
		return "", errors.New("the input came out empty")
	}
	agent, err := s.service.Agent(ownerOf(t), t.Agent)
	scheduled, isSchedule := vars.(firing.Scheduled)
	switch {
	case !isSchedule || agent.Input != nil:
	case manual:
		input += fmt.Sprintf("\n\nThis run was started by hand at %s.", scheduled.Due)
	default:
		input += fmt.Sprintf("\n\nThis run was due at %s.", scheduled.Due)
	}
	return input, err
}

// refuse notes why a key has started no run, once however often it is tried, and returns the refusal.
func (s *Set) refuse(ctx context.Context, t *pack.Trigger, key string, o Outcome, refusal error) (Outcome, error) {
	o.Kind, o.Reason = Refused, s.service.Redact(refusal.Error())
	if err := s.note(ctx, t, "refused/"+key, o); err != nil {
		return Outcome{}, err
	}
	return o, refusal
}
