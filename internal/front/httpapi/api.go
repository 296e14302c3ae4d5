// Package httpapi is troupe's own HTTP API. Each handler translates a request into a call of the service.
package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/service/trigger"
	"github.com/troupe/troupe/internal/text/plainjson"
)

// API holds what the routes need.
type API struct {
	Service  *service.Service
	Triggers *trigger.Set   // nil where there is no pack to have any
	Provider *auth.Provider // by which the console signs in; may be nil
	Version  string
	// Role is the part that the process plays in a fleet, for GET /health to tell.
	Role string
	// Wiring, if set, returns the body of GET /agents.
	Wiring func(context.Context) any
	// Health, if set, returns an object whose fields join the body of GET /health for those who may see them.
	Health func(context.Context) (body any, ready bool)
	Logger *slog.Logger
}

// Routes lists the API, with the routes of other front ends that /openapi.json is to describe too.
// To add a route, write it in a file of its own and name it here.
func (a *API) Routes(others ...web.Route) []web.Route {
	described := a.withOpenAPI(slices.Concat(
		a.HealthRoutes(),
		a.aboutRoutes(),
		a.startRoutes(),
		a.runRoutes(),
		a.messageRoutes(),
		a.threadRoutes(),
		a.eventRoutes(),
		a.approvalRoutes(),
		a.spendingRoutes(),
		a.batchRoutes(),
		a.triggerRoutes(),
		markdownRoutes(),
		others,
	))
	return append(described, a.signInRoutes()...)
}

// redacted encodes something that has not been through a journal.
func (a *API) redacted(v any) (json.RawMessage, error) {
	data, err := plainjson.Marshal(v)
	return a.Service.RedactJSON(data), err
}

const (
	defaultPageSize = 50
	maxPageSize     = 500
)

type paging struct {
	Limit  int    `json:"limit,omitempty" jsonschema:"The size of the page: 50 unless given, and 500 at most."`
	Cursor string `json:"cursor,omitempty" jsonschema:"The next_cursor of the page before."`
}

func (p paging) page() service.Page {
	return service.Page{Size: min(cmp.Or(p.Limit, defaultPageSize), maxPageSize), Cursor: p.Cursor}
}
