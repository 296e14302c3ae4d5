package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// Result returns where a run stands.
func (s *Service) Result(ctx context.Context, user User, id string) (_ *Result, err error) {
	defer user.conceal(&err)
	row, err := s.readable(ctx, user, id)
	if err != nil {
		return nil, err
	}
	run, err := s.readerOf(row).ResultOf(ctx, row)
	if err == nil && !run.AtRest() && !s.isEvaluation(row) {
		s.calledFor(run.Root, run.Owner)
	}
	return user.viewResult(run), err
}

// Events calls visit for each stored event of a run with Seq above after.
func (s *Service) Events(
	ctx context.Context, user User, id string, after int64, visit func(journal.Event) error,
) (err error) {
	defer user.conceal(&err)
	row, err := s.readable(ctx, user, id)
	if err != nil {
		return err
	}
	return s.throttled(s.readerOf(row), user).Events(ctx, id, after, user.viewEvents(visit))
}

// Origin returns the pack and the flags that a run goes on with.
func (s *Service) Origin(ctx context.Context, user User, id string) (journal.Origin, error) {
	run, err := s.visible(ctx, user, id)
	if err != nil {
		return journal.Origin{}, err
	}
	root, err := s.runs.Get(ctx, run.Root)
	if err != nil {
		return journal.Origin{}, err
	}
	return s.runs.Origin(ctx, root)
}

// Export returns a run as a saved test. It is for the owner alone, since a test also holds the thread's earlier runs.
func (s *Service) Export(ctx context.Context, user User, id string) ([]byte, error) {
	if _, err := s.owned(ctx, user, id); err != nil {
		return nil, err
	}
	if s.config.Export == nil {
		return nil, Refuse(NotFound, "this server has no pack to save a test for")
	}
	return s.config.Export(ctx, id)
}

// RunQuery selects runs. The zero value selects every top-level run that the user may list.
type RunQuery struct {
	Page
	Status   journal.Status
	Agent    string
	Thread   string
	IDPrefix string
	Root     string // this top-level run and all under it
	Children bool   // child runs too
	Own      bool   // only those that the user started, even if they may see more
	// ThreadOf selects the runs of the thread that this run is in, whoever owns it.
	ThreadOf string
	// Words must each be in a run's thread, its owner or the start of its input.
	Words string
	// Members has Agent also select that agent's runs as a member of a team.
	Members bool
}

func (q RunQuery) selects(run *Result) bool {
	return cmp.Or(q.Status, run.Status) == run.Status &&
		cmp.Or(q.Agent, run.Agent) == run.Agent &&
		cmp.Or(q.Thread, run.Thread) == run.Thread &&
		strings.HasPrefix(run.ID, q.IDPrefix)
}

// askingCursor marks a cursor that is still among the runs that ask for the user's role. A wait's ID follows it.
const askingCursor = "asking."

// Runs returns a page of runs, the latest first, and the next page's cursor. A user who is no
// admin gets the runs of others that wait for one of their roles, and then their own.
func (s *Service) Runs(ctx context.Context, user User, q RunQuery) (runs []*Result, next string, err error) {
	defer user.conceal(&err)
	isMember := func(team Agent) bool { return slices.Contains(team.Members, q.Agent) }
	switch {
	case q.Members && slices.ContainsFunc(s.Agents(user), isMember):
		return s.searchRuns(ctx, user, q, q.Agent)
	case q.Words != "":
		return s.searchRuns(ctx, user, q, "")
	}
	return s.listRuns(ctx, user, q)
}

