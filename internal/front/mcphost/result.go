package mcphost

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/tool"
)

// result is what a caller gets for a run that has ended, or that must go on without it.
func (a *hostedAgent) result(run *service.Result, asTask bool) *mcp.CallToolResult {
	var r *tool.Result
	switch {
	case stalled(run) && a.StatusTool:
		r = tool.Error(describe(run) + "\nA new call would repeat what the run has done. " +
			"To go on from where it stopped, call " + statusCall(run) + ".")
	case !over(run):
		r = a.unfinished(run)
	case run.Status != journal.Completed:
		r = tool.Error(describe(run))
	case a.Answer != nil:
		r = a.Answer(run, asTask)
	default:
		r = a.completed(run)
	}
	result := mcpwire.CallResult(r)
	result.Meta = mcpwire.WithLabels(relatedTo(run.ID), journal.LabelsOf(run.Marks))
	return result
}

func (a *hostedAgent) completed(run *service.Result) *tool.Result {
	r := tool.Text(run.Text())
	r.Content = append(r.Content, run.Media...)
	switch {
	case a.wrapsOutput:
		r.Structured = encode(object{"result": run.Output})
	case a.Output != nil:
		r.Structured = run.Output
	}
	return r
}

func (a *hostedAgent) unfinished(run *service.Result) *tool.Result {
	text := describe(run) + "\nThe run is not over, so do not start it again. "
	if !a.StatusTool {
		return tool.Text(text + "Follow it as the task " + run.ID + ".")
	}
	text += "Follow it with " + statusCall(run) + "."
	if a.Output != nil {
		return tool.Error(text) // a client refuses any success that does not meet the tool's output schema
	}
	r := tool.Text(text)
	r.Structured = encode(map[string]any{"run": run.ID, "status": run.Status})
	return r
}

func statusCall(run *service.Result) string { return fmt.Sprintf(`%s {"run":%q}`, statusTool, run.ID) }

func relatedTo(task string) mcp.Meta {
	return mcp.Meta{mcpwire.RelatedTaskKey: map[string]any{"taskId": task}}
}

// describe returns a run's answer, or says why there is none.
func describe(run *service.Result) string {
	switch {
	case run.Status == journal.Completed:
		return run.Text()
	case run.Status == journal.LimitReached && (run.Limit == "turns" || run.Limit == "tokens"):
		return "agent stopped: iteration/token limit reached (" + run.Limit + ")"
	case run.Status == journal.LimitReached:
		return "agent stopped: limit reached (" + run.Limit + ")"
	case run.Status == journal.Cancelled:
		return "agent stopped: the run was cancelled"
	case run.Status == journal.RetryRequired && run.Error != nil:
		return "agent paused: retry required (" + run.Error.Message + ")"
	case run.Error != nil:
		return "agent failed: " + run.Error.Message
	case len(run.Waiting) == 0:
		return fmt.Sprintf("Run %s is %s, after %d turns and %d tool calls.", run.ID, run.Status, run.Turns, run.ToolCalls)
	}
	owed := make([]string, len(run.Waiting))
	for i, w := range run.Waiting {
		switch who := cmp.Or(w.Role, "a person"); {
		case w.Kind == journal.Completion:
			owed[i] = "a reply from the caller's model"
		case isApproval(w) && w.Tool != "":
			owed[i] = fmt.Sprintf("%s to decide on %s (%s)", who, w.Tool, w.ID)
		case w.URL != "": // a client that opens no links may show nothing but this text
			owed[i] = fmt.Sprintf("%s to open %s (%s: %s)", who, w.URL, w.ID, w.Message)
		default:
			owed[i] = fmt.Sprintf("%s to answer a question (%s)", who, w.ID)
		}
	}
	return fmt.Sprintf("Run %s is waiting for %s.", run.ID, strings.Join(owed, ", and for "))
}
