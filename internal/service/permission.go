package service

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/store"
)

// Every rule on who may do what is in this file, but for the ceilings in limits.go.
//
//	who           sees                          changes   decides
//	the owner     the run                       yes       what names no role
//	a role        runs that have asked for it   no        what names that role
//	an admin      all                           all       all
//	a guest       their own, as in guest.go     yes       their questions, and what names the role guest
//
// Guests are refused by default: visible and owned let none through. A method that admits them calls
// reachable or readable, passes all that it returns through a view of guest.go, and defers conceal.
//
// A run that a user may not see is refused exactly as one that does not exist.

func (u User) owns(owner string) bool { return u.Admin() || owner == u.Name && u.Name != "" }

// checkNamed refuses a user whom the front end has not named. What they began
// would be stored as an operator's, and so have an operator's threads, memories and logins.
func (u User) checkNamed() error {
	if u.Name == "" && !u.Operator {
		return Refuse(Unauthorized, "this request names no user")
	}
	return nil
}

// CheckStaff refuses a guest.
func (u User) CheckStaff() error {
	if u.Guest {
		return Refuse(Forbidden, "a guest reaches only public agents and their own threads")
	}
	return nil
}

// Reaches reports whether the user may start an agent.
func (u User) Reaches(agent Agent) bool {
	if u.Guest && !u.escorted && !agent.Public {
		return false
	}
	return u.mayStart(agent.Name)
}

// mayStart is Reaches for staff, who need no agent to be public.
func (u User) mayStart(agent string) bool { return u.Agents == nil || slices.Contains(u.Agents, agent) }

// MayAsk reports whether the user may ask an alias outside any run.
func (u User) MayAsk(alias string) bool {
	return !u.Guest && (u.Models == nil || slices.Contains(u.Models, alias))
}

// SeesWiring reports whether the user is told of the pack's servers and models, and of their health.
// That covers the whole pack, so it is not for someone who is kept to a part of it.
func (u User) SeesWiring() bool {
	return u.Name != "" && !u.Guest && u.Agents == nil && u.Models == nil
}

// SeesDeployment reports whether the user is told what answers them: the pack, troupe's version, and its console and commands.
func (u User) SeesDeployment() bool { return !u.Guest }

// visible returns a run that the user may see whole.
func (s *Service) visible(ctx context.Context, user User, id string) (store.Run, error) {
	if err := user.CheckStaff(); err != nil {
		return store.Run{}, err
	}
	return s.reachable(ctx, user, id)
}

// reachable returns a run that the user may see, if only as a guest does.
func (s *Service) reachable(ctx context.Context, user User, id string) (store.Run, error) {
	run, err := s.runs.Get(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return store.Run{}, noRun(id)
	case err != nil:
		return store.Run{}, err
	case user.Guest && (!user.owns(run.Owner) || run.Parent != ""):
		return store.Run{}, noRun(id)
	case user.owns(run.Owner):
		return run, nil
	}
	asked, err := s.config.Store.Waits(ctx, store.WaitFilter{Root: run.Root, For: user.waitFilter(), Limit: 1})
	if err != nil {
		return store.Run{}, err
	}
	if len(asked) == 0 {
		return store.Run{}, noRun(id)
	}
	return run, nil
}

// readable is reachable for a method that changes nothing. Whoever sees an evaluation may also read its runs.
func (s *Service) readable(ctx context.Context, user User, id string) (store.Run, error) {
	run, err := s.reachable(ctx, user, id)
	if CodeOf(err) != NotFound || !user.seesBatches() {
		return run, err
	}
	run, err = s.evaluations.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return store.Run{}, noRun(id)
	}
	return run, err
}

func noRun(id string) error { return Refuse(NotFound, "there is no run %.100q", id) }

// owned returns a run that the user may see whole, and change.
func (s *Service) owned(ctx context.Context, user User, id string) (store.Run, error) {
	if err := user.CheckStaff(); err != nil {
		return store.Run{}, err
	}
	return s.controlled(ctx, user, id)
}

// controlled returns a run that the user may cancel, resume and send messages to, as a guest may their own.
func (s *Service) controlled(ctx context.Context, user User, id string) (store.Run, error) {
	run, err := s.reachable(ctx, user, id)
	if err == nil && !user.owns(run.Owner) {
		return store.Run{}, Refuse(Forbidden, "only its owner or an admin can change run %s", id)
	}
	return run, err
}

