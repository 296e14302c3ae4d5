//nolint:staticcheck // Sampling is deprecated in 2026-07-28, and still part of it.
package mcpwire

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/model"
)

// defaultMaxTokens is asked for when a request sets no cap, since sampling requires one.
const defaultMaxTokens = 4096

// SamplingParams asks an MCP client for the reply to req. Sampling has no field for
// req.Output, and the SDK leaves out a temperature of zero.
func SamplingParams(req *model.Request) *mcp.CreateMessageWithToolsParams {
	params := &mcp.CreateMessageWithToolsParams{
		SystemPrompt: req.Instructions,
		MaxTokens:    int64(cmp.Or(req.MaxTokens, defaultMaxTokens)),
		Messages:     make([]*mcp.SamplingMessageV2, 0, len(req.Messages)),
	}
	if req.Temperature != nil {
		params.Temperature = *req.Temperature
	}
	if c := req.Controls; c != nil {
		params.StopSequences = c.Stop
		if c.MustCall {
			params.ToolChoice = &mcp.ToolChoice{Mode: "required"}
		}
	}
	for _, t := range req.Tools {
		offered := &mcp.Tool{Name: t.Name, Description: t.Description, InputSchema: objectSchema(t.Input)}
		params.Tools = append(params.Tools, offered)
	}
	for i, m := range req.Messages {
		if m.Role != model.ToolResult {
			message := &mcp.SamplingMessageV2{Role: mcp.Role(m.Role), Content: samplingContent(m.Parts)}
			params.Messages = append(params.Messages, message)
			continue
		}
		if i == 0 || req.Messages[i-1].Role != model.ToolResult {
			params.Messages = append(params.Messages, &mcp.SamplingMessageV2{Role: "user"})
		}
		results := params.Messages[len(params.Messages)-1]
		result := &mcp.ToolResultContent{ToolUseID: m.CallID, Content: Content(m.Parts), IsError: m.IsError}
		results.Content = append(results.Content, result)
	}
	return params
}

// samplingContent converts a message's parts to the blocks that sampling allows: at least one.
func samplingContent(parts []model.Part) []mcp.Content {
	var content []mcp.Content
	for _, p := range parts {
		if p.Type == model.CallPart {
			content = append(content, &mcp.ToolUseContent{ID: p.ID, Name: p.Name, Input: rawFields(p.Arguments)})
			continue
		}
		for _, block := range Content([]model.Part{p}) {
			if _, ok := block.(*mcp.EmbeddedResource); ok {
				note := fmt.Sprintf("[%s of %d bytes, which sampling cannot carry]", p.MIME, len(p.Data))
				block = &mcp.TextContent{Text: note}
			}
			content = append(content, block)
		}
	}
	if content == nil {
		return []mcp.Content{&mcp.TextContent{}}
	}
	return content
}

// rawFields splits an object without decoding its values, so that numbers keep their digits.
func rawFields(object json.RawMessage) map[string]any {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(object, &fields) // arguments that are not an object are sent as none
	input := make(map[string]any, len(fields))
	for name, value := range fields {
		input[name] = value
	}
	return input
}

// Request reads a sampling request, and refuses a conversation that no provider would take.
func Request(params *mcp.CreateMessageWithToolsParams) (*model.Request, error) {
	req := &model.Request{Instructions: params.SystemPrompt, MaxTokens: int(max(params.MaxTokens, 0))}
	if params.Temperature != 0 {
		req.Temperature = &params.Temperature
	}
	for _, t := range params.Tools {
		if t != nil && (params.ToolChoice == nil || params.ToolChoice.Mode != "none") {
			offered := model.Tool{Name: t.Name, Description: t.Description, Input: encodeObject(t.InputSchema)}
			req.Tools = append(req.Tools, offered)
		}
	}
	mustCall := len(req.Tools) > 0 && params.ToolChoice != nil && params.ToolChoice.Mode == "required"
	stops := slices.DeleteFunc(slices.Clone(params.StopSequences), func(stop string) bool { return stop == "" })
	if mustCall || len(stops) > 0 {
		req.Controls = &model.Controls{MustCall: mustCall, Stop: stops}
	}
	var open []model.Part // the calls that the next message must answer
	for i, m := range params.Messages {
		messages, err := readMessage(m, open)
		if err != nil {
			return nil, fmt.Errorf("sampling message %d: %w", i+1, err)
		}
		req.Messages = append(req.Messages, messages...)
		last := messages[len(messages)-1]
		open = slices.DeleteFunc(slices.Clone(last.Parts), func(p model.Part) bool { return p.Type != model.CallPart })
	}
	switch {
	case len(req.Messages) == 0:
		return nil, errors.New("the sampling request has no messages")
	case len(open) > 0:
		return nil, fmt.Errorf("tool use %q has no result", open[0].ID)
	}
	return req, nil
}

