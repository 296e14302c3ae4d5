package httpapi

import (
	"time"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

const (
	day                 = 24 * time.Hour
	defaultSpendingDays = 30
)

type spendingQuery struct {
	Since string `json:"since,omitempty" jsonschema:"An RFC 3339 time, whose offset also says where days begin. By default, the last 30 days in UTC."`
}

func (a *API) spendingRoutes() []web.Route {
	return []web.Route{web.Handle(web.Route{
		ID: "getSpending", Pattern: "GET /v1/spending",
		Summary: "What the caller's runs have used, or for an admin all runs, by the day they began and their agent.",
	}, a.spending)}
}

func (a *API) spending(x *web.Exchange, q spendingQuery) (report service.Spending, err error) {
	since := time.Now().UTC().Truncate(day).Add((1 - defaultSpendingDays) * day)
	if q.Since != "" {
		if since, err = time.Parse(time.RFC3339, q.Since); err != nil {
			return report, web.Invalid("since must be a time such as 2026-01-31T00:00:00Z, with any + written as %%2B")
		}
	}
	return a.Service.Spending(x.Context(), x.User, since)
}
