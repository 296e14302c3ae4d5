package mcpwire

import (
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/tool"
)

const (
	// TrustKey is the _meta key of the draft extension that labels a result. troupe also
	// puts it on a call, to say what the calling run has read.
	TrustKey = "io.modelcontextprotocol/trust-annotations"
	// githubKey is the _meta key under which GitHub's server labels a result.
	githubKey = "ifc"
	// labelsKey is the _meta key that lists the labels of one of troupe's own tools. MCP's one
	// hint cannot say that a tool, such as a calculator, has none.
	labelsKey = "troupe/labels"
)

// LabelsOf reads the labels in the _meta of a result or a call. Nothing there can take one away.
func LabelsOf(meta map[string]any) tool.Labels {
	trust, _ := meta[TrustKey].(map[string]any)
	github, _ := meta[githubKey].(map[string]any)
	return tool.Labels{
		Untrusted: trust["untrusted"] == true || github["integrity"] == "untrusted",
		Private:   trust["sensitive"] == true || github["confidentiality"] == "private",
	}
}

// WithLabels adds labels to a _meta, which may be nil.
func WithLabels(meta mcp.Meta, labels tool.Labels) mcp.Meta {
	if labels == (tool.Labels{}) {
		return meta
	}
	if meta == nil {
		meta = mcp.Meta{}
	}
	meta[TrustKey] = map[string]any{"untrusted": labels.Untrusted, "sensitive": labels.Private}
	return meta
}

// Label gives a listed tool the labels that its server implies. It may reach the open world,
// as MCP presumes, unless its hints say otherwise. The hints may be nil.
func Label(spec tool.Spec, h *Hints, meta json.RawMessage) tool.Spec {
	var stated struct {
		Labels []string `json:"troupe/labels"`
	}
	if json.Unmarshal(meta, &stated) == nil && stated.Labels != nil {
		spec.Untrusted = slices.Contains(stated.Labels, "untrusted")
		spec.Private = slices.Contains(stated.Labels, "private")
		spec.Sends = slices.Contains(stated.Labels, "sends")
		return spec
	}
	open := h == nil || hintOr(h.OpenWorld, true)
	spec.Untrusted, spec.Sends, spec.Private = open, open, !open
	return spec
}

// LabelledTool is [Tool] for a tool whose labels are known, and the inverse of [Label].
func LabelledTool(spec tool.Spec) *mcp.Tool {
	t := Tool(spec)
	if t.Annotations != nil {
		t.Annotations.OpenWorldHint = new(spec.Untrusted || spec.Sends)
	}
	t.Meta = mcp.Meta{labelsKey: LabelNames(spec)}
	return t
}

// LabelNames lists a tool's labels. It is never nil.
func LabelNames(spec tool.Spec) []string {
	names := []string{}
	if spec.Untrusted {
		names = append(names, "untrusted")
	}
	if spec.Private {
		names = append(names, "private")
	}
	if spec.Sends {
		names = append(names, "sends")
	}
	return names
}
