package httpapi

import (
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service/trigger"
)

type triggerList struct {
	Triggers []trigger.Status `json:"triggers"`
}

type fireRequest struct {
	Body *string `json:"body,omitempty" jsonschema:"For a webhook: the text of a delivery's body."`
}

func (a *API) triggerRoutes() []web.Route {
	if a.Triggers == nil {
		return nil
	}
	return []web.Route{
		web.Handle(web.Route{
			ID: "listTriggers", Pattern: "GET /v1/triggers",
			Summary: "Each trigger, with its next five times and its last five outcomes. It is for admins.",
		}, a.listTriggers),
		web.Handle(web.Route{
			ID: "runTrigger", Pattern: "POST /v1/triggers/{name}/run", Header: idempotencyKey,
			Summary: "Fires a trigger now, and answers with the outcome, which names the run. It is for admins.",
		}, a.runTrigger),
	}
}

func (a *API) listTriggers(x *web.Exchange, _ web.None) (triggerList, error) {
	triggers, err := a.Triggers.List(x.Context(), x.User)
	return triggerList{triggers}, err
}

func (a *API) runTrigger(x *web.Exchange, req fireRequest) (trigger.Outcome, error) {
	order := trigger.Order{Trigger: x.PathValue("name"), IdempotencyKey: x.Header.Get(idempotencyKey)}
	if req.Body != nil {
		order.Body = []byte(*req.Body)
	}
	return a.Triggers.Fire(x.Context(), x.User, order)
}
