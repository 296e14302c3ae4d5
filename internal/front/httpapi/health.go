package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

var errUnready = web.Errorf(http.StatusServiceUnavailable, "unready", "a model or a required server is down")

type health struct {
	Status  string     `json:"status" jsonschema:"ok or unready"`
	Error   *web.Error `json:"error,omitempty"`
	Version string     `json:"version,omitempty"`
	Role    string     `json:"role,omitempty"`
}

// HealthRoutes lists the part of the API that every serving process has.
func (a *API) HealthRoutes() []web.Route {
	return []web.Route{web.HandleRaw(web.Route{
		ID: "getHealth", Pattern: "GET /health", Public: true, Out: reflect.TypeFor[health](),
		Summary: "Readiness. With a token, or where none is needed, also the state of each server and model.",
	}, a.health)}
}

func (a *API) health(x *web.Exchange, _ web.None) error {
	details, problem := a.readiness(x.Context())
	h := health{Status: "ok"}
	if problem != nil {
		h = health{Status: "unready", Error: problem}
		x.Status = problem.Status
	}
	if !x.User.SeesWiring() {
		return web.WriteJSON(x.Writer, x.Status, h)
	}
	h.Version, h.Role = a.Version, a.Role
	var fields map[string]json.RawMessage
	for _, part := range []any{details, h} {
		data, err := a.redacted(part)
		if err == nil {
			err = json.Unmarshal(data, &fields)
		}
		if err != nil {
			return err
		}
	}
	return web.WriteJSON(x.Writer, x.Status, fields)
}

func (a *API) readiness(ctx context.Context) (details any, problem *web.Error) {
	if a.Service.Draining() {
		return nil, web.Known(service.ErrDraining)
	}
	ready := true
	if a.Health != nil {
		details, ready = a.Health(ctx)
	}
	if err := a.Service.Ping(ctx); err != nil {
		a.Logger.Error("store unavailable", "error", a.Service.Redact(err.Error()))
		return details, web.ErrStoreDown
	}
	if !ready {
		return details, errUnready
	}
	return details, nil
}
