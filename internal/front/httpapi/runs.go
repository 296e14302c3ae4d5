package httpapi

import (
	"errors"
	"net/http"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/store"
)

type resumeRequest struct {
	Limits journal.Limits `json:"limits,omitzero" jsonschema:"New limits. Only an admin may go above the agent's own."`
}

func (s *Server) runRoutes() []route {
	return []route{
		handle(route{id: "listRuns", pattern: "GET /v1/runs", summary: "A page of runs, the latest first."}, s.listRuns),
		handle(route{id: "getRun", pattern: "GET /v1/runs/{id}", summary: "Where a run stands."}, s.getRun),
		handle(route{
			id: "cancelRun", pattern: "POST /v1/runs/{id}/cancel",
			summary: "Stop a run and its descendants, and answer once they have stopped.",
		}, s.cancelRun),
		handle(route{
			id: "resumeRun", pattern: "POST /v1/runs/{id}/resume", status: http.StatusAccepted,
			summary: "Queue a run that was interrupted, needs a retry or reached a limit.",
		}, s.resumeRun),
	}
}

func (s *Server) getRun(x *exchange, _ none) (*runner.Result, error) {
	run, err := s.visibleRun(x, x.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return s.runner.Result(x.Context(), run.ID)
}

func (s *Server) cancelRun(x *exchange, _ none) (*runner.Result, error) {
	run, err := s.ownRun(x, x.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return s.runner.Cancel(x.Context(), run.ID)
}

func (s *Server) resumeRun(x *exchange, req resumeRequest) (*runner.Result, error) {
	run, err := s.ownRun(x, x.PathValue("id"))
	if err == nil && run.Parent != "" {
		run, err = s.runner.Get(x.Context(), run.Root) // whose limits these are
	}
	if err != nil {
		return nil, err
	}
	if err := s.checkLimits(run.Agent, req.Limits, x.caller.Admin); err != nil {
		return nil, err
	}
	_, err = s.runner.Resume(x.Context(), run.ID, runner.Resumption{Limits: req.Limits})
	if errors.Is(err, runner.ErrInvalid) {
		return nil, web.Errorf(http.StatusConflict, "not_resumable", "%v", err)
	} else if err != nil {
		return nil, err
	}
	return s.runner.Result(x.Context(), run.ID)
}

func (c caller) owns(run store.Run) bool { return c.Admin || run.Owner == c.Name }

// visibleRun returns a run that is the caller's, or whose tree has asked for one of their
// roles. Any other is answered as one that does not exist.
func (s *Server) visibleRun(x *exchange, id string) (store.Run, error) {
	run, err := s.runner.Get(x.Context(), id)
	if err == nil && !x.caller.owns(run) {
		var asked []store.Wait
		asked, err = s.runner.Store.Waits(x.Context(), store.WaitFilter{Root: run.Root, For: x.caller.waitsFor(), Limit: 1})
		if err == nil && len(asked) == 0 {
			err = store.ErrNotFound
		}
	}
	if errors.Is(err, store.ErrNotFound) {
		err = web.Errorf(http.StatusNotFound, "not_found", "there is no run %.100q", id)
	}
	return run, err
}

// ownRun returns a run that the caller may change.
func (s *Server) ownRun(x *exchange, id string) (store.Run, error) {
	run, err := s.visibleRun(x, id)
	if err == nil && !x.caller.owns(run) {
		err = web.Errorf(http.StatusForbidden, "forbidden", "only its owner or an admin can change run %s", id)
	}
	return run, err
}
