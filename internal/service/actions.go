package service

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	// Decide has the IDs of the waits under the run that the user may decide.
	Decide []string `json:"decide"`
	// Raise is the limits that a resumption must raise.
	Raise []Raise `json:"raise,omitempty"`
	// Obstacle says why a run that has stalled, or that no server will take, cannot be resumed.
	Obstacle string `json:"obstacle,omitempty"`
}

// Raise is the range of a limit within which a run would go on.
type Raise struct {
	Limit string  `json:"limit" jsonschema:"A key of limits."`
	Above float64 `json:"above" jsonschema:"The new limit must be above this, which is used up."`
	Least float64 `json:"least,omitempty" jsonschema:"What the next call of the model needs, if that is known."`
	Most  float64 `json:"most,omitempty" jsonschema:"The highest that this user may set, if there is a ceiling."`
}

// Actions returns what the user can do to a run. Someone who only sees it can at most decide.
func (s *Service) Actions(ctx context.Context, user User, id string) (Actions, error) {
	if err := user.CheckStaff(); err != nil {
		return Actions{}, err
	}
	row, err := s.readable(ctx, user, id)
	if err != nil || s.isEvaluation(row) {
		return Actions{Decide: []string{}}, err
	}
	run, err := s.runs.ResultOf(ctx, row)
	if err != nil {
		return Actions{}, err
	}
	decidable := user.Decidable(run.Waiting)
	if !user.owns(row.Owner) {
		return Actions{Decide: decidable}, nil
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
		Fork:   standsAlone && unbuilt == nil && user.mayStart(row.Agent),
		Save:   standsAlone && run.Settled() && s.config.Export != nil,
		Decide: decidable,
	}
	untaken := s.checkTaken(user, row)
	if run.Status == journal.Queued && untaken != nil {
		can.Obstacle = untaken.Error()
	}
	if !stalled(run.Status) {
		return can, nil
	}

	can.Obstacle, err = s.obstacleAround(ctx, row, run)
	switch {
	case err != nil || can.Obstacle != "":
		return can, err
	case untaken != nil:
		can.Obstacle = untaken.Error()
	case unbuilt != nil:
		can.Obstacle = unbuilt.Error()
	case run.Status == journal.LimitReached:
		ceiling := s.ceiling(row.Agent, agent, started.Fork.Limits)
		can.Raise, can.Obstacle, err = s.obstacleOfLimits(ctx, user, row, run, ceiling)
	}
	can.Resume = can.Obstacle == ""
	return can, err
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

// obstacleOfLimits returns the limits that a user must raise for a run to go on, or else why it cannot.
func (s *Service) obstacleOfLimits(
	ctx context.Context, user User, row store.Run, run *Result, ceiling journal.Limits,
) (raises []Raise, obstacle string, err error) {
	err = s.runner.ObstacleToResuming(ctx, row)
	if refusal := RefusalOf(err); refusal != nil {
		return nil, refusal.Message, nil //nolint:nilerr // the refusal is the obstacle
	}
	if err != nil {
		return nil, "", err
	}
	raises = usedUp(run)
	if user.Admin() {
		return raises, "", nil
	}
	for i, raise := range raises {
		most := limitsByKey(ceiling)[raise.Limit]
		if most > 0 && (most <= raise.Above || most < raise.Least) {
			name := strings.TrimSuffix(raise.Limit, "_ms")
			return nil, fmt.Sprintf("only an admin can raise the limit on %s of %s", name, run.Agent), nil
		}
		raises[i].Most = most
	}
	return raises, "", nil
}

// usedUp returns the limit that has stopped a run, if it is the run's own, and any other that would stop it next.
func usedUp(run *Result) (raises []Raise) {
	reached := run.Limit
	if reached == "time" {
		reached = "time_ms"
	}
	own := run.Limits
	own.Turns -= run.ExtraTurns // they are added to a new limit too
	inForce := limitsByKey(own)
	used := limitsByKey(journal.Limits{
		Turns:  run.Turns - run.ExtraTurns,
		Tokens: run.Usage.InputTokens + run.Usage.OutputTokens,
		Cost:   run.Usage.CostUSD,
	})
	for _, name := range slices.Sorted(maps.Keys(inForce)) {
		raise := Raise{Limit: name, Above: max(inForce[name], used[name])}
		if name == reached {
			raise.Least = run.Needed
		}
		if inForce[name] > 0 && (name == reached || used[name] >= inForce[name]) {
			raises = append(raises, raise)
		}
	}
	return raises
}
