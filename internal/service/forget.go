package service

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/text/userid"
	"github.com/troupe/troupe/store"
)

// Forgotten says what Forget removed.
type Forgotten struct {
	ID       string `json:"id"`
	Runs     int    `json:"runs"` // top-level ones, with forks of them
	Memories int    `json:"memories"`
	Logins   int    `json:"logins"`
	// Alias is what their spending now stands under.
	Alias string `json:"alias"`
}

// FindUser returns the ID of the one user who has a name or an ID, among those in the ledger, which
// has everyone who ever started a run. It returns a name that is not there as it is.
func (s *Service) FindUser(ctx context.Context, user User, name string) (id string, err error) {
	if err := user.checkOperator("look users up"); err != nil {
		return "", err
	}
	if err := CheckName(name); err != nil && !userid.IsVouched(name) {
		return "", err
	}
	entries, err := s.config.Store.Spending(ctx, store.Account{Pack: s.Pack()}, time.Now().Add(store.Slot))
	if err != nil {
		return "", err
	}
	var ids []string
	for _, entry := range entries {
		_, plain := userid.Split(entry.User)
		if entry.User == name || plain == name {
			ids = append(ids, entry.User)
		}
	}
	ids = slices.Compact(ids)
	switch {
	case len(ids) == 0 || slices.Contains(ids, name): // an ID means that user alone
		return name, nil
	case len(ids) > 1:
		return "", Refuse(Invalid, "%d users have the name %q: give one of the IDs %s", len(ids), name, strings.Join(ids, ", "))
	}
	return ids[0], nil
}

// Forget removes a user's runs, files, memories and logins, and takes their ID out of the ledger. It cancels
// what is unfinished. The ledger goes last, so that after a failure FindUser still finds them for another try.
func (s *Service) Forget(ctx context.Context, user User, id string) (Forgotten, error) {
	gone := Forgotten{ID: id, Alias: "forgotten:" + strings.ToLower(rand.Text()[:12])}
	if err := user.checkOperator("forget a user"); err != nil {
		return gone, err
	}
	if id == "" {
		return gone, Refuse(Invalid, "name the user to forget")
	}
	runs, err := s.endedRunsOf(ctx, id)
	if err != nil {
		return gone, err
	}
	pruned, err := s.retention.Prune(ctx, runs, s.removeFiles)
	gone.Runs = pruned.Deleted
	if err != nil {
		return gone, err
	}
	if len(pruned.Kept) > 0 {
		return gone, Refuse(RunBusy, "run %s is in use again: stop the user's requests, and try once more", pruned.Kept[0])
	}
	if others, ok := s.config.Store.(store.Broadcaster); ok {
		_ = others.Broadcast(ctx, []string{s.forgetPrefix() + id}) // one that misses it closes the sessions once idle
	}
	if s.config.ForgetRecords != nil {
		gone.Memories, gone.Logins, err = s.config.ForgetRecords(ctx, id)
		if err != nil {
			return gone, err
		}
	}
	spent, err := s.config.Store.Spending(ctx, store.Account{Pack: s.Pack(), User: &id}, time.Now().Add(store.Slot))
	if err != nil {
		return gone, err
	}
	if gone.Runs+gone.Memories+gone.Logins+len(spent) == 0 {
		return gone, Refuse(NotFound, "nothing is stored of a user %q: troupe spending --by user lists them", id)
	}
	return gone, s.config.Store.RenameUser(ctx, s.Pack(), id, gone.Alias)
}

// forgetPrefix begins the message that tells other processes of a forgotten user. The user's ID follows.
func (s *Service) forgetPrefix() string { return fmt.Sprintf("forget %q ", s.Pack()) }

// hearForget ends the sessions of a user whom another process has forgotten, since a server may hold their data in memory.
func (s *Service) hearForget(message string) {
	id, isForget := strings.CutPrefix(message, s.forgetPrefix())
	if isForget && s.config.Logins != nil {
		go s.config.Logins.EndSessions(id)
	}
}

// endedRunsOf returns the runs that go with a user, once it has cancelled those that were unfinished.
func (s *Service) endedRunsOf(ctx context.Context, id string) ([]store.Run, error) {
	runs, err := s.retention.RunsOf(ctx, id)
	if err != nil {
		return nil, err
	}
	for i, run := range runs {
		if run.State == store.Ended {
			continue
		}
		if _, err := s.runner.Cancel(ctx, run.ID); err != nil {
			return nil, err
		}
		// Another process may be the one to wind it down.
		if _, err := s.runs.Until(ctx, run.ID, func(run *Result) bool { return run.Ended }); err != nil {
			return nil, err
		}
		runs[i], err = s.runs.Get(ctx, run.ID)
		if err != nil {
			return nil, err
		}
	}
	return runs, nil
}
