// Package hooks serves POST /hooks/NAME, where the senders of webhooks start runs.
package hooks

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/trigger"
)

// MaxBodyBytes is below the limit of other routes, since anyone can make the server read this much.
const MaxBodyBytes = 2 << 20

type answer struct {
	Outcome   trigger.Kind `json:"outcome"`
	Run       string       `json:"run,omitempty"`
	Repeat    bool         `json:"repeat,omitempty"`
	Reason    string       `json:"reason,omitempty"`
	Challenge string       `json:"challenge,omitempty"`
}

// Route returns the route of every webhook in a set. A delivery's signature stands in for a token.
func Route(set *trigger.Set, log *slog.Logger) web.Route {
	const summary = "Take a delivery for a trigger. Its signature stands in for a token."
	return web.Route{Pattern: "POST /hooks/{name}", Summary: summary, Public: true, Serve: func(x *web.Exchange) error {
		name := x.PathValue("name")
		if !set.IsWebhook(name) {
			return service.Refuse(service.NotFound, "there is no webhook %.100q", name)
		}
		got, err := receive(x, set, name)
		if refusal := web.Known(err); refusal != nil {
			log.Warn("a delivery was refused", "trigger", name, "status", refusal.Status, "error", refusal.Message)
		}
		if err != nil {
			return err
		}
		status := http.StatusOK
		if got.Kind == trigger.Started {
			status = http.StatusAccepted
			log.Info("a delivery has its run", "trigger", name, "run", got.Run, "repeat", got.Repeat)
		}
		return web.WriteJSON(x.Writer, status, answer{got.Kind, got.Run, got.Repeat, got.Reason, got.Challenge})
	}}
}

func receive(x *web.Exchange, set *trigger.Set, name string) (trigger.Reception, error) {
	if x.ContentLength > MaxBodyBytes {
		return trigger.Reception{}, web.TooLarge(MaxBodyBytes)
	}
	x.Body = http.MaxBytesReader(x.Writer, x.Body, MaxBodyBytes)
	body, err := web.ReadBytes(x.Writer, x.Request)
	if err != nil {
		return trigger.Reception{}, err
	}
	// A sender that tires of waiting, as Slack does after three seconds, must not undo the start.
	return set.Receive(context.WithoutCancel(x.Context()), name, trigger.Delivery{Header: x.Header, Body: body})
}