// nobody is a name that no user and no run has.
const nobody = "\n"

// waitFilter selects the waits that the user may see. Nil selects all.
func (u User) waitFilter() *store.User {
	switch {
	case u.Admin():
		return nil
	case u.Name == "":
		return &store.User{Name: nobody, Roles: u.rolesInForce()}
	}
	return &store.User{Name: u.Name, Roles: u.rolesInForce()}
}

// mayList reports whether the user's runs may be listed. Anonymous callers share a name,
// so all that keeps one from another's run is not knowing its ID.
func (u User) mayList() bool { return u.Admin() || !u.Anonymous && u.Name != "" }

// MayDecide reports whether the user may decide anything at all.
func (u User) MayDecide() bool { return !u.Anonymous }

// CheckDecides says why the user may not decide a wait, if they may not.
func (u User) CheckDecides(w Wait) error {
	switch {
	case !u.MayDecide():
		return Refuse(Unauthorized, "deciding always needs a token: use the one that troupe printed as it started, "+
			"which under `troupe serve` is in the console's link")
	case u.Admin():
		return nil
	case u.Guest && (!u.owns(w.Owner) || !meantForGuest(&w.WaitOpened)):
		return Refuse(Forbidden, "deciding %s is up to staff", w.ID)
	case w.Role == policy.Guest && u.owns(w.Owner):
		return nil
	case w.Role != "" && !u.holds(w.Role):
		return Refuse(Forbidden, "deciding %s needs a token with the role %q", w.ID, w.Role)
	case w.Role == "" && !u.owns(w.Owner):
		return Refuse(Forbidden, "deciding %s is up to the owner of its run", w.ID)
	}
	return nil
}

// Decider says in words which of the pack's users CheckDecides lets decide a wait.
func Decider(w Wait) string {
	switch {
	case w.Role != "" && w.Role != RoleGuest:
		return "the role " + w.Role
	case w.Owner == "" || strings.Contains(w.Owner, ":"): // no user of the pack
		return "an admin"
	}
	return w.Owner + " or an admin"
}

// Decidable returns the IDs of those approvals and questions that the user may decide.
func (u User) Decidable(waits []Wait) []string {
	ids := []string{}
	for _, w := range waits {
		if w.Kind != journal.Completion && u.CheckDecides(w) == nil {
			ids = append(ids, w.ID)
		}
	}
	return ids
}

// spendingOf returns whose spending the user gets when they ask for someone's. Nil is everyone's.
func (u User) spendingOf(asked string) (*string, error) {
	switch {
	case u.Admin() && asked == "":
		return nil, nil
	case u.Admin():
		return &asked, nil
	case asked != "" && asked != u.Name:
		return nil, Refuse(Forbidden, "only an admin can see another user's spending")
	}
	return &u.Name, nil
}

// CheckReadsMetrics says why the user may not read the metrics, if they may not.
func (u User) CheckReadsMetrics() error {
	if u.Admin() || u.holds(RoleMetrics) {
		return nil
	}
	return Refuse(Forbidden, "the metrics cover every user's runs: use a token with the role %s or %s", RoleMetrics, RoleAdmin)
}

// seesBatches reports whether the user sees batches and evaluations. An operator starts them, so they have no owner.
func (u User) seesBatches() bool { return u.Admin() }

// CheckKeepsTriggers says why the user may not list or fire triggers, if they may not. Nobody owns their runs.
func (u User) CheckKeepsTriggers() error {
	if u.Admin() {
		return nil
	}
	return Refuse(Forbidden, "triggers are for admins: use a token with the role %s", RoleAdmin)
}

// checkOperator guards what only someone who can write the store may do.
func (u User) checkOperator(action string) error {
	if u.Operator {
		return nil
	}
	return Refuse(Forbidden, "only the command line or a Go program can %s", action)
}

func (u User) checkAutoApprove(asked bool) error {
	if !asked {
		return nil
	}
	return u.checkOperator("approve calls in advance")
}

// checkSupplies lets only a run's owner, or an admin, stand in for its model.
func (u User) checkSupplies(w Wait) error {
	if w.Kind != journal.Completion || u.Guest || !u.owns(w.Owner) {
		return Refuse(Forbidden, "%s does not wait for this caller's model", w.ID)
	}
	return nil
}
