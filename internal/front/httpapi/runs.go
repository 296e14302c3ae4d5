package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

type runQuery struct {
	paging
	Status journal.Status `json:"status,omitempty"`
	Agent  string         `json:"agent,omitempty"`
	Thread string         `json:"thread,omitempty"`
	Root   string         `json:"root,omitempty" jsonschema:"Lists this top-level run and all under it, in place of top-level runs."`

	Words    string `json:"q,omitempty" jsonschema:"Words that must each be in the thread, the owner or the start of the input."`
	Own      bool   `json:"own,omitempty" jsonschema:"Only the caller's runs."`
	Members  bool   `json:"members,omitempty" jsonschema:"With agent: also its runs as a member of a team."`
	ThreadOf string `json:"thread_of,omitempty" jsonschema:"Lists the runs of the thread that this run is in."`
}

type runPage struct {
	Runs       []*service.Result `json:"runs"`
	Previews   map[string]string `json:"previews,omitempty" jsonschema:"The start of each run's input, by its ID."`
	NextCursor string            `json:"next_cursor,omitempty"`
}

type resumeRequest struct {
	Limits journal.Limits `json:"limits,omitzero" jsonschema:"New limits. Only an admin may go above the agent's own."`
}

type forkRequest struct {
	At    int64           `json:"at" jsonschema:"The seq of the last event to keep."`
	Input json.RawMessage `json:"input,omitempty" jsonschema:"Replaces the run's input."`
}

type savedTest struct {
	YAML string `json:"yaml" jsonschema:"A file for the pack's tests folder."`
}

func (a *API) runRoutes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "listRuns", Pattern: "GET /v1/runs", Guests: true,
			Summary: "A page of runs, the latest first.",
		}, a.listRuns),
		web.Handle(web.Route{
			ID: "getRun", Pattern: "GET /v1/runs/{id}", Guests: true,
			Summary: "Where a run stands.",
		}, a.getRun),
		web.Handle(web.Route{
			ID: "getRunActions", Pattern: "GET /v1/runs/{id}/actions",
			Summary: "What the caller can do to a run as it now stands.",
		}, a.runActions),
		web.Handle(web.Route{
			ID: "cancelRun", Pattern: "POST /v1/runs/{id}/cancel", Guests: true,
			Summary: "Stop a run and its descendants, and answer once they have stopped.",
		}, a.cancelRun),
		web.Handle(web.Route{
			ID: "resumeRun", Pattern: "POST /v1/runs/{id}/resume", Guests: true, Status: http.StatusAccepted,
			Summary: "Queue a run that was interrupted, needs a retry or reached a limit.",
		}, a.resumeRun),
		web.Handle(web.Route{
			ID: "forkRun", Pattern: "POST /v1/runs/{id}/fork", Header: idempotencyKey, Status: http.StatusAccepted,
			Summary: "Queue a new run that has this one's history up to an event.",
		}, a.forkRun),
		web.Handle(web.Route{
			ID: "getRunAsTest", Pattern: "GET /v1/runs/{id}/test",
			Summary: "A run that has ended or waits, as a saved test.",
		}, a.runAsTest),
	}
}

func (a *API) listRuns(x *web.Exchange, q runQuery) (runPage, error) {
	query := service.RunQuery{
		Page: q.page(), Status: q.Status, Agent: q.Agent, Thread: q.Thread, Root: q.Root,
		Words: q.Words, Own: q.Own, Members: q.Members, ThreadOf: q.ThreadOf,
	}
	runs, next, err := a.Service.Runs(x.Context(), x.User, query)
	page := runPage{Runs: runs, Previews: map[string]string{}, NextCursor: next}
	for _, run := range runs {
		page.Previews[run.ID] = run.Preview
	}
	return page, err
}

func (a *API) runActions(x *web.Exchange, _ web.None) (service.Actions, error) {
	return a.Service.Actions(x.Context(), x.User, x.PathValue("id"))
}

func (a *API) getRun(x *web.Exchange, _ web.None) (*service.Result, error) {
	return a.Service.Result(x.Context(), x.User, x.PathValue("id"))
}

func (a *API) cancelRun(x *web.Exchange, _ web.None) (*service.Result, error) {
	return a.Service.Cancel(x.Context(), x.User, x.PathValue("id"))
}

// resumeRun takes a child's ID for that of its top-level run, whose limits the request's are.
func (a *API) resumeRun(x *web.Exchange, req resumeRequest) (*service.Result, error) {
	run, err := a.Service.Result(x.Context(), x.User, x.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if _, err := a.Service.Resume(x.Context(), x.User, run.Root, service.Resumption{Limits: req.Limits}); err != nil {
		return nil, err
	}
	return a.Service.Result(x.Context(), x.User, run.Root)
}

func (a *API) forkRun(x *web.Exchange, req forkRequest) (*service.Result, error) {
	forking := service.Forking{At: req.At}
	if text := inputText(req.Input); strings.TrimSpace(text) != "" {
		forking.Input = []model.Part{model.Text(text)}
	}
	if key := x.Header.Get(idempotencyKey); key != "" {
		request := fmt.Sprintf("fork %q %d %q %q", x.PathValue("id"), req.At, inputText(req.Input), key)
		forking.ID = a.Service.IDOfKey(x.User, request)
	}
	fork, err := a.Service.Fork(x.Context(), x.User, x.PathValue("id"), forking)
	if err != nil {
		return nil, err
	}
	x.Writer.Header().Set("Location", "/v1/runs/"+fork.ID)
	return a.Service.Result(x.Context(), x.User, fork.ID)
}

func (a *API) runAsTest(x *web.Exchange, _ web.None) (savedTest, error) {
	file, err := a.Service.Export(x.Context(), x.User, x.PathValue("id"))
	return savedTest{string(file)}, err
}
