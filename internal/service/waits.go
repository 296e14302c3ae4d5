package service

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

var errNoWait = Refuse(NotFound, "there is no approval or question with this ID")

// WaitQuery selects approvals and questions. The zero value selects all that the user sees and that are open.
type WaitQuery struct {
	Page
	Root     string // only those in the tree under this top-level run
	IDPrefix string
	Among    Among
	// OmitGuests leaves out those that are between an agent and its customer. One that names the role
	// guest stays if its rule could not judge, since it is then up to staff.
	OmitGuests bool
}

// Among says how far a WaitQuery reaches past the waits that can still be answered.
type Among int

// From the fewest waits to the most.
const (
	AmongOpen       Among = iota
	AmongUnanswered       // also those that have timed out, until their run has noticed
	AmongAll
)

// Waits returns a page of approvals and questions, the latest first, and the next page's cursor.
func (s *Service) Waits(ctx context.Context, user User, q WaitQuery) (waits []Wait, next string, err error) {
	defer user.conceal(&err)
	if !user.mayList() {
		return []Wait{}, "", nil
	}
	if err := s.checkWaitCursor(ctx, user, q.Cursor); err != nil {
		return nil, "", err
	}
	filter := store.WaitFilter{
		Root:     q.Root,
		IDPrefix: q.IDPrefix,
		For:      user.waitFilter(),
		Pending:  q.Among != AmongAll,
		Before:   q.Cursor,
		Limit:    q.lookahead(),
		MaxBytes: q.maxBytes(user),
	}
	if q.Among == AmongOpen {
		waits, err = s.runs.Waits(ctx, filter)
	} else {
		waits, err = s.runs.StoredWaits(ctx, filter)
	}
	waits, next = cutToBytes(waits, q.Page, filter.MaxBytes, func(w Wait) string { return w.ID })
	if user.Guest {
		waits = slices.DeleteFunc(waits, func(w Wait) bool { return !meantForGuest(&w.WaitOpened) })
	}
	if q.OmitGuests {
		waits = slices.DeleteFunc(waits, func(w Wait) bool { return w.Role == RoleGuest && meantForGuest(&w.WaitOpened) })
	}
	for i, w := range waits {
		waits[i] = user.viewWait(w)
	}
	return waits, next, err
}

func (s *Service) checkWaitCursor(ctx context.Context, user User, cursor string) error {
	if cursor == "" {
		return nil
	}
	_, err := s.Wait(ctx, user, cursor)
	return badCursor(err)
}

// Wait returns an approval or a question, open or not. It takes only a whole ID: with other users
// about, a prefix could come to mean a call that this one has not seen.
func (s *Service) Wait(ctx context.Context, user User, id string) (_ Wait, err error) {
	defer user.conceal(&err)
	w, err := s.wholeWait(ctx, user, id)
	if err != nil {
		return Wait{}, err
	}
	return user.viewWait(w), nil
}

// wholeWait returns a wait that the user may see, with what a guest is not to be shown of it.
func (s *Service) wholeWait(ctx context.Context, user User, id string) (Wait, error) {
	w, err := s.runs.Wait(ctx, id)
	if err == nil && !user.owns(w.Owner) {
		_, err = s.reachable(ctx, user, w.Run)
	}
	if errors.Is(err, store.ErrNotFound) {
		return Wait{}, errNoWait
	}
	if err != nil {
		return Wait{}, err
	}
	return w, nil
}

// AnswerTo returns the answer that a wait has had, or nil if it has had none.
func (s *Service) AnswerTo(ctx context.Context, user User, id string) (*journal.WaitClosed, error) {
	if err := user.CheckStaff(); err != nil {
		return nil, err
	}
	if _, err := s.Wait(ctx, user, id); err != nil {
		return nil, err
	}
	found, err := s.config.Store.Waits(ctx, store.WaitFilter{IDPrefix: id, Limit: 1})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return s.runs.AnswerTo(ctx, found[0])
}

// Decide records a user's answer, and queues the run. The first answer stands.
func (s *Service) Decide(ctx context.Context, user User, id string, d Decision) (_ Wait, err error) {
	defer user.conceal(&err)
	w, err := s.wholeWait(ctx, user, id)
	if err != nil {
		return Wait{}, err
	}
	if err := user.CheckDecides(w); err != nil {
		return Wait{}, err
	}
	if user.Guest && d.Arguments != nil {
		return Wait{}, Refuse(Forbidden, "a guest approves or denies a call as it is, and cannot edit it")
	}
	if err := s.runner.JudgeEdit(ctx, w, d); err != nil {
		return Wait{}, asWorded(err)
	}
	if err := s.runner.Decide(ctx, w, user.Name, d); err != nil {
		return Wait{}, asWorded(err)
	}
	s.calledFor(w.Root, w.Owner)
	return user.viewWait(w), nil
}

// OwedRequest returns the request that a run has for its caller's model. w is one of the run's Waiting.
func (s *Service) OwedRequest(ctx context.Context, user User, w Wait) (*model.Request, error) {
	if err := user.checkSupplies(w); err != nil {
		return nil, err
	}
	return s.runner.OwedRequest(ctx, w)
}

// Supply answers an OwedRequest with the reply of the caller's model, or with why there is none.
func (s *Service) Supply(ctx context.Context, user User, w Wait, reply *model.Reply, failure error) error {
	if err := user.checkSupplies(w); err != nil {
		return err
	}
	if err := s.runner.Supply(ctx, w, reply, failure); err != nil {
		return err
	}
	s.calledFor(w.Root, w.Owner)
	return nil
}
