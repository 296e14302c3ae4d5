package service

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// Actions says what a user can do to a run as it now stands, so that a page offers nothing that must fail.
type Actions struct {
	Cancel bool `json:"cancel"`
	Send   bool `json:"send" jsonschema:"It takes a message."`
	Fork   bool `json:"fork"`
	Save   bool `json:"save" jsonschema:"It can be saved as a test."`
	Resume bool `json:"resume"`
	// Raise is the limit that a resumption must raise, if there is one.
	Raise *Raise `json:"raise,omitempty"`
	// Obstacle says why a run that has stalled cannot be resumed.
	Obstacle string `json:"obstacle,omitempty"`
}

// Raise is the range of a limit within which a run would go on.
type Raise struct {
	Limit string  `json:"limit" jsonschema:"A key of limits."`
	Above float64 `json:"above" jsonschema:"The new limit must be above this, which is used up."`
	Least float64 `json:"least,omitempty" jsonschema:"What the next call of the model needs, if that is known."`
	Most  float64 `json:"most,omitempty" jsonschema:"The highest that this user may set, if there is a ceiling."`
}

// Actions returns what the user can do to a run. Someone who only sees it can do nothing.
func (s *Service) Actions(ctx context.Context, user User, id string) (Actions, error) {
	row, err := s.visible(ctx, user, id)
	if err != nil || !user.owns(row.Owner) {
		return Actions{}, err
	}
	run, err := s.runs.ResultOf(ctx, row)
	if err != nil {
		return Actions{}, err
	}
	started, err := s.runs.Started(ctx, id)
	if err != nil {
		return Actions{}, err
	}
	agent, unbuilt := s.runner.Agents(row.Agent)
	standsAlone := started.Script == nil && !started.Continues
	can := Actions{
		Cancel: !run.Ended || run.Status == journal.RetryRequired,
		Send:   !run.Ended && !row.Cancel && unbuilt == nil && !agent.Program,
		Fork:   standsAlone && unbuilt == nil && (user.Agents == nil || slices.Contains(user.Agents, row.Agent)),
		Save:   standsAlone && run.Settled() && s.config.Export != nil,
	}
	if !stalled(run.Status) {
		return can, nil
	}

	can.Obstacle, err = s.obstacleAround(ctx, row, run)
	switch {
	case err != nil || can.Obstacle != "":
		return can, err
	case unbuilt != nil:
		can.Obstacle = unbuilt.Error()
	case run.Status == journal.LimitReached:
		ceiling := s.ceiling(row.Agent, agent, started.Fork.Limits)
		can.Raise, can.Obstacle = raiseFor(user, run, ceiling)
	}
	can.Resume = can.Obstacle == ""
	return can, nil
}

func stalled(status journal.Status) bool {
	return status == journal.Interrupted || status == journal.RetryRequired || status == journal.LimitReached
}

// obstacleAround says what in its tree or its thread keeps a stalled run from going on.
func (s *Service) obstacleAround(ctx context.Context, row store.Run, run *Result) (string, error) {
	if row.Parent != "" && run.Status == journal.LimitReached {
		return "a member goes on only with the run above it", nil
	}
	root, err := s.runs.Get(ctx, row.Root)
	if err != nil || root.State != store.Ended {
		return "", err
	}
	if row.Parent != "" {
		return "the run above it has ended", nil
	}
	if root.Thread == "" {
		return "", nil
	}
	latest, err := s.config.Store.List(ctx, store.Filter{Pack: root.Pack, Owner: &root.Owner, Thread: root.Thread, Limit: 1})
	if err != nil || len(latest) == 0 || latest[0].ID == root.ID {
		return "", err
	}
	return "its thread has gone on without it", nil
}

// raiseFor returns the range in which the user can raise the limit that a run has reached, or else why they cannot.
func raiseFor(user User, run *Result, ceiling journal.Limits) (raise *Raise, obstacle string) {
	raise = &Raise{Limit: run.Limit, Least: run.Needed}
	if run.Limit == "time" {
		raise.Limit = "time_ms"
	}
	inForce, isOwn := limitsByKey(run.Limits)[raise.Limit]
	if !isOwn || inForce == 0 { // a budget or the model stopped it, and may allow more by now
		return nil, ""
	}
	used := journal.Limits{Turns: run.Turns, Tokens: run.Usage.InputTokens + run.Usage.OutputTokens, Cost: run.Usage.CostUSD}
	raise.Above = max(inForce, limitsByKey(used)[raise.Limit])
	if user.Admin() {
		return raise, ""
	}
	raise.Most = limitsByKey(ceiling)[raise.Limit]
	if raise.Most > 0 && (raise.Most <= raise.Above || raise.Most < raise.Least) {
		return nil, fmt.Sprintf("only an admin can raise the limit on %s of %s", run.Limit, run.Agent)
	}
	return raise, ""
}
