package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/store"
)

type approvalQuery struct {
	paging
	Root string `json:"root,omitempty" jsonschema:"Only those in the tree under this top-level run."`
}

type approvalPage struct {
	Approvals  []runner.Wait `json:"approvals"`
	NextCursor string        `json:"next_cursor,omitempty"`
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

func (s *Server) approvalRoutes() []route {
	return []route{
		handle(route{
			id: "listApprovals", pattern: "GET /v1/approvals",
			summary: "A page of open approvals and questions, the latest first.",
		}, s.listApprovals),
		handle(route{id: "getApproval", pattern: "GET /v1/approvals/{id}", summary: "One approval or question, open or not."}, s.getApproval),
		handle(route{
			id: "decide", pattern: "POST /v1/approvals/{id}",
			summary: "Approve, deny or answer. The first decision stands, and a second gets 409.",
		}, s.decide),
	}
}

// waitsFor selects the waits that the caller may see.
func (c caller) waitsFor() *store.User {
	if c.Admin {
		return nil
	}
	return &store.User{Name: c.Name, Roles: c.Roles}
}

func (s *Server) listApprovals(x *exchange, q approvalQuery) (page approvalPage, err error) {
	if err := s.checkWaitCursor(x.Context(), q.Cursor); err != nil {
		return page, err
	}
	waits, err := s.runner.Waits(x.Context(), store.WaitFilter{Root: q.Root, For: x.caller.waitsFor(), Before: q.Cursor, Limit: q.size() + 1})
	page.Approvals, page.NextCursor = cut(waits, q.size(), func(w runner.Wait) string { return w.ID })
	return page, err
}

func (s *Server) getApproval(x *exchange, _ none) (runner.Wait, error) {
	w, err := s.exactWait(x.Context(), x.PathValue("id"))
	if err != nil {
		return w, err
	}
	if _, err = s.visibleRun(x, w.Run); web.Known(err) != nil {
		err = errNoApproval
	}
	return w, err
}

var errNoApproval = web.Errorf(http.StatusNotFound, "not_found", "there is no approval or question with this ID")

// exactWait takes neither a prefix nor "last": with other users about, those could
// come to mean a call that the caller has not seen.
func (s *Server) exactWait(ctx context.Context, id string) (runner.Wait, error) {
	w, err := s.runner.FindWait(ctx, id)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, runner.ErrInvalid) || err == nil && w.ID != id {
		err = errNoApproval
	}
	return w, err
}

func (s *Server) decide(x *exchange, req decisionRequest) (*decided, error) {
	if !x.caller.canDecide {
		return nil, web.Errorf(http.StatusUnauthorized, "unauthorized", "deciding always needs a token: use the one in the console's link, which `troupe serve` printed")
	}
	if req.Decision != journal.Approve && req.Decision != journal.Edit && req.Decision != journal.Deny {
		return nil, web.Invalid(`decision must be "approve", "edit" or "deny"`)
	}
	if (req.Decision == journal.Edit) != (req.Arguments != nil) {
		return nil, web.Invalid(`the decision "edit" needs arguments, and no other takes them`)
	}
	w, err := s.exactWait(x.Context(), x.PathValue("id"))
	if err != nil {
		return nil, err
	}
	decision := runner.Decision{Approve: req.Decision != journal.Deny, Note: req.Note, Content: req.Content, Arguments: req.Arguments}
	if _, err = s.runner.Decide(x.Context(), w.ID, x.caller.User, decision); errors.Is(err, store.ErrNotFound) {
		err = errNoApproval
	}
	return &decided{ID: w.ID, Run: w.Run, Root: w.Root, Decision: req.Decision, By: x.caller.Name}, err
}
