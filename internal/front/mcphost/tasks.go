package mcphost

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
)

const (
	pollMillis   = 250
	idleMillis   = 2000 // while the run waits for someone other than the caller
	tasksPerPage = 100
)

// taskParams are the parameters of every tasks/ method.
type taskParams struct {
	mcp.ParamsBase
	TaskID         string `json:"taskId"`
	Cursor         string `json:"cursor"`
	InputResponses object `json:"inputResponses"`
}

// task is what both protocol versions say of a run. It has no time to live, as it lasts until it is pruned.
type task struct {
	mcp.ResultBase
	ID      string    `json:"taskId"`
	Status  string    `json:"status"`
	Message string    `json:"statusMessage,omitempty"`
	Created time.Time `json:"createdAt"`
	Updated time.Time `json:"lastUpdatedAt"`
}

type task2025 struct {
	task
	TTL  *int `json:"ttl"`
	Poll int  `json:"pollInterval"`
}

type handle2025 struct {
	mcp.ResultBase
	Task *task2025 `json:"task"`
}

type taskList2025 struct {
	mcp.ResultBase
	Tasks      []*task2025 `json:"tasks"`
	NextCursor string      `json:"nextCursor,omitempty"`
}

type task2026 struct {
	task
	ResultType    string              `json:"resultType"`
	TTL           *int                `json:"ttlMs"`
	Poll          int                 `json:"pollIntervalMs"`
	InputRequests mcp.InputRequestMap `json:"inputRequests,omitempty"`
	Result        *mcp.CallToolResult `json:"result,omitempty"`
	Error         *jsonrpc.Error      `json:"error,omitempty"`
}

type acknowledgement struct {
	mcp.ResultBase
	ResultType string `json:"resultType"`
}

// taskOf returns a run as a task, and how many milliseconds to leave before the next poll.
func taskOf(p *peer, run *service.Result) (t task, poll int) {
	t = task{ID: run.ID, Status: "working", Message: describe(run), Created: run.Created, Updated: run.Updated}
	poll = pollMillis
	switch {
	case run.Status == journal.Completed:
		t.Status, t.Message = "completed", ""
	case run.Status == journal.Cancelled:
		t.Status = "cancelled"
	case over(run) && p.stateless && !broken(run):
		t.Status = "completed" // with a result that is an error
	case over(run):
		t.Status = "failed"
	case len(p.owes(run)) > 0:
		t.Status = "input_required"
	case run.Settled():
		poll = idleMillis
	}
	return t, poll
}

// broken reports whether the fault that ended a run is the server's, and not the agent's.
func broken(run *service.Result) bool {
	return run.Error != nil && (run.Error.Code == "damaged" || run.Error.Code == "crash_loop")
}

func task2025Of(p *peer, run *service.Result) *task2025 {
	t, poll := taskOf(p, run)
	return &task2025{task: t, Poll: poll}
}

func needsTasks() error {
	err := wireError(mcp.CodeMissingRequiredClientCapabilities, "this needs the client extension %s", mcpwire.TasksExtension)
	err.Data = []byte(`{"requiredCapabilities":{"extensions":{"` + mcpwire.TasksExtension + `":{}}}}`)
	return err
}

// createTask stores a run, and returns its handle without waiting for it.
func (h *host) createTask(ctx context.Context, p *peer, agent *hostedAgent, req *mcp.CallToolRequest) (mcp.Result, error) {
	id := service.NewID()
	if err := h.start(ctx, p, agent, req, id); refused(err) && p.stateless {
		return toolError(err), nil
	} else if err != nil {
		return nil, err
	}
	run, err := h.service.Result(ctx, p.user, id)
	if err != nil {
		return nil, err
	}
	t, _ := taskOf(p, run)
	t.Status = "working" // however far a worker has got, the rest is for tasks/get to tell
	if p.stateless {
		return &task2026{task: t, ResultType: "task", Poll: pollMillis}, nil
	}
	return &handle2025{Task: &task2025{task: t, Poll: pollMillis}}, nil
}

// taskRequest is a request about one of the caller's tasks.
type taskRequest struct {
	*taskParams
	peer  *peer
	agent *hostedAgent
	run   *service.Result // as it stood when the request came
}

// taskMethod serves one method in one protocol version.
type taskMethod func(context.Context, taskRequest) (mcp.Result, error)

