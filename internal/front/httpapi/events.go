package httpapi

import (
	"net/http"
	"strconv"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
)

const lastEventID = "Last-Event-ID"

type eventQuery struct {
	After  int64 `json:"after,omitempty" jsonschema:"Start after this seq. Last-Event-ID overrides it."`
	Deltas bool  `json:"deltas,omitempty" jsonschema:"Also send text as it is written, as delta events with no id. Each connection has the reply in progress from its start."`
}

func (s *Server) eventRoutes() []route {
	return []route{handleRaw(route{
		id: "streamEvents", pattern: "GET /v1/runs/{id}/events", header: lastEventID, streams: true,
		summary: "A run's journal as server-sent events, with id = seq and event = type, until the run has ended.",
	}, s.streamEvents)}
}

func (s *Server) streamEvents(x *exchange, q eventQuery) error {
	run, err := s.visibleRun(x, x.PathValue("id"))
	if err != nil {
		return err
	}
	if last := x.Header.Get(lastEventID); last != "" {
		if q.After, err = strconv.ParseInt(last, 10, 64); err != nil || q.After < 0 {
			return web.Invalid("%s must be the id of an event, which is a whole number", lastEventID)
		}
	}
	if x.Method == http.MethodHead {
		return nil
	}
	var feed *web.Feed
	if q.Deltas {
		feed = s.replies.Feed(run.ID)
		defer feed.Close()
	}
	stream := web.NewStream(x.w)
	defer stream.Close()
	event := func(e journal.Event) error { return stream.Send(e.Seq, e.Body.Type(), e) }
	if feed == nil {
		err = s.runner.Follow(x.Context(), run.ID, q.After, event)
	} else {
		err = feed.Play(x.Context(), q.After, event, func(d runner.Delta) error { return stream.Send(0, "delta", d) })
	}
	if err != nil && x.Context().Err() == nil {
		_ = stream.Send(0, "error", web.ErrorBody{Error: s.explain(x.Context(), err)}) // unless it was a write that failed
	}
	return err
}
