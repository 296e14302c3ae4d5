package trigger

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/pack/firing"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/store"
)

const (
	// lookEvery bounds a sleep, since a timer does not notice that the clock was set or the machine suspended.
	// It is also how soon a due time is tried again.
	lookEvery     = 5 * time.Second
	settleTimeout = 2 * time.Minute // starting a run may have to start its servers
)

// Keep starts the scheduled runs as they come due, until ctx is done. Any number of processes may call it.
func (s *Set) Keep(ctx context.Context, log *slog.Logger) {
	var keepers sync.WaitGroup
	for _, t := range s.triggers {
		if t.Schedule != nil {
			k := &keeper{Set: s, trigger: t, log: log.With("trigger", t.Name), began: s.now()}
			keepers.Go(func() { k.keep(ctx) })
		}
	}
	keepers.Wait()
}

// keeper keeps one schedule in one process.
type keeper struct {
	*Set
	trigger *pack.Trigger
	log     *slog.Logger

	began time.Time
	// since is the cursor's. It is read once, so that old and new processes in a deploy do not keep resetting it.
	since   time.Time
	settled time.Time // the due time that this process last saw to
	failing bool      // so that an outage costs one warning
}

func (k *keeper) keep(ctx context.Context) {
	for !k.service.Draining() {
		now := k.now()
		err := k.look(ctx, now)
		if err != nil && !k.failing && ctx.Err() == nil && !errors.Is(err, service.ErrDraining) {
			k.log.Warn("a scheduled run cannot start for now, and is tried again", "error", k.service.Redact(err.Error()))
		}
		k.failing = err != nil
		if ctxtime.Sleep(ctx, min(k.trigger.Schedule.Next(now).Sub(k.now()), lookEvery)) != nil {
			return
		}
	}
}

// look sees to the latest due time. Any before it that were missed stay missed.
func (k *keeper) look(ctx context.Context, now time.Time) error {
	ctx, stop := context.WithTimeout(ctx, settleTimeout)
	defer stop()
	if k.since.IsZero() || now.Before(k.since) {
		if err := k.register(ctx, now); err != nil {
			return err
		}
	}
	due := k.trigger.Schedule.Latest(now)
	if !due.After(k.since) || due.Equal(k.settled) {
		return nil
	}
	if err := k.settle(ctx, due); err != nil {
		return err
	}
	k.settled = due
	return nil
}

// register finds out since when the schedule has been served. One that is new or changed has missed nothing.
func (k *keeper) register(ctx context.Context, now time.Time) error {
	schedule := k.trigger.Schedule.String()
	c, err := k.moveCursor(ctx, k.trigger, func(c *cursor) {
		if c.Schedule != schedule {
			c.Schedule, c.Since = schedule, k.began.UTC()
		}
		if now.Before(c.Since) { // the clock has been set back
			c.Since = now.UTC()
		}
	})
	if err == nil {
		k.since = c.Since
	}
	return err
}

// settle gives a due time its receipt. It fails if that is to be tried again.
func (k *keeper) settle(ctx context.Context, due time.Time) error {
	t, key := k.trigger, due.UTC().Format(time.RFC3339)
	// The receipt is read before the cursor, which a sweep moves before it deletes the receipt.
	if _, err := k.receipt(ctx, t, key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if c, err := k.moveCursor(ctx, t, func(*cursor) {}); err != nil || !due.After(c.Swept) {
		return err
	}

	unfinished, err := k.unfinishedRun(ctx)
	if err != nil {
		return err
	}
	if unfinished != "" {
		reason := "run " + unfinished + " had not finished"
		return k.note(ctx, t, key, Outcome{Kind: Skipped, Time: k.now().UTC(), Due: due, Reason: reason})
	}

	o, err := k.start(ctx, t, key, Outcome{Due: due}, dueAt(t, due))
	if o.Kind == Refused && err != nil && !service.RefusalOf(err).Transient() {
		k.log.Warn("a scheduled run was refused", "due", due, "error", o.Reason)
		return k.finalize(ctx, key, o)
	}
	if err == nil && !o.Repeat {
		k.log.Info("a scheduled run was started", "due", due, "run", o.Run)
	}
	return err
}

// unfinishedRun returns the ID of a run of the trigger that is at work, or that a server will go on with.
// One that is left to a command does not count, since not even its timeouts would end it.
func (k *keeper) unfinishedRun(ctx context.Context) (string, error) {
	runs, err := k.store.List(ctx, store.Filter{
		Pack: k.service.Pack(), Owner: new(ownerOf(k.trigger).Name),
		States: []store.State{store.Ready, store.Running, store.Parked},
	})
	leftToCommand := map[string]bool{} // by root
	for _, run := range runs {
		leftToCommand[run.Root] = leftToCommand[run.Root] || run.Unqueued
	}
	for _, run := range runs {
		atWork := run.State == store.Running && !run.Orphaned
		if atWork || run.Parent == "" && !leftToCommand[run.Root] {
			return run.Root, nil
		}
	}
	return "", err
}

// finalize makes a refusal the due time's receipt, so that no process tries it again.
func (k *keeper) finalize(ctx context.Context, key string, refusal Outcome) error {
	if err := k.note(ctx, k.trigger, key, refusal); err != nil {
		return err
	}
	_ = k.store.DeleteRecord(ctx, k.scope(k.trigger), "refused/"+key) // at worst it is listed twice
	return nil
}

func dueAt(t *pack.Trigger, due time.Time) firing.Scheduled {
	return firing.Scheduled{Due: due.In(t.Zone).Format(time.RFC3339)}
}
