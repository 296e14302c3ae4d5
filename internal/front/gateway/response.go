package gateway

import (
	"net/http"
	"time"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// Completion is OpenAI's chat completion, or one chunk of it.
type Completion struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
	// Run is where an agent's run stands.
	Run *service.Result `json:"run,omitempty"`
}

type choice struct {
	Index        int        `json:"index"`
	Message      *utterance `json:"message,omitempty"`
	Delta        *utterance `json:"delta,omitempty"`
	FinishReason *string    `json:"finish_reason"`
}

type utterance struct {
	Role      string     `json:"role,omitempty"`
	Content   *string    `json:"content,omitempty"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
	attachments
}

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
	PromptDetails    struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CostUSD *float64 `json:"cost_usd"` // null if a model has no known price
}

func usageOf(u model.Usage) *usage {
	out := &usage{
		PromptTokens:     u.InputTokens,
		CompletionTokens: u.OutputTokens,
		TotalTokens:      u.InputTokens + u.OutputTokens,
	}
	out.PromptDetails.CachedTokens = u.CachedInputTokens
	if !u.Unpriced {
		out.CostUSD = &u.CostUSD
	}
	return out
}

// ending is what a completion says besides what has been streamed.
type ending struct {
	text, thinking string
	calls          []toolCall
	attached       attachments
	reason         string
	usage          model.Usage
	run            *service.Result
}

// response writes one completion, whole or as a stream.
type response struct {
	w         http.ResponseWriter
	head      Completion
	streaming bool
	withUsage bool
	stream    *web.Stream // nil until the first chunk, so that an error can still have a status
}

func newResponse(w http.ResponseWriter, req *Request) *response {
	head := Completion{
		ID:      "chatcmpl-" + service.NewID(),
		Object:  "chat.completion",
		Created: time.Now().Unix(),
		Model:   req.Model,
	}
	if req.Stream {
		head.Object += ".chunk"
	}
	return &response{w: w, head: head, streaming: req.Stream, withUsage: req.StreamOptions.IncludeUsage}
}

func (r *response) begun() bool { return r.stream != nil }

// forbidRetry keeps OpenAI's clients from sending the request again if it fails.
func (r *response) forbidRetry() { r.w.Header().Set("X-Should-Retry", "false") }

func (r *response) close() {
	if r.begun() {
		r.stream.Close()
	}
}

// send writes a chunk. The first names the role.
func (r *response) send(delta utterance, reason *string, run *service.Result) error {
	if !r.begun() {
		r.stream = web.NewStream(r.w)
		delta.Role = "assistant"
	}
	chunk := r.head
	chunk.Choices, chunk.Run = []choice{{Delta: &delta, FinishReason: reason}}, run
	return r.stream.Send(0, "", chunk)
}

func (r *response) say(text string, thinking bool) error {
	switch {
	case text == "":
		return nil
	case thinking:
		return r.send(utterance{Reasoning: text}, nil, nil)
	}
	return r.send(utterance{Content: &text}, nil, nil)
}

func (r *response) finish(e ending) error {
	last := r.head
	last.Usage = usageOf(e.usage)
	if !r.streaming {
		message := &utterance{Role: "assistant", Content: &e.text, Reasoning: e.thinking, ToolCalls: e.calls}
		message.attachments = e.attached
		last.Choices, last.Run = []choice{{Message: message, FinishReason: &e.reason}}, e.run
		return web.WriteJSON(r.w, http.StatusOK, last)
	}
	// A stream keeps its first error, so only the last write is checked.
	_ = r.say(e.thinking, true)
	_ = r.say(e.text, false)
	if e.attached.Images != nil || e.attached.Annotations != nil {
		_ = r.send(utterance{attachments: e.attached}, nil, nil)
	}
	for i, call := range e.calls {
		call.Index = &i
		_ = r.send(utterance{ToolCalls: []toolCall{call}}, nil, nil)
	}
	_ = r.send(utterance{}, &e.reason, e.run)
	if r.withUsage {
		last.Choices = []choice{}
		_ = r.stream.Send(0, "", last)
	}
	return r.stream.Done()
}

// fail ends a stream with an error, for a client that is still there.
func (r *response) fail(e *web.Error) { _ = r.stream.Send(0, "", web.ErrorBody{Error: e}) }
