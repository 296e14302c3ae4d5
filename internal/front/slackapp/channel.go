package slackapp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slack-go/slack"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/notify"
	"github.com/troupe/troupe/store"
)

const (
	pollEvery    = time.Second
	longestPause = time.Minute // after failures, unless Slack asks for more
	// restFactor keeps comparing to a small share of the time, however many approvals are open.
	restFactor = 20
	batchSize  = 16 // of posts, and of updates, in one pass
)

// posted is where a message is. It is stored under its wait's ID, until the message shows the outcome.
type posted struct {
	Channel string `json:"channel"`
	TS      string `json:"ts"`
}

// difference is what the channel lacks, the oldest first.
type difference struct {
	unposted []service.Wait
	closed   []store.Record
}

func (a *App) scope() string { return "slack-messages/" + a.service.Pack() }

func (a *App) keepChannel(ctx context.Context) {
	lease := notify.NewLease(a.records, "slack-senders", a.service.Pack())
	var backoff time.Duration
	for {
		began := time.Now()
		d, err := a.compare(ctx)
		pause := min(max(pollEvery, restFactor*time.Since(began)), longestPause)
		if err == nil && len(d.unposted)+len(d.closed) > 0 {
			err = a.mend(ctx, lease)
		}
		if err == nil || errors.Is(err, notify.ErrLeased) || ctx.Err() != nil {
			backoff = 0
		} else {
			if backoff == 0 { // so that an outage costs one warning
				a.warn("approvals cannot be shown in Slack for now, and are tried again", err)
			}
			backoff = min(2*backoff+pollEvery, longestPause)
		}
		if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
			pause = max(pause, min(limited.RetryAfter, time.Hour))
		}
		if ctxtime.Sleep(ctx, max(pause, backoff)) != nil {
			return
		}
	}
}

func (a *App) compare(ctx context.Context) (d difference, err error) {
	messages, err := a.records.FindRecords(ctx, store.RecordQuery{Scope: a.scope(), Oldest: true})
	if err != nil {
		return d, err
	}
	isPosted := map[string]bool{}
	for _, record := range messages {
		isPosted[record.Key] = true
	}
	isOpen := map[string]bool{}
	query := service.WaitQuery{Page: service.Page{Size: 100}, OmitGuests: true}
	for more := true; more; more = query.Cursor != "" {
		var page []service.Wait
		page, query.Cursor, err = a.service.Waits(ctx, reader, query)
		if err != nil {
			return d, err
		}
		for _, w := range page {
			isOpen[w.ID] = true
			if w.Kind == journal.Approval && !isPosted[w.ID] {
				d.unposted = append(d.unposted, w)
			}
		}
		d.unposted = d.unposted[max(0, len(d.unposted)-batchSize):] // pages come the latest first
	}
	slices.Reverse(d.unposted)
	d.closed = slices.DeleteFunc(messages, func(record store.Record) bool { return isOpen[record.Key] })
	d.closed = d.closed[:min(len(d.closed), batchSize)]
	return d, nil
}

// mend compares again under the lease, since another process may just have done the work.
// Posts and updates do not wait for each other's failures.
func (a *App) mend(ctx context.Context, lease *notify.Lease) error {
	if err := lease.Hold(ctx); err != nil {
		return err
	}
	defer lease.Release(ctx)
	d, err := a.compare(ctx)
	if err != nil {
		return err
	}
	return errors.Join(each(ctx, lease, d.unposted, a.post), each(ctx, lease, d.closed, a.close))
}

// each lets a step that has begun finish, so that a shutdown leaves no message without its record.
func each[T any](ctx context.Context, lease *notify.Lease, items []T, step func(context.Context, T) error) error {
	for _, item := range items {
		if err := errors.Join(ctx.Err(), lease.Hold(ctx)); err != nil {
			return err
		}
		whole, stop := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		err := step(whole, item)
		stop()
		if err != nil {
			return err
		}
	}
	return nil
}

// post sends an approval at least once. After a crash midway there are two messages, and the buttons of both work.
func (a *App) post(ctx context.Context, w service.Wait) error {
	channel, ts, err := a.api.PostMessageContext(ctx, a.config.Slack.Channel, a.asking(w))
	if refusedAs(err, badMessage...) { // which must not hold up the others
		channel, ts, err = a.api.PostMessageContext(ctx, a.config.Slack.Channel, bare(w.ID, cannotShow))
	}
	if refusedAs(err, "channel_not_found", "not_in_channel") {
		return fmt.Errorf("%w: check notify.slack.channel, and /invite the app to it", err)
	}
	if err != nil {
		return err
	}
	value, _ := json.Marshal(posted{channel, ts}) // two strings always encode
	_, err = a.records.PutRecord(ctx, store.Record{Scope: a.scope(), Key: w.ID, Value: value})
	return err
}

// close has a message show its outcome, and then forgets it.
func (a *App) close(ctx context.Context, record store.Record) error {
	var at posted
	if json.Unmarshal(record.Value, &at) == nil {
		err := a.showOutcome(ctx, record.Key, at)
		if err != nil && !refusedAs(err, goneMessage...) {
			return err
		}
	}
	return a.records.DeleteRecord(ctx, record.Scope, record.Key)
}

// showOutcome replaces the buttons of an approval that is no longer open.
func (a *App) showOutcome(ctx context.Context, id string, at posted) error {
	w, err := a.service.Wait(ctx, reader, id)
	var answer *journal.WaitClosed
	if err == nil {
		answer, err = a.service.Outcome(ctx, reader, id)
	}
	message := settled(w, outcomeOf(w, answer))
	if service.CodeOf(err) == service.NotFound {
		message = bare(id, "It is no longer open, and its run has been deleted.")
	} else if err != nil {
		return err
	}
	_, _, _, err = a.api.UpdateMessageContext(ctx, at.Channel, at.TS, message)
	if refusedAs(err, badMessage...) {
		_, _, _, err = a.api.UpdateMessageContext(ctx, at.Channel, at.TS, bare(id, "It is no longer open."))
	}
	return err
}

// The errors of Slack's API that trying again does not mend.
var (
	badMessage  = []string{"invalid_blocks", "invalid_blocks_format", "msg_too_long", "msg_blocks_too_long"}
	goneMessage = []string{
		"message_not_found", "channel_not_found", "is_archived", "is_inactive", "cant_update_message", "edit_window_closed",
	}
)

func refusedAs(err error, codes ...string) bool {
	refusal, ok := errors.AsType[slack.SlackErrorResponse](err)
	return ok && slices.Contains(codes, refusal.Err)
}
