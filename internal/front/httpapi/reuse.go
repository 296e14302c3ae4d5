package httpapi

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/model"
)

type forkRequest struct {
	At    int64           `json:"at" jsonschema:"The seq of the last event to keep."`
	Input json.RawMessage `json:"input,omitempty" jsonschema:"Replaces the run's input."`
}

type savedTest struct {
	YAML string `json:"yaml" jsonschema:"A file for the pack's tests folder."`
}

// reuseRoutes make something new of a run: another run, or a test.
func (s *Server) reuseRoutes() []route {
	return []route{
		handle(route{
			id: "forkRun", pattern: "POST /v1/runs/{id}/fork", status: http.StatusAccepted,
			summary: "Queue a new run that has this one's history up to an event.",
		}, s.forkRun),
		handle(route{id: "getRunAsTest", pattern: "GET /v1/runs/{id}/test", summary: "A run that has ended or waits, as a saved test."}, s.runAsTest),
	}
}

func (s *Server) forkRun(x *exchange, req forkRequest) (*runner.Result, error) {
	run, err := s.ownRun(x, x.PathValue("id"))
	if err != nil {
		return nil, err
	}
	fork := runner.Forking{ID: runner.NewID(), At: req.At}
	if text := inputText(req.Input); strings.TrimSpace(text) != "" {
		fork.Input = []model.Part{model.Text(text)}
	}
	err = s.withRoom(x.Context(), func() error {
		_, err := s.config.Fork(x.Context(), run.ID, fork)
		return err
	})
	if err != nil {
		return nil, err
	}
	x.w.Header().Set("Location", "/v1/runs/"+fork.ID)
	return s.runner.Result(x.Context(), fork.ID)
}

// runAsTest is for the owner alone, since a test also holds the earlier runs of the thread.
func (s *Server) runAsTest(x *exchange, _ none) (savedTest, error) {
	run, err := s.ownRun(x, x.PathValue("id"))
	if err != nil {
		return savedTest{}, err
	}
	if s.config.Test == nil {
		return savedTest{}, web.Errorf(http.StatusNotFound, "not_found", "this server has no pack to save a test for")
	}
	file, err := s.config.Test(x.Context(), run.ID)
	return savedTest{string(file)}, err
}
