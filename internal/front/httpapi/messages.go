package httpapi

import (
	"encoding/json"
	"net/http"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

type messageRequest struct {
	Input     json.RawMessage `json:"input,omitempty" jsonschema:"A string, or JSON. It may be left out with withdraw."`
	Withdraw  bool            `json:"withdraw,omitempty" jsonschema:"Takes back the calls that have not begun, with their approvals."`
	Untrusted bool            `json:"untrusted,omitempty" jsonschema:"Marks the run as having read text that may be anyone's."`

	Attachments []attachment `json:"attachments,omitempty"`
}

type sentMessage struct {
	Message string          `json:"message" jsonschema:"The id of the message.received event that the run will record."`
	Run     *service.Result `json:"run"`
}

func (a *API) messageRoutes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "sendMessage", Pattern: "POST /v1/runs/{id}/messages", Guests: true,
			Header: idempotencyKey, Status: http.StatusAccepted,
			Summary: "Give a run a message for its next turn, and answer once it is stored. A run that has ended answers 409.",
		}, a.sendMessage),
	}
}

func (a *API) sendMessage(x *web.Exchange, req messageRequest) (*sentMessage, error) {
	parts, err := partsOf(req.Input, req.Attachments)
	if err != nil {
		return nil, err
	}
	if len(parts) == 0 && !req.Withdraw {
		return nil, web.Invalid("input is missing: give the run a string, or JSON")
	}
	m := service.Steering{
		Parts: parts, Withdraw: req.Withdraw, Untrusted: req.Untrusted, IdempotencyKey: x.Header.Get(idempotencyKey),
	}
	sent, err := a.Service.Send(x.Context(), x.User, x.PathValue("id"), m)
	if err != nil {
		return nil, err
	}
	if sent.Repeat {
		x.Writer.Header().Set("Idempotent-Replayed", "true")
	}
	run, err := a.Service.Result(x.Context(), x.User, x.PathValue("id"))
	return &sentMessage{sent.ID, run}, err
}
