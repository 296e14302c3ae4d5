package mcpwire

import (
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/tool"
)

// Names on the wire that the SDK does not export.
const (
	// Protocol2026 is the first protocol version without sessions. Versions compare as strings.
	Protocol2026 = "2026-07-28"
	// Protocol2025 is the last version with them.
	Protocol2025 = "2025-11-25"

	// CallIDKey is the _meta key that holds a [tool.Call]'s Key.
	CallIDKey = "troupe/call-id"
	// UserKey is the _meta key that holds a [tool.Call]'s User, as a [User].
	UserKey = "troupe/user"
	// RelatedTaskKey is the _meta key that ties a message of 2025-11-25 to its task.
	RelatedTaskKey = "io.modelcontextprotocol/related-task"
	// TasksExtension is the capability by which a peer of 2026-07-28 takes tasks.
	TasksExtension = "io.modelcontextprotocol/tasks"
)

// Spec describes an MCP tool, less its effects, which [Hints.Apply] adds.
// A schema that is a json.RawMessage is kept byte for byte.
func Spec(t *mcp.Tool) tool.Spec {
	spec := tool.Spec{Name: t.Name, Description: t.Description, Input: objectSchema(encodeObject(t.InputSchema))}
	if output := encodeObject(t.OutputSchema); string(output) != "{}" {
		spec.Output = output
	}
	return spec
}

// Hints is a tool's annotations as its server sent them. The SDK's type cannot tell a hint
// that is false from one that is left out. A hint that is no boolean counts as left out.
type Hints struct {
	ReadOnly    any `json:"readOnlyHint,omitempty"`
	Destructive any `json:"destructiveHint,omitempty"`
	Idempotent  any `json:"idempotentHint,omitempty"`
	OpenWorld   any `json:"openWorldHint,omitempty"`
}

// Apply sets a tool's effects. Nil is a tool with no annotations. The pack's word, in readOnly
// and idempotent, fills in each hint that the server left out, and never overrules one.
func (h *Hints) Apply(spec tool.Spec, readOnly, idempotent bool) tool.Spec {
	if h == nil {
		spec.ReadOnly = readOnly
		spec.Idempotent = idempotent
		spec.Unmarked = !readOnly && !idempotent
		return spec
	}
	saysDestructive := h.Destructive == true
	spec.ReadOnly = hintOr(h.ReadOnly, readOnly && !saysDestructive)
	spec.Idempotent = hintOr(h.Idempotent, idempotent)
	spec.Destructive = !spec.ReadOnly && hintOr(h.Destructive, true) // MCP's default
	spec.Unmarked = spec.Destructive && !saysDestructive
	return spec
}

func hintOr(hint any, otherwise bool) bool {
	if stated, ok := hint.(bool); ok {
		return stated
	}
	return otherwise
}

// Tool is the inverse of [Spec] and [Hints.Apply].
func Tool(spec tool.Spec) *mcp.Tool {
	t := &mcp.Tool{Name: spec.Name, Description: spec.Description, InputSchema: objectSchema(spec.Input)}
	if len(spec.Output) > 0 {
		t.OutputSchema = spec.Output
	}
	if spec.Unmarked && !spec.Destructive {
		return t
	}
	t.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: spec.ReadOnly, IdempotentHint: spec.Idempotent}
	if !spec.Unmarked {
		t.Annotations.DestructiveHint = &spec.Destructive
	}
	return t
}

// objectSchema supplies the schema that MCP requires of a tool that takes no arguments.
func objectSchema(schema json.RawMessage) json.RawMessage {
	if len(schema) == 0 || string(schema) == "{}" {
		return json.RawMessage(`{"type":"object"}`)
	}
	return schema
}

// CallResult converts a finished result. Structured content alone is also given as text,
// for clients that read nothing else.
func CallResult(r *tool.Result) *mcp.CallToolResult {
	result := &mcp.CallToolResult{Content: Content(r.Content), IsError: r.IsError}
	result.Meta = WithLabels(nil, r.Labels)
	if len(r.Structured) > 0 {
		result.StructuredContent = r.Structured
		if len(result.Content) == 0 {
			result.Content = []mcp.Content{&mcp.TextContent{Text: string(r.Structured)}}
		}
	}
	return result
}