func (h *host) addTaskMethods() error {
	return errors.Join(
		h.addTaskMethod("tasks/get", h.get2025, h.get2026),
		h.addTaskMethod("tasks/cancel", h.cancel2025, h.cancel2026),
		h.addTaskMethod("tasks/result", h.awaitResult, nil),
		h.addTaskMethod("tasks/update", nil, h.update),
		mcp.AddReceivingCustomMethod(h.server.sdk, "tasks/list", h.list),
	)
}

// addTaskMethod takes a method's form in each version. One that is nil has no such method.
func (h *host) addTaskMethod(name string, in2025, in2026 taskMethod) error {
	handler := func(ctx context.Context, _ *mcp.ServerSession, params *taskParams) (mcp.Result, error) {
		p, serve := peerOf(ctx), in2025
		if p.stateless {
			serve = in2026
		}
		switch {
		case serve == nil:
			return nil, wireError(jsonrpc.CodeMethodNotFound, "this protocol version has no %s", name)
		case p.stateless && !p.takesTasks():
			return nil, needsTasks()
		case p.stateless && p.header != nil && p.header.Get("Mcp-Name") != params.TaskID:
			return nil, wireError(mcp.CodeHeaderMismatch, "the Mcp-Name header must hold the task's ID")
		}
		run, agent, err := h.task(ctx, p, params.TaskID)
		if err != nil {
			return nil, err
		}
		return serve(ctx, taskRequest{params, p, agent, run})
	}
	return mcp.AddReceivingCustomMethod(h.server.sdk, name, handler)
}

func (h *host) get2025(_ context.Context, req taskRequest) (mcp.Result, error) {
	return task2025Of(req.peer, req.run), nil
}

func (h *host) get2026(ctx context.Context, req taskRequest) (_ mcp.Result, err error) {
	t := &task2026{ResultType: "complete"}
	t.task, t.Poll = taskOf(req.peer, req.run)
	switch t.Status {
	case "completed":
		t.Result = req.agent.result(req.run, true)
		t.Result.Meta = nil // the task's ID stands beside it
	case "failed":
		t.Error = wireError(jsonrpc.CodeInternalError, "%s", t.Message)
	case "input_required":
		t.InputRequests, err = h.requests(ctx, req.peer, req.peer.owes(req.run))
		if len(t.InputRequests) == 0 {
			t.Status = "working"
		}
	}
	return t, err
}

func (h *host) awaitResult(ctx context.Context, req taskRequest) (mcp.Result, error) {
	defer h.reportProgress(ctx, req.peer, req.TaskID)()
	run, err := h.converse(ctx, req.peer, req.TaskID, true)
	if err != nil {
		return nil, err
	}
	return req.agent.result(run, true), nil
}

func (h *host) update(ctx context.Context, req taskRequest) (mcp.Result, error) {
	responses := mcp.InputResponseMap{}
	for key, response := range req.InputResponses {
		responses[key] = unreadable{}
		var one mcp.InputResponseMap
		if json.Unmarshal(encode(object{key: response}), &one) == nil {
			responses[key] = one[key]
		}
	}
	return &acknowledgement{ResultType: "complete"}, h.step(ctx, req.peer, req.TaskID, responses)
}

// unreadable stands for a response of no known kind, which is a fault only if it was asked for.
type unreadable struct{ mcp.InputResponse }

func (h *host) cancel2026(ctx context.Context, req taskRequest) (mcp.Result, error) {
	_, err := h.service.Cancel(ctx, req.peer.user, req.TaskID)
	return &acknowledgement{ResultType: "complete"}, err
}

func (h *host) cancel2025(ctx context.Context, req taskRequest) (mcp.Result, error) {
	if req.run.Ended {
		return nil, refuse("task %s has already ended", req.TaskID)
	}
	run, err := h.service.Cancel(ctx, req.peer.user, req.TaskID)
	if err != nil {
		return nil, err
	}
	return task2025Of(req.peer, run), nil
}

// list returns the caller's tasks, the latest first.
func (h *host) list(ctx context.Context, _ *mcp.ServerSession, params *taskParams) (*taskList2025, error) {
	p := peerOf(ctx)
	if p.stateless {
		return nil, wireError(jsonrpc.CodeMethodNotFound, "this protocol version has no tasks/list")
	}
	query := service.RunQuery{Page: service.Page{Size: tasksPerPage, Cursor: params.Cursor}}
	runs, next, err := h.service.Runs(ctx, p.user, query)
	page := &taskList2025{Tasks: []*task2025{}, NextCursor: next}
	for _, run := range runs {
		if h.byAgent[run.Agent] != nil {
			page.Tasks = append(page.Tasks, task2025Of(p, run))
		}
	}
	return page, err
}
