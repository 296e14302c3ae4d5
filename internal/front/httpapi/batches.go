package httpapi

import (
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

type batchPage struct {
	Batches    []service.Batch `json:"batches"`
	NextCursor string          `json:"next_cursor,omitempty"`
}

func (a *API) batchRoutes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "listBatches", Pattern: "GET /v1/batches",
			Summary: "A page of batches and evaluations with their progress, the latest first. Only admins see any.",
		}, a.listBatches),
		web.Handle(web.Route{
			ID: "getBatch", Pattern: "GET /v1/batches/{id}",
			Summary: "A batch or an evaluation, with its failed rows.",
		}, a.getBatch),
	}
}

func (a *API) listBatches(x *web.Exchange, q paging) (batchPage, error) {
	batches, next, err := a.Service.Batches(x.Context(), x.User, q.page())
	return batchPage{batches, next}, err
}

func (a *API) getBatch(x *web.Exchange, _ web.None) (service.Batch, error) {
	return a.Service.Batch(x.Context(), x.User, x.PathValue("id"))
}