// readMessage returns the results of the open calls in order, then whatever else m says.
func readMessage(m *mcp.SamplingMessageV2, open []model.Part) ([]*model.Message, error) {
	if m == nil || len(m.Content) == 0 || m.Role != "user" && m.Role != "assistant" {
		return nil, errors.New("it needs content, and the role user or assistant")
	}
	rest := &model.Message{Role: model.Role(m.Role)}
	results := map[string]*mcp.ToolResultContent{}
	for _, block := range m.Content {
		if result, ok := block.(*mcp.ToolResultContent); ok {
			results[result.ToolUseID] = result
			continue
		}
		part := Part(block)
		if part.Type == model.CallPart && (rest.Role != model.Assistant || part.ID == "") {
			return nil, errors.New("a tool use needs an id, and the role assistant")
		}
		rest.Parts = append(rest.Parts, part)
	}
	var messages []*model.Message
	for _, call := range open {
		result, ok := results[call.ID]
		if !ok {
			return nil, fmt.Errorf("tool use %q has no result", call.ID)
		}
		delete(results, call.ID)
		messages = append(messages, &model.Message{
			Role: model.ToolResult, CallID: call.ID, Tool: call.Name,
			Parts: Parts(result.Content), IsError: result.IsError,
		})
	}
	if len(results) > 0 {
		return nil, errors.New("a tool result answers no tool use of the message before")
	}
	if len(rest.Parts) > 0 {
		messages = append(messages, rest)
	}
	return messages, nil
}

// SamplingResult answers a sampling request with the reply of the model called name.
// A reply without calls is one block where it can be, since older servers take no more.
func SamplingResult(reply *model.Reply, name string) *mcp.CreateMessageWithToolsResult {
	result := &mcp.CreateMessageWithToolsResult{Role: "assistant", Model: name, StopReason: string(reply.Stop)}
	parts, calls, media := slices.Clone(reply.Parts), false, false
	seen := map[string]bool{"": true}
	for i, p := range parts {
		media = media || p.Type == model.MediaPart
		if p.Type == model.CallPart {
			if seen[p.ID] {
				parts[i].ID = "call_" + rand.Text()
			}
			seen[p.ID], calls = true, true
		}
	}
	if !calls && !media {
		parts = []model.Part{model.Text(model.TextOf(parts))}
	}
	result.Content = samplingContent(parts)
	switch {
	case reply.Stop == model.StopLength, reply.Stop == model.StopWindow:
		result.StopReason = "maxTokens"
	case reply.Stop == model.StopEnd && calls:
		result.StopReason = "toolUse"
	case reply.Stop == model.StopEnd:
		result.StopReason = "endTurn"
	}
	return result
}

// Reply reads a sampling result. MCP reports no usage.
func Reply(result *mcp.CreateMessageWithToolsResult) *model.Reply {
	reply := &model.Reply{Parts: Parts(result.Content), Stop: model.Stop(result.StopReason)}
	// The field is an open string, and clients pass on their provider's spelling.
	switch result.StopReason {
	case "", "endTurn", "stopSequence", "toolUse", "end_turn", "stop_sequence", "tool_use", "stop", "tool_calls":
		reply.Stop = model.StopEnd
	case "maxTokens", "max_tokens":
		reply.Stop = model.StopLength
	case "contentFilter":
		reply.Stop = model.StopFiltered
	}
	return reply
}
