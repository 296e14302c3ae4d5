package httpapi

import (
	"encoding/json"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

type approvalQuery struct {
	paging
	Root string `json:"root,omitempty" jsonschema:"Only those in the tree under this top-level run."`
	All  bool   `json:"all,omitempty" jsonschema:"Also those that are no longer open."`
}

type approvalPage struct {
	Approvals  []service.Wait `json:"approvals"`
	Decidable  []string       `json:"decidable" jsonschema:"The IDs of those that are the caller's to decide."`
	NextCursor string         `json:"next_cursor,omitempty"`
}

type outcome struct {
	Closed *journal.WaitClosed `json:"closed,omitempty" jsonschema:"Left out while it is open."`
}

type decisionRequest struct {
	Decision  journal.Decision `json:"decision" jsonschema:"approve, edit or deny"`
	Note      string           `json:"note,omitempty" jsonschema:"Kept in the journal. The model is told it."`
	Content   json.RawMessage  `json:"content,omitempty" jsonschema:"The answer to a question: JSON that meets its schema, or one of its options."`
	Arguments json.RawMessage  `json:"arguments,omitempty" jsonschema:"With edit: the object that replaces all the call's arguments."`
}

type decided struct {
	ID       string           `json:"id"`
	Run      string           `json:"run"`
	Root     string           `json:"root"`
	Decision journal.Decision `json:"decision"`
	By       string           `json:"by"`
}

func (a *API) approvalRoutes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "listApprovals", Pattern: "GET /v1/approvals", Guests: true,
			Summary: "A page of open approvals and questions, the latest first.",
		}, a.listApprovals),
		web.Handle(web.Route{
			ID: "getApproval", Pattern: "GET /v1/approvals/{id}", Guests: true,
			Summary: "One approval or question, open or not.",
		}, a.getApproval),
		web.Handle(web.Route{
			ID: "getApprovalReview", Pattern: "GET /v1/approvals/{id}/review",
			Summary: "The request and messages behind an approval, with the schema of its call or the file that it is about.",
		}, a.review),
		web.Handle(web.Route{
			ID: "getApprovalOutcome", Pattern: "GET /v1/approvals/{id}/outcome",
			Summary: "What was decided, by whom and when.",
		}, a.outcome),
		web.Handle(web.Route{
			ID: "decide", Pattern: "POST /v1/approvals/{id}", Guests: true,
			Summary: "Approve, deny or answer. The first decision stands, and a second gets 409.",
		}, a.decide),
	}
}

func (a *API) listApprovals(x *web.Exchange, q approvalQuery) (approvalPage, error) {
	query := service.WaitQuery{Page: q.page(), Root: q.Root}
	if q.All {
		query.Among = service.AmongAll
	}
	waits, next, err := a.Service.Waits(x.Context(), x.User, query)
	return approvalPage{waits, x.User.Decidable(waits), next}, err
}

func (a *API) getApproval(x *web.Exchange, _ web.None) (service.Wait, error) {
	return a.Service.Wait(x.Context(), x.User, x.PathValue("id"))
}

func (a *API) review(x *web.Exchange, _ web.None) (service.Review, error) {
	return a.Service.Review(x.Context(), x.User, x.PathValue("id"))
}

func (a *API) outcome(x *web.Exchange, _ web.None) (outcome, error) {
	closed, err := a.Service.Outcome(x.Context(), x.User, x.PathValue("id"))
	return outcome{closed}, err
}

func (a *API) decide(x *web.Exchange, req decisionRequest) (*decided, error) {
	if req.Decision != journal.Approve && req.Decision != journal.Edit && req.Decision != journal.Deny {
		return nil, web.Invalid(`decision must be "approve", "edit" or "deny"`)
	}
	if (req.Decision == journal.Edit) != (req.Arguments != nil) {
		return nil, web.Invalid(`the decision "edit" needs arguments, and no other takes them`)
	}
	decision := service.Decision{
		Approve:   req.Decision != journal.Deny,
		Note:      req.Note,
		Content:   req.Content,
		Arguments: req.Arguments,
	}
	w, err := a.Service.Decide(x.Context(), x.User, x.PathValue("id"), decision)
	return &decided{ID: w.ID, Run: w.Run, Root: w.Root, Decision: req.Decision, By: x.User.Name}, err
}
