package wiretest

import (
	"encoding/json"
	"strings"

	"github.com/troupe/troupe/model"
)

// Signature is what a server signs thinking and calls with.
const Signature = "c2lnbmVk"

type (
	object = map[string]any
	list   = []any
)

// Stream returns an answer as the body of a streamed response.
func Stream(format Format, a Answer) string {
	s := &stream{Answer: a}
	writers := map[Format]func(){
		Chat: s.chat, Responses: s.responses, Anthropic: s.anthropic, Gemini: s.gemini, Ollama: s.ollama,
	}
	writers[format]()
	return s.out.String()
}

type stream struct {
	Answer
	out strings.Builder
}

func encode(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func (s *stream) data(chunk object) { s.out.WriteString("data: " + encode(chunk) + "\n\n") }

func (s *stream) event(kind string, fields object) {
	fields["type"] = kind
	s.out.WriteString("event: " + kind + "\n")
	s.data(fields)
}

func (s *stream) reason(end, length string) string {
	if s.Stop == model.StopLength {
		return length
	}
	return end
}

// halves cuts text in two, as a stream would.
func halves(text string) []string {
	if text == "" {
		return nil
	}
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

// parsed returns arguments for a format that sends them as JSON and not as text.
func parsed(arguments string) any {
	if json.Valid([]byte(arguments)) {
		return json.RawMessage(arguments)
	}
	return arguments
}

func (s *stream) chat() {
	send := func(delta object, finish any) {
		choice := object{"index": 0, "delta": delta, "finish_reason": finish}
		s.data(object{"id": "c", "object": "chat.completion.chunk", "choices": list{choice}})
	}
	send(object{"role": "assistant", "content": ""}, nil)
	for _, piece := range halves(s.Thinking) {
		send(object{"reasoning_content": piece}, nil)
	}
	for _, piece := range halves(s.Text) {
		send(object{"content": piece}, nil)
	}
	end := "stop"
	for i, c := range s.Calls {
		end = "tool_calls"
		opening := object{"index": i, "id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": ""}}
		send(object{"tool_calls": list{opening}}, nil)
		for _, piece := range halves(c.Arguments) {
			send(object{"tool_calls": list{object{"index": i, "function": object{"arguments": piece}}}}, nil)
		}
	}
	send(object{}, s.reason(end, "length"))
	s.data(object{"id": "c", "choices": list{}, "usage": object{
		"prompt_tokens": s.Usage.InputTokens, "completion_tokens": s.Usage.OutputTokens,
		"prompt_tokens_details": object{"cached_tokens": s.Usage.CachedInputTokens},
	}})
	s.out.WriteString("data: [DONE]\n\n")
}

func (s *stream) responses() {
	output := list{}
	send := func(deltaKind, text string, item object) {
		for _, piece := range halves(text) {
			s.event(deltaKind, object{"output_index": len(output), "delta": piece})
		}
		s.event("response.output_item.done", object{"output_index": len(output), "item": item})
		output = append(output, item)
	}
	s.event("response.created", object{"response": object{"status": "in_progress", "error": nil, "output": list{}}})
	if s.Thinking != "" {
		send("response.reasoning_summary_text.delta", s.Thinking, object{
			"type": "reasoning", "id": "rs", "encrypted_content": Signature,
			"summary": list{object{"type": "summary_text", "text": s.Thinking}},
		})
	}
	if s.Text != "" {
		send("response.output_text.delta", s.Text, object{
			"type": "message", "role": "assistant", "content": list{object{"type": "output_text", "text": s.Text}},
		})
	}
	for _, c := range s.Calls {
		item := object{"type": "function_call", "call_id": c.ID, "name": c.Name, "arguments": c.Arguments}
		send("response.function_call_arguments.delta", c.Arguments, item)
	}
	status := s.reason("completed", "incomplete")
	response := object{"status": status, "output": output, "usage": object{
		"input_tokens": s.Usage.InputTokens, "output_tokens": s.Usage.OutputTokens,
		"input_tokens_details": object{"cached_tokens": s.Usage.CachedInputTokens},
	}}
	if s.Stop == model.StopLength {
		response["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	s.event("response."+status, object{"response": response})
}

func (s *stream) anthropic() {
	index := 0
	send := func(start object, deltaKind, field, text string) {
		s.event("content_block_start", object{"index": index, "content_block": start})
		for _, piece := range halves(text) {
			s.event("content_block_delta", object{"index": index, "delta": object{"type": deltaKind, field: piece}})
		}
		if field == "thinking" {
			signing := object{"type": "signature_delta", "signature": Signature}
			s.event("content_block_delta", object{"index": index, "delta": signing})
		}
		s.event("content_block_stop", object{"index": index})
		index++
	}
	usage := object{
		"input_tokens":            s.Usage.InputTokens - s.Usage.CachedInputTokens,
		"cache_read_input_tokens": s.Usage.CachedInputTokens,
		"output_tokens":           min(s.Usage.OutputTokens, 1),
	}
	message := object{"type": "message", "role": "assistant", "content": list{}, "usage": usage}
	s.event("message_start", object{"message": message})
	s.event("ping", object{})
	if s.Thinking != "" {
		send(object{"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", s.Thinking)
	}
	if s.Text != "" {
		send(object{"type": "text", "text": ""}, "text_delta", "text", s.Text)
	}
	end := "end_turn"
	for _, c := range s.Calls {
		end = "tool_use"
		start := object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}}
		send(start, "input_json_delta", "partial_json", c.Arguments)
	}
	s.event("message_delta", object{
		"delta": object{"stop_reason": s.reason(end, "max_tokens")},
		"usage": object{"output_tokens": s.Usage.OutputTokens},
	})
	s.event("message_stop", object{})
}

func (s *stream) gemini() {
	send := func(part object) {
		s.data(object{"candidates": list{object{"content": object{"role": "model", "parts": list{part}}}}})
	}
	for _, piece := range halves(s.Thinking) {
		send(object{"text": piece, "thought": true})
	}
	for _, piece := range halves(s.Text) {
		send(object{"text": piece})
	}
	for i, c := range s.Calls {
		part := object{"functionCall": object{"id": c.ID, "name": c.Name, "args": parsed(c.Arguments)}}
		if i == 0 {
			part["thoughtSignature"] = Signature
		}
		send(part)
	}
	s.data(object{"candidates": list{object{"finishReason": s.reason("STOP", "MAX_TOKENS")}}, "usageMetadata": object{
		"promptTokenCount": s.Usage.InputTokens, "cachedContentTokenCount": s.Usage.CachedInputTokens,
		"candidatesTokenCount": s.Usage.OutputTokens,
	}})
}

func (s *stream) ollama() {
	send := func(field string, value any) {
		s.out.WriteString(encode(object{"message": object{"role": "assistant", field: value}, "done": false}) + "\n")
	}
	for _, piece := range halves(s.Thinking) {
		send("thinking", piece)
	}
	for _, piece := range halves(s.Text) {
		send("content", piece)
	}
	for _, c := range s.Calls {
		send("tool_calls", list{object{"id": c.ID, "function": object{"name": c.Name, "arguments": parsed(c.Arguments)}}})
	}
	s.out.WriteString(encode(object{
		"done": true, "done_reason": s.reason("stop", "length"),
		"prompt_eval_count": s.Usage.InputTokens, "eval_count": s.Usage.OutputTokens,
	}) + "\n")
}
