package model

import "encoding/json"

// Controls are what a caller outside any run asks of one reply, as a client of the gateway does.
//
// A request that has them is sent as it stands: nothing in it is left out to get past a refusal. A Model
// that cannot send one fails with the code [Unsupported]. The exceptions are those that show in the
// reply, which troupe checks there: MustCall, OneCall, Stop and a strict [Tool].
type Controls struct {
	MustCall bool     // the reply calls one of the tools
	OneCall  bool     // the reply makes at most one call
	Stop     []string // the reply ends before the first of these texts
	Format   *Format  // nil for plain text

	TopP             *float64
	TopK             *int
	Seed             *int64
	FrequencyPenalty float64
	PresencePenalty  float64
	LogitBias        map[string]float64 // by token ID

	ReasoningEffort string // replaces the model's own setting
	Verbosity       string // low, medium or high
}

// Format asks for a reply in JSON. Unlike [Request.Output], it is never changed or left out.
type Format struct {
	Schema      json.RawMessage // nil allows any JSON object
	Name        string
	Description string
	Strict      bool // the reply must meet Schema exactly
}

// Unsupported is the [Error.Code] of a request that asks for what its model cannot do.
const Unsupported = "unsupported_parameter"
