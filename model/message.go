package model

import "encoding/json"

// Role says who a message is from.
type Role string

// The roles. Instructions are not a message.
const (
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// Message is one entry of a conversation.
//
// In a request from the runner, an assistant message has at least one part, and is
// followed at once by exactly one ToolResult message for each of its calls, in order.
// Call IDs are unique and not empty, and arguments are a JSON object.
type Message struct {
	Role  Role
	Parts []Part

	// Source is the Info.Name of the model that wrote an assistant message. The
	// Opaque data of its parts goes back to that model and to no other.
	Source string

	// For a ToolResult: the call that it answers.
	CallID  string
	Tool    string
	IsError bool
	// Pending says that the call is still waiting, and Parts only tell of that.
	// A later message repeats the call, and has its result.
	Pending bool
}

// PartType says which fields of a Part are set.
type PartType string

// The kinds of part.
const (
	TextPart     PartType = "text"     // Text
	MediaPart    PartType = "media"    // MIME and Data, and Name if it has one
	ThinkingPart PartType = "thinking" // Text, which may be empty
	CallPart     PartType = "call"     // ID, Name, and Arguments or Text
)

// Part is a piece of a message or of a tool's result.
type Part struct {
	Type PartType `json:"type"`
	Text string   `json:"text,omitempty"`

	MIME string `json:"mime,omitempty"`
	Data []byte `json:"data,omitempty"`

	// ID is the provider's ID of a call. In a Reply it may be empty or repeated.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Arguments is a call's JSON object, digit for digit. If the model wrote anything
	// else, Arguments is nil and Text holds what it wrote.
	Arguments json.RawMessage `json:"arguments,omitempty"`

	// Opaque is JSON that the provider wants back with this part, such as a signature.
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Text returns a text part.
func Text(s string) Part { return Part{Type: TextPart, Text: s} }

// TextOf joins the text parts, with a line break between two.
func TextOf(parts []Part) string {
	if len(parts) == 1 && parts[0].Type == TextPart {
		return parts[0].Text
	}
	var text []byte
	for _, p := range parts {
		if p.Type != TextPart || p.Text == "" {
			continue
		}
		if len(text) > 0 {
			text = append(text, '\n')
		}
		text = append(text, p.Text...)
	}
	return string(text)
}
