// Package model is the seam between a run and whatever writes its replies.
//
// Implement [Model] to add a provider. The runner owns retries, fallbacks and
// limits, so a Model makes one attempt and says by [Error] how it failed.
package model

import (
	"context"
	"encoding/json"
)

// Model writes the next reply of a conversation. It must be safe for concurrent use.
type Model interface {
	// Info describes the model. It is called often and must be cheap.
	Info() Info
	// Complete makes one attempt. A reply that did not arrive whole is an error.
	Complete(ctx context.Context, req *Request) (*Reply, error)
}

// Info describes a model.
type Info struct {
	Name          string // what traces and the journal call it: an alias, or PROVIDER/MODEL
	Provider      string
	ID            string // the provider's name for the model
	Host          string // the name of its endpoint's machine, if it has one
	ContextWindow int    // in tokens; zero if unknown
	MaxTokens     int    // its own cap on a reply, which takes room in the window; zero if none is set
	LongestReply  int    // in tokens, the most that it can write with no cap; zero if unknown
	Price         *Price // nil if unknown
	// Offline says that it asks no provider. Nothing is reserved for it, and its usage is never estimated.
	Offline bool
	// Scripted says that its replies are fixed beforehand. It writes summaries, for a compaction or of a
	// run that has used up its turns, only for an agent that names it for that.
	Scripted bool
}

// Request asks for one reply. A Model must not change it, apart from *Scratch.
//
// From one turn of a run to the next, unchanged messages keep their pointers and an
// unchanged tool list keeps its backing array, so each need be encoded only once.
type Request struct {
	Instructions string
	Messages     []*Message
	Tools        []Tool
	Output       json.RawMessage // JSON Schema of the final answer; the runner validates it too
	Temperature  *float64        // nil leaves it to the model
	MaxTokens    int             // cap on this reply; zero leaves it to the model
	Controls     *Controls       // nil in a run

	// Conceded is what the Model must do without, from among its earlier [Error.Concessions].
	Conceded []Concession
	// Probe says that the caller only wants to know if the request is accepted, and will not use the reply.
	Probe bool
	// Insist says that a person has asked for this attempt, so no pause that the provider asked for earlier holds it back.
	Insist bool
	// NoWait says that the caller does its own waiting. During such a pause the attempt fails at once, as a 429.
	NoWait bool

	// OnDelta, if set, receives text and thinking as they arrive, on the caller's goroutine.
	OnDelta func(Delta)
	// Scratch, if set, is a cache for one run. It is emptied whenever the run waits or moves.
	Scratch *any
}

// Tool is a tool as a model sees it. Name may hold any character: a provider with
// stricter rules maps it on the way out and back.
type Tool struct {
	Name        string
	Description string
	Input       json.RawMessage // JSON Schema
	Strict      bool            `json:",omitempty"` // a call must meet Input exactly; only beside [Controls]
}

// Delta is a piece of a reply in progress.
type Delta struct {
	Text     string
	Thinking bool
}

// Reply is what a model answered.
type Reply struct {
	Parts []Part `json:"parts,omitempty"`
	Stop  Stop   `json:"stop"`
	Usage Usage  `json:"usage"`
	// ServedBy is the name that the provider's response gives the model, which may be more exact than Info.ID.
	ServedBy string `json:"served_by,omitempty"`
	// ReasoningTokens is the part of Usage.OutputTokens that was thinking, if the provider says.
	ReasoningTokens int `json:"reasoning_tokens,omitempty"`
	// Searches counts the web searches that the provider made itself, each of which costs SearchPrice.
	Searches int `json:"searches,omitempty"`
	// StopDetail is the provider's own account of Stop, such as why it refused.
	StopDetail string `json:"stop_detail,omitempty"`
	// Citations are the sources that the provider gives for the text.
	Citations []Citation `json:"citations,omitempty"`
	// Warnings name what looked wrong but did not spoil the reply.
	Warnings []string `json:"warnings,omitempty"`
}

// Citation is a source of a reply.
type Citation struct {
	URL   string `json:"url,omitempty"`
	Title string `json:"title,omitempty"`
	Quote string `json:"quote,omitempty"` // the source's own words
}

// Stop says why a reply ended. A reason that fits no constant is passed on as the
// provider spelled it, and fails the run.
type Stop string

// The reasons that the loop knows.
const (
	StopEnd      Stop = "end"            // the model finished its turn, with or without calls
	StopLength   Stop = "length"         // cut at the output cap
	StopWindow   Stop = "context_window" // cut because the context window filled
	StopPaused   Stop = "paused"         // the provider wants the conversation sent again to go on
	StopRefusal  Stop = "refusal"
	StopFiltered Stop = "content_filter"
)

// Usage counts tokens and money. InputTokens includes those read from and written to a cache.
type Usage struct {
	InputTokens       int     `json:"input_tokens"`
	CachedInputTokens int     `json:"cached_input_tokens"`
	CacheWriteTokens  int     `json:"cache_write_tokens,omitempty"`
	OutputTokens      int     `json:"output_tokens"`
	CostUSD           float64 `json:"cost_usd"` // the runner works it out from the price, unless the Model did

	// Estimated says that some of the tokens are troupe's estimate, because the provider reported none.
	Estimated bool `json:"estimated,omitempty"`
	// Unpriced says that some of the tokens have no known price, so that CostUSD is less than the cost.
	Unpriced bool `json:"unpriced,omitempty"`
}

// Add returns the sum of two usages.
func (u Usage) Add(v Usage) Usage {
	u.InputTokens += v.InputTokens
	u.CachedInputTokens += v.CachedInputTokens
	u.CacheWriteTokens += v.CacheWriteTokens
	u.OutputTokens += v.OutputTokens
	u.CostUSD += v.CostUSD
	u.Estimated = u.Estimated || v.Estimated
	u.Unpriced = u.Unpriced || v.Unpriced
	return u
}
