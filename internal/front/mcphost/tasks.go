package mcphost

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/store"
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

// task is what both eras say of a run. It has no time to live, as it lasts until it is pruned.
type task struct {
	mcp.ResultBase
	ID      string    `json:"taskId"`
	Status  string    `json:"status"`
	Message string    `json:"statusMessage,omitempty"`
	Created time.Time `json:"createdAt"`
	Updated time.Time `json:"lastUpdatedAt"`
}

type classicTask struct {
	task
	TTL  *int `json:"ttl"`
	Poll int  `json:"pollInterval"`
}

type classicHandle struct {
	mcp.ResultBase
	Task *classicTask `json:"task"`
}

type classicList struct {
	mcp.ResultBase
	Tasks      []*classicTask `json:"tasks"`
	NextCursor string         `json:"nextCursor,omitempty"`
}

type modernTask struct {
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
func taskOf(p *peer, run *runner.Result) (t task, poll int) {
	t, poll = task{ID: run.ID, Status: "working", Message: describe(run), Created: run.Created, Updated: run.Updated}, pollMillis
	switch {
	case run.Status == journal.Completed:
		t.Status, t.Message = "completed", ""
	case run.Status == journal.Cancelled:
		t.Status = "cancelled"
	case over(run) && p.modern && !broken(run):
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
func broken(run *runner.Result) bool {
	return run.Error != nil && (run.Error.Code == "damaged" || run.Error.Code == "crash_loop")
}

func classicTaskOf(p *peer, run *runner.Result) *classicTask {
	t, poll := taskOf(p, run)
	return &classicTask{task: t, Poll: poll}
}

// wantsTask reports whether a call is to be answered with a task. In the older era the caller
// chooses, and in the newer the server does, for a caller that takes tasks.
func (o *offer) wantsTask(p *peer) (bool, error) {
	offered := p.takesTasks()
	if !p.modern {
		offered = p.meta[taskMark] != nil
	}
	switch {
	case offered && o.TaskSupport == TaskForbidden && !p.modern:
		return false, wireError(jsonrpc.CodeMethodNotFound, "tool %s does not run as a task: leave out the task parameter", o.Tool)
	case offered || o.TaskSupport != TaskRequired || o.PMCP:
		return offered && o.TaskSupport != TaskForbidden, nil
	case p.modern:
		return false, needsTasks()
	}
	return false, wireError(jsonrpc.CodeMethodNotFound, "tool %s runs only as a task: add the task parameter", o.Tool)
}

func needsTasks() error {
	err := wireError(mcp.CodeMissingRequiredClientCapabilities, "this needs the client extension %s", mcpwire.TasksExtension)
	err.Data = []byte(`{"requiredCapabilities":{"extensions":{"` + mcpwire.TasksExtension + `":{}}}}`)
	return err
}

// createTask stores a run, and returns its handle without waiting for it.
func (h *Host) createTask(ctx context.Context, p *peer, o *offer, req *mcp.CallToolRequest) (mcp.Result, error) {
	id := runner.NewID()
	if err := h.start(ctx, p, o, req, id); errors.As(err, new(refusal)) && p.modern {
		return toolError(err), nil
	} else if err != nil {
		return nil, err
	}
	run, err := h.look(ctx, id)
	if err != nil {
		return nil, err
	}
	t, _ := taskOf(p, run)
	t.Status = "working" // however far a worker has got, the rest is for tasks/get to tell
	if p.modern {
		return &modernTask{task: t, ResultType: "task", Poll: pollMillis}, nil
	}
	return &classicHandle{Task: &classicTask{task: t, Poll: pollMillis}}, nil
}

// taskMethod serves one method in one era, for a task that is known to be the caller's.
type taskMethod func(ctx context.Context, p *peer, o *offer, params *taskParams) (mcp.Result, error)

func (h *Host) addTaskMethods() error {
	return errors.Join(
		h.addTaskMethod("tasks/get", h.getClassic, h.getModern),
		h.addTaskMethod("tasks/cancel", h.cancelClassic, h.cancelModern),
		h.addTaskMethod("tasks/result", h.awaitResult, nil),
		h.addTaskMethod("tasks/update", nil, h.update),
		mcp.AddReceivingCustomMethod(h.server, "tasks/list", h.list),
	)
}

func (h *Host) addTaskMethod(name string, classic, modern taskMethod) error {
	return mcp.AddReceivingCustomMethod(h.server, name, func(ctx context.Context, _ *mcp.ServerSession, params *taskParams) (mcp.Result, error) {
		p, serve := peerOf(ctx), classic
		if p.modern {
			serve = modern
		}
		switch {
		case serve == nil:
			return nil, wireError(jsonrpc.CodeMethodNotFound, "this protocol version has no %s", name)
		case p.modern && !p.takesTasks():
			return nil, needsTasks()
		case p.modern && p.header != nil && p.header.Get("Mcp-Name") != params.TaskID:
			return nil, wireError(mcp.CodeHeaderMismatch, "the Mcp-Name header must hold the task's ID")
		}
		o, err := h.own(ctx, p, params.TaskID)
		if err != nil {
			return nil, err
		}
		return serve(ctx, p, o, params)
	})
}

func (h *Host) getClassic(ctx context.Context, p *peer, _ *offer, params *taskParams) (mcp.Result, error) {
	run, err := h.look(ctx, params.TaskID)
	if err != nil {
		return nil, err
	}
	return classicTaskOf(p, run), nil
}

func (h *Host) getModern(ctx context.Context, p *peer, o *offer, params *taskParams) (mcp.Result, error) {
	run, err := h.look(ctx, params.TaskID)
	if err != nil {
		return nil, err
	}
	t := &modernTask{ResultType: "complete"}
	switch t.task, t.Poll = taskOf(p, run); t.Status {
	case "completed":
		t.Result = o.result(run, true)
		t.Result.Meta = nil // the task's ID stands beside it
	case "failed":
		t.Error = wireError(jsonrpc.CodeInternalError, "%s", t.Message)
	case "input_required":
		if t.InputRequests, err = h.requests(ctx, p, p.owes(run)); len(t.InputRequests) == 0 {
			t.Status = "working"
		}
	}
	return t, err
}

func (h *Host) awaitResult(ctx context.Context, p *peer, o *offer, params *taskParams) (mcp.Result, error) {
	defer h.reportProgress(ctx, p, params.TaskID)()
	run, err := h.converse(ctx, p, params.TaskID, true)
	if err != nil {
		return nil, err
	}
	return o.result(run, true), nil
}

func (h *Host) update(ctx context.Context, p *peer, _ *offer, params *taskParams) (mcp.Result, error) {
	responses := mcp.InputResponseMap{}
	for key, response := range params.InputResponses {
		var one mcp.InputResponseMap
		if responses[key] = (unreadable{}); json.Unmarshal(encode(object{key: response}), &one) == nil {
			responses[key] = one[key]
		}
	}
	return &acknowledgement{ResultType: "complete"}, h.step(ctx, p, params.TaskID, responses)
}

// unreadable stands for a response of no known kind, which is a fault only if it was asked for.
type unreadable struct{ mcp.InputResponse }

func (h *Host) cancelModern(ctx context.Context, _ *peer, _ *offer, params *taskParams) (mcp.Result, error) {
	return &acknowledgement{ResultType: "complete"}, h.cancel(ctx, params.TaskID)
}

func (h *Host) cancelClassic(ctx context.Context, p *peer, o *offer, params *taskParams) (mcp.Result, error) {
	row, err := h.runner.Get(ctx, params.TaskID)
	if err != nil {
		return nil, err
	}
	if row.State == store.Ended {
		return nil, wireError(jsonrpc.CodeInvalidParams, "task %s has already ended", row.ID)
	}
	if err := h.cancel(ctx, row.ID); err != nil {
		return nil, err
	}
	return h.getClassic(ctx, p, o, params)
}

// list returns the caller's tasks, the latest first. Anonymous callers get none: all that
// keeps one from another's task is not knowing its ID.
func (h *Host) list(ctx context.Context, _ *mcp.ServerSession, params *taskParams) (*classicList, error) {
	p, page := peerOf(ctx), &classicList{Tasks: []*classicTask{}}
	switch {
	case p.modern:
		return nil, wireError(jsonrpc.CodeMethodNotFound, "this protocol version has no tasks/list")
	case p.name == anonymous:
		return page, nil
	case params.Cursor != "":
		if row, err := h.runner.Get(ctx, params.Cursor); err != nil || row.Owner != p.name {
			return nil, wireError(jsonrpc.CodeInvalidParams, "the cursor is not valid: list from the start")
		}
	}
	runs, err := h.runner.List(ctx, store.Filter{Owner: &p.name, TopLevel: true, Before: params.Cursor, Limit: tasksPerPage}, "")
	for _, run := range runs {
		if h.byAgent[run.Agent] != nil {
			page.Tasks = append(page.Tasks, classicTaskOf(p, run))
		}
	}
	if len(runs) == tasksPerPage {
		page.NextCursor = runs[tasksPerPage-1].ID
	}
	return page, err
}
