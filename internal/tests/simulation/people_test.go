package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

const giveUpAfter = 30 * time.Minute

var (
	owner   = service.User{Name: "owner"}
	manager = service.User{Name: "boss", Roles: []string{"manager"}}
)

// live tells the story: an owner sends messages on a thread, and sees each run to its end.
func (w *world) live() {
	defer w.shutDown()
	d := w.dice("story")
	w.yes = d.oneIn(5)
	for i := range pick(d, 1, 1, 2) {
		id := fmt.Sprint("run", i)
		w.start(runner.Input{
			ID: id, Agent: team[0], Parts: []model.Part{model.Text(id)}, Owner: owner.Name, Thread: "thread",
			AutoApprove: w.yes, HasCaller: !d.oneIn(4),
		})
		if w.chatty {
			w.others.Go(func() { w.write(id) })
		}
		if d.oneIn(5) {
			delay := d.upTo(6 * time.Second)
			w.others.Go(func() { w.cancel(id, delay) })
		}
		if !w.attend(id) {
			return
		}
	}
}

// start asks again until the run is stored, as a client with an idempotency key does.
func (w *world) start(in runner.Input) {
	for attempt := 0; attempt < 100 && !w.exists(in.ID); attempt++ {
		p := w.process(attempt % 2)
		w.others.Go(func() {
			var err error
			if w.dice("start", in.ID).oneIn(2) {
				_, err = p.Start(p.life, in)
			} else {
				_, err = p.Run(context.WithoutCancel(p.life), in)
			}
			if !errors.Is(err, store.ErrExists) {
				p.excuse(err)
			}
		})
		time.Sleep(time.Second / 4)
	}
}

func (w *world) exists(id string) bool {
	_, err := w.store.Get(w.ctx, id)
	return err == nil
}

// attend answers and resumes a run, and reports whether it ended.
func (w *world) attend(id string) bool {
	changed := make(chan struct{}, 1)
	defer w.store.Watch(id, func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})()
	giveUp := time.After(giveUpAfter)
	for {
		result := must(w.desk.Runs.Result(w.ctx, id))
		for _, wait := range result.Waiting {
			if w.count(wait.ID) == 1 {
				w.others.Go(func() { w.answer(wait) })
			}
		}
		switch {
		case result.Status == journal.RetryRequired && w.served() && result.Error.Code != "crash_loop":
			w.meet("outage of " + result.Error.Code)
			if result.RetryAt.IsZero() {
				w.violate("%s needs an operator after an outage: %+v", id, result.Error)
				return false
			}
			time.Sleep(time.Second)
		case result.Status == journal.RetryRequired, result.Status == journal.LimitReached && w.count("resume "+id) == 1:
			w.raceToResume(id) // with the same limits, which must hold
		case result.Ended:
			time.Sleep(20 * time.Second) // for those that are still racing, frozen or winding down
			if w.quiet(id) {
				return true
			}
		case result.Status == journal.Interrupted:
			w.raceToResume(id)
		default:
			select {
			case <-changed:
			case <-time.After(time.Minute):
			}
		}
		select {
		case <-giveUp:
			return false
		case <-time.After(time.Second / 4):
		}
	}
}

func (w *world) quiet(root string) bool {
	return len(must(w.store.List(w.ctx, store.Filter{Root: root, States: []store.State{store.Ready, store.Running}}))) == 0
}

func (w *world) raceToResume(id string) {
	w.meet("racing resumers")
	for slot := range w.processes {
		p := w.process(slot)
		w.others.Go(func() {
			_, err := p.Resume(p.life, id, runner.Resumption{})
			if err == nil {
				_, err = p.Drive(context.WithoutCancel(p.life), id)
			}
			if !errors.Is(err, runner.ErrInvalid) {
				p.excuse(err)
			}
		})
	}
	time.Sleep(time.Second)
}

func (w *world) cancel(id string, delay time.Duration) {
	if ctxtime.Sleep(w.ctx, delay) != nil {
		return
	}
	w.meet("cancel")
	p := w.process(0)
	result, err := p.Cancel(p.life, id)
	if p.excuse(err); err == nil && !p.dead.Load() && result.Status == journal.Cancelled {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.cancelled[id] = time.Now()
	}
}

func (w *world) answer(wait runner.Wait) {
	d := w.dice("answer", wait.ID)
	delay := d.upTo(2 * time.Second)
	if !wait.Deadline.IsZero() && d.oneIn(3) {
		delay = time.Until(wait.Deadline) + pick(d, -time.Microsecond, 0, time.Second)
	}
	if ctxtime.Sleep(w.ctx, delay) != nil {
		return
	}
	if wait.Kind == journal.Completion {
		w.supply(wait, d)
		return
	}

	front := service.New(service.Config{Runner: w.desk, Store: w.store})
	user := owner
	if wait.Role != "" {
		if _, err := front.Decide(w.ctx, owner, wait.ID, runner.Decision{Approve: true}); service.CodeOf(err) != service.Forbidden {
			w.violate("%s was decided without its role: %v", wait.ID, err)
		}
		user = manager
	}
	approve := !d.oneIn(4)
	_, err := front.Decide(w.ctx, user, wait.ID, runner.Decision{Approve: approve})
	switch late := !wait.Deadline.IsZero() && !time.Now().Before(wait.Deadline); {
	case late && err == nil:
		w.violate("%s was decided after its deadline", wait.ID)
	case late:
		w.meet("late decision")
	case err == nil && approve && wait.Reason != "":
		w.grant(wait, user)
	}
	if d.oneIn(3) {
		w.meet("second decision")
		if _, err := front.Decide(w.ctx, user, wait.ID, runner.Decision{Approve: !approve}); !errors.Is(err, store.ErrAnswered) {
			w.violate("%s was decided twice: %v", wait.ID, err)
		}
	}
}

// supply plays the MCP caller.
func (w *world) supply(wait runner.Wait, d dice) {
	req, err := w.desk.OwedRequest(w.ctx, wait)
	switch {
	case err == nil && d.oneIn(8):
		err = w.desk.Supply(w.ctx, wait, nil, errors.New("the user declined"))
	case err == nil:
		err = w.desk.Supply(w.ctx, wait, w.reply(req), nil)
	}
	if err != nil && !errors.Is(err, store.ErrAnswered) {
		w.violate("supplying %s: %v", wait.ID, err)
	}
}