func (s *Service) listRuns(ctx context.Context, user User, q RunQuery) (runs []*Result, next string, err error) {
	if known := journal.Statuses(); q.Status != "" && !slices.Contains(known, string(q.Status)) {
		return nil, "", Refuse(Invalid, "status must be one of %s", strings.Join(known, ", "))
	}
	if !user.mayList() {
		return []*Result{}, "", nil
	}
	lastWait, amongAsking := strings.CutPrefix(q.Cursor, askingCursor)
	if err := s.checkRunCursor(ctx, user, q.Cursor); err != nil {
		return nil, "", err
	}

	filter := store.Filter{Agent: q.Agent, Thread: q.Thread, IDPrefix: q.IDPrefix, Root: q.Root}
	filter.TopLevel = q.Root == "" && !q.Children || user.Guest
	if !amongAsking {
		filter.Before = q.Cursor
	}
	var cursors map[string]string // of the runs whose cursor is not their ID
	var root store.Run
	switch owner := user.owner(); {
	case q.Root != "":
		root, err = s.readable(ctx, user, q.Root)
	case q.ThreadOf != "":
		err = s.narrowToThreadOf(ctx, user, q.ThreadOf, &filter)
	case q.Own:
		filter.Owner = &owner
	case !user.Admin():
		filter.Owner = &owner
		if amongAsking || q.Cursor == "" {
			runs, cursors, err = s.askingRuns(ctx, user, q, lastWait)
		}
	}
	if err != nil {
		return nil, "", err
	}

	filter.Limit = max(q.lookahead()-len(runs), 0)
	filter.MaxBytes = q.maxBytes(user)
	if q.Size == 0 || filter.Limit > 0 {
		more, err := s.readerOf(root).List(ctx, filter, q.Status)
		if err != nil {
			return nil, "", err
		}
		runs = append(runs, more...)
	}
	cursor := func(run *Result) string { return cmp.Or(cursors[run.ID], run.ID) }
	runs, next = cutToBytes(runs, q.Page, filter.MaxBytes, cursor)
	for i, run := range runs {
		runs[i] = user.viewResult(run)
	}
	return runs, next, nil
}

// narrowToThreadOf is for the run's owner and for admins. Whoever was only asked about it sees no other run of theirs.
func (s *Service) narrowToThreadOf(ctx context.Context, user User, id string, filter *store.Filter) error {
	run, err := s.reachable(ctx, user, id)
	switch {
	case err != nil:
		return err
	case !user.owns(run.Owner):
		return Refuse(Forbidden, "only its owner or an admin can read the thread of run %s", id)
	case run.Thread == "":
		return Refuse(NotFound, "run %s is in no thread", id)
	}
	filter.Owner, filter.Thread = &run.Owner, run.Thread
	return nil
}

func (s *Service) checkRunCursor(ctx context.Context, user User, cursor string) error {
	if wait, amongAsking := strings.CutPrefix(cursor, askingCursor); amongAsking || cursor == "" {
		return s.checkWaitCursor(ctx, user, wait)
	}
	_, err := s.readable(ctx, user, cursor)
	return badCursor(err)
}

// askingRuns returns up to q.lookahead() runs of others that wait for one of the user's roles,
// and the cursor of each. A run stands in the list where its latest such wait does.
func (s *Service) askingRuns(ctx context.Context, user User, q RunQuery, before string) ([]*Result, map[string]string, error) {
	roles := user.rolesInForce()
	if len(roles) == 0 || !slices.Contains([]journal.Status{"", journal.Waiting, journal.Running}, q.Status) {
		return nil, nil, nil
	}
	var runs []*Result
	cursors := map[string]string{}
	filter := store.WaitFilter{For: &store.User{Name: nobody, Roles: roles}, Before: before, Limit: q.lookahead()}
	filter.MaxBytes = q.maxBytes(user)
	size := 0
	for {
		waits, err := s.runs.Waits(ctx, filter)
		if err != nil {
			return nil, nil, err
		}
		for _, w := range waits {
			filter.Before = w.ID
			if w.Owner == user.Name {
				continue
			}
			run, err := s.runs.Result(ctx, w.Root)
			if err != nil {
				return nil, nil, err
			}
			if !q.selects(run) || latestWait(run, roles) != w.ID {
				continue
			}
			runs = append(runs, run)
			cursors[run.ID] = askingCursor + w.ID
			size += run.Bytes()
			if len(runs) == filter.Limit || filter.MaxBytes > 0 && size >= filter.MaxBytes {
				return runs, cursors, nil
			}
		}
		if filter.Limit == 0 || len(waits) == 0 {
			return runs, cursors, nil
		}
	}
}

func latestWait(run *Result, roles []string) string {
	for _, w := range slices.Backward(run.Waiting) {
		if slices.Contains(roles, w.Role) {
			return w.ID
		}
	}
	return ""
}
