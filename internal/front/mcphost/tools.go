package mcphost

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// object is a JSON object whose values stay as they were written.
type object = map[string]json.RawMessage

const (
	messageSchema = `{"type":"string","description":"What to ask the agent."}`
	threadSchema  = `{"type":"string","description":"Names a conversation. Calls with the same name share their history."}`
)

// offer is an agent as a tool. MCP's arguments and structured results are objects, so a
// contract for anything else sits under "message" or "result".
type offer struct {
	Agent
	wrapsInput, wrapsOutput bool
	threadKeys              []string // the arguments that name a thread and are no part of the input
}

func newOffer(a Agent) (*offer, *mcp.Tool, error) {
	a.Tool, a.TaskSupport = cmp.Or(a.Tool, a.Name), cmp.Or(a.TaskSupport, TaskOptional)
	threadKeys := []string{"thread"}
	if a.PMCP {
		a.TaskSupport, threadKeys = TaskRequired, []string{"run_id", "conversation_id"}
	}
	if a.Member {
		threadKeys = nil
	}
	if a.TaskSupport != TaskOptional && a.TaskSupport != TaskRequired && a.TaskSupport != TaskForbidden {
		return nil, nil, fmt.Errorf("task support is %q: use optional, required or forbidden", a.TaskSupport)
	}
	o := &offer{Agent: a}
	var input, properties object
	if input, o.wrapsInput = asObject(a.Input, "message"); a.Input == nil {
		input, _ = asObject(json.RawMessage(messageSchema), "message")
	}
	if json.Unmarshal(input["properties"], &properties) != nil || properties == nil {
		properties = object{}
	}
	for _, key := range threadKeys {
		if properties[key] == nil {
			properties[key], o.threadKeys = json.RawMessage(threadSchema), append(o.threadKeys, key)
		}
	}
	input["properties"] = encode(properties)
	spec := tool.Spec{Name: a.Tool, Description: cmp.Or(a.Description, "Run the "+a.Name+" agent."), Input: encode(input)}
	if a.Output != nil && !a.PMCP {
		var output object
		output, o.wrapsOutput = asObject(a.Output, "result")
		spec.Output = encode(output)
	}
	return o, mcpwire.Tool(spec), nil
}

// asObject returns schema if it is an object's, and otherwise that of an object with it under key.
func asObject(schema json.RawMessage, key string) (fields object, wrapped bool) {
	if json.Unmarshal(schema, &fields) == nil && string(fields["type"]) == `"object"` {
		return fields, false
	}
	if fields != nil && fields["$id"] == nil && bytes.Contains(schema, []byte(`"$ref"`)) {
		fields["$id"] = encode("urn:troupe:" + runner.HashID(string(schema))) // so that "#" still means this schema
		schema = encode(fields)
	}
	return object{"type": encode("object"), "properties": encode(object{key: schema}), "required": encode([]string{key})}, true
}

// encode is for values that are made of JSON's own types.
func encode(v any) json.RawMessage {
	data, _ := journal.Marshal(v)
	return data
}

// input reads a call's arguments. The runner checks them against the contract.
func (o *offer) input(arguments json.RawMessage) (runner.Input, error) {
	in := runner.Input{Agent: o.Name, Limits: o.Limits}
	var args object
	if len(arguments) > 0 && json.Unmarshal(arguments, &args) != nil {
		return in, errors.New("the arguments must be a JSON object")
	}
	for _, key := range o.threadKeys {
		var thread string
		if args[key] != nil && json.Unmarshal(args[key], &thread) != nil {
			return in, fmt.Errorf("'%s' must be a string", key)
		}
		in.Thread = cmp.Or(in.Thread, thread)
		delete(args, key)
	}
	if o.PMCP && in.Thread == "" {
		in.Thread = "run-" + uuid.NewString()
	}
	text, err := o.text(args)
	in.Parts = []model.Part{model.Text(text)}
	return in, err
}

func (o *offer) text(args object) (string, error) {
	if !o.wrapsInput {
		if len(args) == 0 {
			return "{}", nil
		}
		return string(encode(args)), nil
	}
	var text string
	isText := json.Unmarshal(args["message"], &text) == nil && strings.TrimSpace(text) != ""
	switch {
	case isText && (o.Input == nil || !json.Valid([]byte(text))):
		return text, nil
	case o.Input != nil && args["message"] != nil:
		return string(args["message"]), nil
	}
	return "", errors.New("missing required 'message' string")
}

// followed reports whether the tool comes with the status tool.
func (o *offer) followed() bool { return o.TaskSupport != TaskRequired && !o.Member }

// result is what a caller gets for a run that has ended, or that must go on without it.
func (o *offer) result(run *runner.Result, asTask bool) *mcp.CallToolResult {
	text := describe(run)
	r := tool.Text(text)
	switch {
	case stalled(run) && o.followed():
		r = tool.Error(fmt.Sprintf("%s\nA new call would repeat what the run has done. To go on from where it stopped, call %s {\"run\":%q}.", text, statusTool, run.ID))
	case stalled(run):
		r.IsError = true
	case !run.Ended && o.Member:
		r = tool.Text(text + "\nThe run is not over, so do not start it again. Follow it as the task " + run.ID + ".")
	case !run.Ended:
		r = tool.Text(fmt.Sprintf("%s\nThe run is not over, so do not start it again. Follow it with %s {\"run\":%q}.", text, statusTool, run.ID))
		// A client refuses any success that does not meet the tool's output schema.
		if r.IsError = o.Output != nil; !r.IsError {
			r.Structured = encode(map[string]any{"run": run.ID, "status": run.Status})
		}
	case run.Status != journal.Completed:
		r.IsError = true
	case o.Member:
		r.Structured = encode(map[string]string{"runId": run.ID, "text": text})
	case o.PMCP:
		if r.Structured = encode(map[string]string{"runId": run.Thread, "text": text}); !asTask {
			r.Content = nil
		}
	case o.wrapsOutput:
		r.Structured = encode(object{"result": run.Output})
	case o.Output != nil:
		r.Structured = run.Output
	}
	result := mcpwire.CallResult(r)
	result.Meta = relatedTo(run.ID)
	return result
}

func relatedTo(task string) mcp.Meta {
	return mcp.Meta{mcpwire.RelatedTaskKey: map[string]any{"taskId": task}}
}

// describe returns a run's answer, or says why there is none.
func describe(run *runner.Result) string {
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
		case isApproval(w):
			owed[i] = fmt.Sprintf("%s to decide on %s (%s)", who, w.Tool, w.ID)
		default:
			owed[i] = fmt.Sprintf("%s to answer a question (%s)", who, w.ID)
		}
	}
	return fmt.Sprintf("Run %s is waiting for %s.", run.ID, strings.Join(owed, ", and for "))
}
