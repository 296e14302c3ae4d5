package agui

import "encoding/json"

const protocolVersion = "1.0"

// event has the fields of every event that troupe sends. Each type sets its own.
type event struct {
	Type string `json:"type"`

	Thread  string          `json:"threadId,omitempty"`
	Run     string          `json:"runId,omitempty"`
	Version string          `json:"protocolVersion,omitempty"`
	Outcome *outcome        `json:"outcome,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Code    string          `json:"code,omitempty"`
	Message string          `json:"message,omitempty"`

	MessageID string `json:"messageId,omitempty"`
	Role      string `json:"role,omitempty"`
	Delta     string `json:"delta,omitempty"`
	Messages  []any  `json:"messages,omitzero"`

	ToolCall      string  `json:"toolCallId,omitempty"`
	ToolName      string  `json:"toolCallName,omitempty"`
	ParentMessage string  `json:"parentMessageId,omitempty"`
	Content       *string `json:"content,omitempty"`

	Step       string `json:"stepName,omitempty"`
	Subagent   string `json:"subagentRunId,omitempty"`
	Name       string `json:"name,omitempty"`
	ParentCall string `json:"parentToolCallId,omitempty"`

	Metadata map[string]string `json:"metadata,omitempty"`
}

type outcome struct {
	Type       string      `json:"type"`
	Interrupts []interrupt `json:"interrupts,omitempty"`
}

const (
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
)

type message struct {
	ID       string      `json:"id"`
	Role     string      `json:"role"`
	Content  any         `json:"content,omitempty"` // a string or, from a user, contentParts
	Calls    []*toolCall `json:"toolCalls,omitempty"`
	ToolCall string      `json:"toolCallId,omitempty"`
}

type toolCall struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function function `json:"function"`

	reply string // the ID of the message that it is in
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}
