package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/tool"
)

// maxInputs is how many things a server may ask for at once.
const maxInputs = 100

var declined = json.RawMessage(`{"action":"decline"}`)

// inputRequest is something that a server of 2026-07-28 needs before it can go on.
type inputRequest struct {
	Method string
	Params json.RawMessage
}

// gather puts in p the responses that need no person. It returns a result if the call cannot
// go on now: one that is parked on the other requests, or that has failed.
func (c *call) gather(requests map[string]inputRequest, p *parked) (*tool.Result, error) {
	if len(requests) > maxInputs {
		message := fmt.Sprintf("The server asked for %d inputs at once, and the limit is %d.", len(requests), maxInputs)
		return tool.Error(message), nil
	}
	p.Waits, p.Asked, p.Responses = 0, map[string]json.RawMessage{}, map[string]json.RawMessage{}
	var questions []tool.Question
	for _, key := range slices.Sorted(maps.Keys(requests)) {
		var err error
		switch request := requests[key]; request.Method {
		case methodElicit:
			var q tool.Question
			q, err = readQuestion(key, request.Params)
			questions = append(questions, q)
			p.Asked[key] = q.Schema
		case methodSample:
			p.Responses[key], err = c.sample(c.ctx, request.Params)
		case methodListRoots:
			p.Responses[key] = c.session.instance.roots()
		default:
			err = errors.New("troupe does not serve that")
		}
		if c.ctx.Err() != nil {
			return nil, context.Cause(c.ctx)
		}
		if err != nil {
			return tool.Error(fmt.Sprintf("The server needed %s, which failed: %v", requests[key].Method, err)), nil
		}
	}
	if len(questions) > 0 {
		return p.pending(0, questions), nil
	}
	return nil, nil
}

// take turns people's answers into the responses that the server gets next.
func (p *parked) take(answers map[string]tool.Answer) {
	for key, schema := range p.Asked {
		if p.Responses == nil {
			p.Responses = map[string]json.RawMessage{}
		}
		p.Responses[key] = elicitResult(answers[key], schema)
	}
	p.Asked = nil
}

func (p *parked) declined() bool {
	for _, response := range p.Responses {
		if string(response) == string(declined) {
			return true
		}
	}
	return false
}

// refused reports a JSON-RPC error to the model, unless it is 2025-11-25's way to say
// that a person must visit a page before the call is made again.
func (p *parked) refused(err *refusedError) *tool.Result {
	var data struct{ Elicitations []json.RawMessage }
	needsVisit := !p.In2026 && p.Task == "" && err.answer.Code == mcp.CodeURLElicitationRequired
	if !needsVisit || json.Unmarshal(err.answer.Data, &data) != nil {
		return tool.Error(err.Error())
	}
	*p = parked{Asked: map[string]json.RawMessage{}}
	var questions []tool.Question
	for i, raw := range data.Elicitations[:min(len(data.Elicitations), maxInputs)] {
		if q, err := readQuestion("visit-"+strconv.Itoa(i+1), raw); err == nil && q.URL != "" {
			questions = append(questions, q)
			p.Asked[q.Key] = nil // a visit has no schema
		}
	}
	if len(questions) == 0 {
		return tool.Error(err.Error())
	}
	return p.pending(0, questions)
}

// answer holds a call of 2025-11-25 open while a person or the model answers its server.
func (q question) answer(ctx context.Context, method string) (json.RawMessage, error) {
	c := q.asker
	switch {
	case method == methodElicit && (c == nil || c.Call == nil || c.Host == nil):
		return declined, nil
	case c == nil || c.Call == nil:
		return nil, invalidRequest("troupe cannot tell which run this request is for")
	}
	callCtx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)() // the server may withdraw its request
	if method == methodSample {
		return c.sample(callCtx, q.params)
	}
	ask, err := readQuestion("input", q.params)
	if err != nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}
	ask.Role = c.session.server.QuestionsBy
	c.pause()
	defer c.unpause()
	answer, err := c.Host.Ask(callCtx, ask)
	if err != nil {
		return json.RawMessage(`{"action":"cancel"}`), nil
	}
	return elicitResult(answer, ask.Schema), nil
}

func invalidRequest(message string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: message}
}

func readQuestion(key string, raw json.RawMessage) (tool.Question, error) {
	var p struct {
		Mode, Message, URL string
		RequestedSchema    json.RawMessage
	}
	if err := json.Unmarshal(raw, &p); err != nil {
		return tool.Question{}, fmt.Errorf("reading the question: %w", err)
	}
	q := tool.Question{Key: key, Message: p.Message}
	switch {
	case p.Mode == "url":
		// A person is shown this as a link, so it must not be a script or a file.
		if u, err := url.Parse(p.URL); err != nil || u.Scheme != "https" && u.Scheme != "http" {
			return q, fmt.Errorf("%q is not a web address", p.URL)
		}
		q.URL = p.URL
	case len(p.RequestedSchema) > 0 && p.RequestedSchema[0] == '{':
		q.Schema = p.RequestedSchema
	default:
		q.Schema = json.RawMessage(`{"type":"object"}`)
	}
	return q, nil
}

// elicitResult gives the server an answer, with the schema's defaults for the fields left out.
// A field that is null has been cleared, and the server gets nothing for it.
func elicitResult(answer tool.Answer, schema json.RawMessage) json.RawMessage {
	if !answer.Accepted {
		return declined
	}
	if len(schema) == 0 || string(schema) == "null" {
		return json.RawMessage(`{"action":"accept"}`)
	}
	var form struct {
		Properties map[string]struct{ Default json.RawMessage }
	}
	var given map[string]json.RawMessage
	_ = json.Unmarshal(schema, &form)          // an odd property has no default
	_ = json.Unmarshal(answer.Content, &given) // and no content is an empty form
	content := map[string]json.RawMessage{}
	for name, property := range form.Properties {
		if len(property.Default) > 0 && string(property.Default) != "null" {
			content[name] = property.Default
		}
	}
	maps.Copy(content, given)
	maps.DeleteFunc(content, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	result, _ := json.Marshal(map[string]any{"action": "accept", "content": content})
	return result
}

// sample answers the server's request with the calling agent's model.
func (c *call) sample(ctx context.Context, raw json.RawMessage) (json.RawMessage, error) {
	if !c.session.server.Sampling {
		return nil, invalidRequest("this server may not borrow the model: set `sampling: true` on it in the pack")
	}
	if c.Host == nil {
		return nil, errors.New("there is no model to borrow outside a run")
	}
	var p mcp.CreateMessageWithToolsParams //nolint:staticcheck // deprecated, and still in use
	if err := json.Unmarshal(raw, &p); err != nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}
	req, err := mcpwire.Request(&p)
	if err != nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}
	c.pause()
	defer c.unpause()
	reply, err := c.Host.Complete(ctx, req)
	if err != nil {
		return nil, err
	}
	return json.Marshal(mcpwire.SamplingResult(reply, "troupe"))
}
