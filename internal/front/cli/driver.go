package cli

import (
	"context"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
)

// driver drives a run in this process, and puts its questions to the person at the terminal.
type driver struct {
	*foreground
	service *service.Service
	traced  bool
	asker   *asker // nil if nobody is there
	drained <-chan struct{}
	// listen, if set, has the keyboard while the run works and nothing is being asked.
	listen func() (stop func())
}

func (d *driver) drive(ctx context.Context, begin beginFunc) (*service.Result, error) {
	if d.traced {
		defer observe(d.service, d.trace.Observer())()
	}
	for {
		result, err := d.untilSettled(ctx, begin)
		if err != nil || result.Status != journal.Waiting || d.asker == nil {
			return result, err
		}
		begin = func(ctx context.Context) (*service.Result, error) { return d.service.Drive(ctx, operator(), result.ID) }
		decided, err := d.ask(ctx, result.Waiting[0])
		switch {
		case ctx.Err() != nil:
			return d.service.Cancel(context.WithoutCancel(ctx), operator(), result.ID)
		case !decided || err != nil:
			return result, err
		}
	}
}

// untilSettled calls begin and returns its result. Meanwhile it asks the questions that hold a
// call open, since begin does not return while one of those is unanswered.
func (d *driver) untilSettled(ctx context.Context, begin beginFunc) (result *service.Result, err error) {
	held := make(chan string)
	running, done := context.WithCancel(context.WithoutCancel(ctx))
	defer observe(d.service, service.Observer{Event: func(e journal.Event) {
		if w, ok := e.Body.(*journal.WaitOpened); ok && w.Held {
			go func() {
				select {
				case held <- w.ID:
				case <-running.Done():
				}
			}()
		}
	}})()
	go func() {
		defer done()
		result, err = begin(ctx)
	}()
	defer d.trace.Stop()
	for {
		if d.traced {
			d.trace.Start()
		}
		stopListening := func() {}
		if d.listen != nil {
			stopListening = d.listen()
		}
		select {
		case <-running.Done():
			stopListening()
			return result, err
		case id := <-held:
			stopListening()
			d.trace.Stop()
			d.hold(running, id)
		}
	}
}

func (d *driver) hold(ctx context.Context, id string) {
	w, err := d.service.Wait(ctx, operator(), id)
	open, _, openErr := d.service.Waits(ctx, operator(), service.WaitQuery{IDPrefix: id})
	decided := openErr == nil && len(open) == 0 // as by a fork's flags
	if err == nil && !decided && d.asker != nil {
		decided, err = d.ask(ctx, w)
	}
	if err != nil && ctx.Err() == nil {
		d.warn(err.Error())
	}
	if !decided && ctx.Err() == nil {
		d.say("This server's protocol cannot park a question, so the call stays open and troupe keeps running. From another terminal:")
		d.adviseOn(w, "")
	}
}

func (d *driver) ask(ctx context.Context, w service.Wait) (decided bool, err error) {
	ctx, cancel := d.untilDrained(ctx)
	defer cancel()
	return d.asker.decide(ctx, d.service, w)
}

// untilDrained returns a context that also ends once SIGTERM has handed the runs back.
func (d *driver) untilDrained(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-d.drained:
			cancel(exitHandedBack)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
