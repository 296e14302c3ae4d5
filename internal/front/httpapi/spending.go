package httpapi

import (
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

func (a *API) spendingRoutes() []web.Route {
	return []web.Route{web.Handle(web.Route{
		ID: "getSpending", Pattern: "GET /v1/spending",
		Summary: "What the caller's model calls have used, or for an admin everyone's, by day, user, agent and model.",
	}, a.spending)}
}

func (a *API) spending(x *web.Exchange, q service.SpendingQuery) (*service.Spending, error) {
	return a.Service.Spending(x.Context(), x.User, q)
}
