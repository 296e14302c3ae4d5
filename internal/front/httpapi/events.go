package httpapi

import (
	"net/http"
	"strconv"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

const lastEventID = "Last-Event-ID"

type eventQuery struct {
	After  int64 `json:"after,omitempty" jsonschema:"Start after this seq. Last-Event-ID overrides it."`
	Deltas bool  `json:"deltas,omitempty" jsonschema:"Also send text as it is written, as delta events with no id. Each connection has the reply in progress from its start."`
}

func (a *API) eventRoutes() []web.Route {
	return []web.Route{web.HandleRaw(web.Route{
		ID: "streamEvents", Pattern: "GET /v1/runs/{id}/events", Guests: true, Header: lastEventID, Streams: true,
		Summary: "A run's journal as server-sent events, with id = seq and event = type, until the run has ended.",
	}, a.streamEvents)}
}

func (a *API) streamEvents(x *web.Exchange, q eventQuery) error {
	run, err := a.Service.Result(x.Context(), x.User, x.PathValue("id"))
	if err != nil {
		return err
	}
	if last := x.Header.Get(lastEventID); last != "" {
		q.After, err = strconv.ParseInt(last, 10, 64)
		if err != nil || q.After < 0 {
			return web.Invalid("%s must be the id of an event, which is a whole number", lastEventID)
		}
	}
	if x.Method == http.MethodHead {
		return nil
	}
	var feed *service.Feed
	if q.Deltas {
		feed = a.Service.Feed(run.ID)
		defer feed.Close()
	}
	stream := web.NewStream(x.Writer)
	defer stream.Close()
	event := func(e journal.Event) error { return stream.Send(e.Seq, e.Body.Type(), e) }
	if feed == nil {
		err = a.Service.Follow(x.Context(), x.User, run.ID, q.After, event)
	} else {
		delta := func(d service.Delta) error { return stream.Send(0, "delta", d) }
		err = feed.Play(x.Context(), x.User, q.After, event, delta)
	}
	if err != nil && x.Context().Err() == nil {
		failure := web.ErrorBody{Error: web.Explain(x.Context(), a.Service, err)}
		_ = stream.Send(0, "error", failure) // unless it was a write that failed
	}
	return err
}
