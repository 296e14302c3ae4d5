package slackapp

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/service"
)

// maxClicksAtOnce bounds the clicks that are being decided.
const maxClicksAtOnce = 16

// takeClicks holds a connection of its own. Slack sends each click down any one of an app's connections.
func (a *App) takeClicks(ctx context.Context) {
	socket := socketmode.New(a.api)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		for {
			// It connects again by itself, and gives up only if the token is refused.
			err := socket.RunContext(ctx)
			if ctx.Err() == nil {
				a.warn("Slack's buttons do not work: check notify.slack.app_token, and that Socket Mode is on", err)
			}
			if ctxtime.Sleep(ctx, longestPause) != nil {
				return
			}
		}
	})

	places := make(chan struct{}, maxClicksAtOnce)
	for {
		var event socketmode.Event
		select {
		case event = <-socket.Events:
		case <-ctx.Done():
			return
		}
		if event.Request != nil && event.Request.EnvelopeID != "" {
			// Slack allows three seconds. A click that is lost after this leaves its buttons, to be clicked again.
			_ = socket.AckCtx(ctx, event.Request.EnvelopeID, nil)
		}
		switch data := event.Data.(type) {
		case *socketmode.ConnectedEvent:
			a.log.Info("connected to Slack")
		case *slack.ConnectionErrorEvent:
			a.warn("Slack cannot be reached for now, so its buttons do not work", data.ErrorObj)
		case slack.InteractionCallback:
			places <- struct{}{}
			running.Go(func() {
				defer func() { <-places }()
				a.click(ctx, &data)
			})
		}
	}
}

// click decides an approval, or tells the one who clicked why not.
func (a *App) click(ctx context.Context, click *slack.InteractionCallback) {
	actions := click.ActionCallback.BlockActions
	if click.Type != slack.InteractionTypeBlockActions || len(actions) != 1 || actions[0].ActionID == consoleAction {
		return
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer stop()
	id := actions[0].Value
	at := posted{Channel: click.Container.ChannelID, TS: click.Container.MessageTs}

	err := a.decide(ctx, click.User.ID, id, actions[0].ActionID)
	a.log.Info("a click in Slack", "slack", click.User.ID, "user", a.users[click.User.ID].Name, "approval", id,
		"action", actions[0].ActionID, "refused", service.CodeOf(err))
	var failures []error
	if err == nil || service.CodeOf(err) == service.AlreadyDecided {
		failures = append(failures, a.showOutcome(ctx, id, at))
	}
	if err != nil {
		why := "Nothing was decided: " + a.service.Redact(err.Error())
		if service.RefusalOf(err) == nil {
			failures = append(failures, err)
			why = "The server has failed. Click again in a moment."
		}
		refusal := compose("Your click did not count", section(why))
		_, err = a.api.PostEphemeralContext(ctx, at.Channel, click.User.ID, refusal)
		failures = append(failures, err)
	}
	if err := errors.Join(failures...); err != nil {
		a.warn("a click in Slack met a failure", err)
	}
}

// decide takes only an action that the approval's message offers. Who may take it is for the service to say.
func (a *App) decide(ctx context.Context, slackID, id, action string) error {
	user, known := a.users[slackID]
	if !known {
		return service.Refuse(service.Forbidden,
			"no user in the pack has your Slack ID: ask for slack: %s to be added", slackID)
	}
	w, err := a.service.Wait(ctx, reader, id)
	if err != nil {
		return err
	}
	// Decide checks this too, but would tell someone who is looking at the approval that there is none.
	if user.CheckDecides(w) != nil {
		return service.Refuse(service.Forbidden, "this is up to %s", service.Decider(w))
	}
	offered := choicesOf(w)
	i := slices.IndexFunc(offered, func(c choice) bool { return c.action == action })
	if i < 0 {
		return service.Refuse(service.Invalid, "%s", cannotShow)
	}
	_, err = a.service.Decide(ctx, user, id, offered[i].decision)
	return err
}
