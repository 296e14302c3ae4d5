package mcphost

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// object is a JSON object whose values stay as they were written.
type object = map[string]json.RawMessage

const (
	messageSchema = `{"type":"string","description":"What to ask the agent."}`
	threadSchema  = `{"type":"string","description":"Names a conversation. Calls with the same name share their history."}`
)

// Agent is one of the service's agents, offered as a tool.
type Agent struct {
	service.Agent
	Tool string // the tool's name, if not the agent's
	// Dialect, if set, gives the tool another form than troupe's own.
	*Dialect
}

// Dialect is a form that an agent's tool can have.
type Dialect struct {
	// ThreadKeys are the arguments that name a thread. One that the agent's input contract has is left to that.
	ThreadKeys []string
	// TaskSupport is what the tool says of tasks in 2025-11-25. Either way it takes both tasks and plain calls.
	TaskSupport string
	// StatusTool offers run_status beside the tool. Without it, a run that outlasts its call is followed as a task.
	StatusTool bool
	// Prepare, if set, sees each call before its run is stored. It refuses the call, or adds to the request.
	Prepare func(*mcp.CallToolRequest, *service.Request) error
	// Answer, if set, gives the result of a completed run. The tool then declares no output schema.
	Answer func(run *service.Result, asTask bool) *tool.Result
}

var ownDialect = &Dialect{ThreadKeys: []string{"thread"}, TaskSupport: "optional", StatusTool: true}

// hostedAgent is an Agent with its schemas worked out. MCP's arguments and structured results are
// objects, so a contract for anything else sits under "message" or "result".
type hostedAgent struct {
	Agent
	wrapsInput, wrapsOutput bool
	threadKeys              []string // those of the dialect that are no part of the input
	arguments               []string // all that the tool's schema names
}

func newHostedAgent(a Agent) (*hostedAgent, tool.Spec) {
	a.Tool = cmp.Or(a.Tool, a.Name)
	a.Dialect = cmp.Or(a.Dialect, ownDialect)
	agent := &hostedAgent{Agent: a}

	contract := a.Input
	if contract == nil {
		contract = json.RawMessage(messageSchema)
	}
	var input, properties object
	input, agent.wrapsInput = asObject(contract, "message")
	if json.Unmarshal(input["properties"], &properties) != nil || properties == nil {
		properties = object{}
	}
	for _, key := range a.ThreadKeys {
		if properties[key] == nil {
			properties[key] = json.RawMessage(threadSchema)
			agent.threadKeys = append(agent.threadKeys, key)
		}
	}
	input["properties"] = encode(properties)
	agent.arguments = slices.Sorted(maps.Keys(properties))

	spec := tool.Spec{Name: a.Tool, Description: cmp.Or(a.Description, "Run the "+a.Name+" agent."), Input: encode(input)}
	if a.Output != nil && a.Answer == nil {
		var output object
		output, agent.wrapsOutput = asObject(a.Output, "result")
		spec.Output = encode(output)
	}
	return agent, spec
}

// asObject returns schema if it is an object's, and otherwise that of an object with it under key.
func asObject(schema json.RawMessage, key string) (fields object, wrapped bool) {
	if json.Unmarshal(schema, &fields) == nil && string(fields["type"]) == `"object"` {
		return fields, false
	}
	if fields != nil && fields["$id"] == nil && bytes.Contains(schema, []byte(`"$ref"`)) {
		fields["$id"] = encode(fmt.Sprintf("urn:troupe:%x", sha256.Sum256(schema))) // so that "#" still means this schema
		schema = encode(fields)
	}
	return object{"type": encode("object"), "properties": encode(object{key: schema}), "required": encode([]string{key})}, true
}

// encode is for values that are made of JSON's own types.
func encode(v any) json.RawMessage {
	data, _ := plainjson.Marshal(v)
	return data
}

// request reads a call. The service checks its input against the agent's contract.
func (a *hostedAgent) request(call *mcp.CallToolRequest) (service.Request, error) {
	req := service.Request{Agent: a.Name, Labels: mcpwire.LabelsOf(call.Params.Meta)}
	var args object
	if raw := call.Params.Arguments; len(raw) > 0 && json.Unmarshal(raw, &args) != nil {
		return req, errors.New("the arguments must be a JSON object")
	}
	if err := a.checkNames(args); err != nil {
		return req, err
	}
	for _, key := range a.threadKeys {
		var thread string
		if args[key] != nil && json.Unmarshal(args[key], &thread) != nil {
			return req, fmt.Errorf("'%s' must be a string", key)
		}
		req.Thread = cmp.Or(req.Thread, thread)
		delete(args, key)
	}
	text, err := a.text(args)
	if err != nil {
		return req, err
	}
	req.Parts = []model.Part{model.Text(text)}
	if a.Prepare != nil {
		err = a.Prepare(call, &req)
	}
	return req, err
}

// checkNames refuses an argument that would be lost. Where the arguments are the agent's input, its contract
// judges them, but a mistyped thread would pass for input and start the conversation afresh.
func (a *hostedAgent) checkNames(args object) error {
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if slices.Contains(a.arguments, name) {
			continue
		}
		// Only a name of about the same length is a typo: "thread_title" may well be input.
		near, found := suggest.Nearest(name, a.threadKeys)
		mistyped := found && len(name) <= len(near)+len("_id")
		if a.wrapsInput || mistyped {
			return fmt.Errorf("there is no argument %.80q%s", name, suggest.Hint(name, a.arguments))
		}
	}
	return nil
}

func (a *hostedAgent) text(args object) (string, error) {
	if !a.wrapsInput {
		if len(args) == 0 {
			return "{}", nil
		}
		return string(encode(args)), nil
	}
	var text string
	isText := json.Unmarshal(args["message"], &text) == nil && strings.TrimSpace(text) != ""
	switch {
	case isText:
		return text, nil
	case a.Input != nil && args["message"] != nil:
		return string(args["message"]), nil
	}
	return "", errors.New("missing required 'message' string")
}
