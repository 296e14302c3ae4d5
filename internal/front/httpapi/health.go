package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/store"
)

const storeTimeout = 3 * time.Second

var errUnready = web.Errorf(http.StatusServiceUnavailable, "unready", "a model or a required server is down")

type health struct {
	Status  string     `json:"status" jsonschema:"ok or unready"`
	Error   *web.Error `json:"error,omitempty"`
	Version string     `json:"version,omitempty"`
	Role    Role       `json:"role,omitempty"`
}

func (s *Server) healthRoutes() []route {
	return []route{handleRaw(route{
		id: "getHealth", pattern: "GET /health", public: true, out: reflect.TypeFor[health](),
		summary: "Readiness. With a token, or where none is needed, also the state of each server and model.",
	}, s.health)}
}

func (s *Server) health(x *exchange, _ none) error {
	details, problem := s.readiness(x.Context())
	h := health{Status: "ok"}
	if problem != nil {
		h.Status, h.Error, x.status = "unready", problem, problem.Status
	}
	if x.caller.Name == "" {
		return web.WriteJSON(x.w, x.status, h)
	}
	h.Version, h.Role = s.config.Version, s.config.Role
	var fields map[string]json.RawMessage
	for _, part := range []any{details, h} {
		data, err := s.redacted(part)
		if err == nil {
			err = json.Unmarshal(data, &fields)
		}
		if err != nil {
			return err
		}
	}
	return web.WriteJSON(x.w, x.status, fields)
}

func (s *Server) readiness(ctx context.Context) (details any, problem *web.Error) {
	if s.draining.Load() {
		return nil, errDraining
	}
	ready := true
	if s.config.Health != nil {
		details, ready = s.config.Health(ctx)
	}
	if err := s.pingStore(ctx); err != nil {
		s.config.Logger.Error("store unavailable", "error", s.runner.Redactor.String(err.Error()))
		return details, errStoreDown
	}
	if !ready {
		return details, errUnready
	}
	return details, nil
}

// pingStore asks for a run that does not exist.
func (s *Server) pingStore(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, storeTimeout)
	defer stop()
	if _, err := s.runner.Store.Get(ctx, "ping"); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}

// redacted encodes something that has not been through the journal.
func (s *Server) redacted(v any) (json.RawMessage, error) {
	data, err := journal.Marshal(v)
	data, _ = s.runner.Redactor.JSON(data)
	return data, err
}
