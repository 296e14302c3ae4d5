// Package mcpwire converts between MCP's types and troupe's, for the client and the server alike.
package mcpwire

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	fastjson "github.com/segmentio/encoding/json"

	"github.com/troupe/troupe/internal/text/media"
	"github.com/troupe/troupe/model"
)

// Parts converts MCP content. What is neither text nor media is described in text, never dropped.
func Parts(content []mcp.Content) []model.Part {
	parts := make([]model.Part, len(content))
	for i, block := range content {
		parts[i] = Part(block)
	}
	return parts
}

// Part converts one block of MCP content.
func Part(block mcp.Content) model.Part {
	switch b := block.(type) {
	case *mcp.TextContent:
		return model.Text(b.Text)
	case *mcp.ImageContent:
		return mediaPart(b.Data, b.MIMEType, "")
	case *mcp.AudioContent:
		return mediaPart(b.Data, b.MIMEType, "")
	case *mcp.ResourceLink:
		return model.Text(strings.Join(strings.Fields(fmt.Sprintf("[resource %s] %s %s %s", b.URI, b.Name, b.MIMEType, b.Description)), " "))
	case *mcp.EmbeddedResource:
		if b.Resource == nil {
			return model.Text("[an empty resource]")
		}
		if b.Resource.Blob == nil {
			return model.Text(b.Resource.Text)
		}
		return mediaPart(b.Resource.Blob, b.Resource.MIMEType, b.Resource.URI)
	case *mcp.ToolUseContent: //nolint:staticcheck // sampling is deprecated, and still in use
		return model.Part{Type: model.CallPart, ID: b.ID, Name: b.Name, Arguments: encodeObject(b.Input)}
	}
	return model.Text("[content that does not belong here]")
}

// mediaPart makes a part of bytes that a server labelled, which may turn out to be text.
func mediaPart(data []byte, label, name string) model.Part {
	if len(data) == 0 {
		return model.Text(fmt.Sprintf("[empty %s content]", cmp.Or(label, "binary")))
	}
	mediaType := media.Type(data, label)
	if mediaType != media.Text {
		return model.Part{Type: model.MediaPart, MIME: mediaType, Data: data, Name: name}
	}
	// A server that hands its SDK base64 in place of bytes has them encoded twice.
	if inner, err := decodeBase64(string(data)); err == nil && media.Provable(label) && media.Provable(media.Type(inner, "")) {
		return mediaPart(inner, label, name)
	}
	return model.Text(string(data))
}

// Content converts the text and media among parts. The result is never nil.
func Content(parts []model.Part) []mcp.Content {
	content := make([]mcp.Content, 0, len(parts))
	for _, p := range parts {
		switch {
		case p.Type == model.TextPart:
			content = append(content, &mcp.TextContent{Text: p.Text})
		case p.Type != model.MediaPart:
		case strings.HasPrefix(p.MIME, "image/"):
			content = append(content, &mcp.ImageContent{MIMEType: p.MIME, Data: p.Data})
		case strings.HasPrefix(p.MIME, "audio/"):
			content = append(content, &mcp.AudioContent{MIMEType: p.MIME, Data: p.Data})
		default:
			uri := "attachment:" + url.PathEscape(cmp.Or(p.Name, "unnamed"))
			content = append(content, &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: uri, MIMEType: p.MIME, Blob: p.Data}})
		}
	}
	return content
}

// block is a content block as servers write it.
type block struct {
	Type, Text, Data, MIMEType string
	URI, Name, Description     string
	Blob                       *string
	Resource                   *block
}

// DecodeParts reads a list of content blocks, a lone block or a string. The SDK fails a whole
// result for one bad block; here it becomes a note.
func DecodeParts(raw json.RawMessage) []model.Part {
	if len(raw) == 0 {
		return nil
	}
	var list []json.RawMessage
	rest, err := fastjson.Parse(raw, &list, fastjson.DontCopyRawMessage) // the SDK's own decoder
	if err != nil || len(rest) > 0 {
		list = []json.RawMessage{raw}
	}
	parts := make([]model.Part, len(list))
	for i, item := range list {
		parts[i] = decodePart(item)
	}
	return parts
}

func decodePart(raw json.RawMessage) model.Part {
	var text string
	if raw[0] == '"' && fastjson.Unmarshal(raw, &text) == nil {
		return model.Text(text)
	}
	var b block
	if fastjson.Unmarshal(raw, &b) == nil {
		if part, ok := b.part(); ok {
			return part
		}
	}
	note := fmt.Sprintf("[a content block of %d bytes that MCP does not define: %.200s]", len(raw), []byte(raw))
	return model.Text(note)
}

func (b *block) part() (part model.Part, known bool) {
	switch {
	case b.Type == "text", b.Type == "" && b.Text != "":
		return model.Text(b.Text), true
	case b.Type == "image", b.Type == "audio":
		return decodeMedia(b.Data, b.MIMEType, ""), true
	case b.Type == "resource_link":
		return Part(&mcp.ResourceLink{URI: b.URI, Name: b.Name, MIMEType: b.MIMEType, Description: b.Description}), true
	case b.Type == "resource" && b.Resource != nil:
		if r := b.Resource; r.Blob != nil {
			return decodeMedia(*r.Blob, r.MIMEType, r.URI), true
		}
		return model.Text(cmp.Or(b.Resource.Text, "[the resource "+b.Resource.URI+" is empty]")), true
	}
	return part, false
}

func decodeMedia(text, label, name string) model.Part {
	data, err := decodeBase64(text)
	if err != nil {
		return model.Text(fmt.Sprintf("[%s content that is not valid base64]", cmp.Or(label, "binary")))
	}
	return mediaPart(data, label, name)
}

// decodeBase64 also takes a data URL, either alphabet, and missing padding.
func decodeBase64(text string) ([]byte, error) {
	if _, rest, ok := strings.Cut(text, ";base64,"); ok {
		text = rest
	}
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	return encoding.DecodeString(strings.TrimRight(text, "=\r\n"))
}

// encodeObject returns a decoded JSON object as text, and {} for one that is absent.
func encodeObject(v any) json.RawMessage {
	raw, ok := v.(json.RawMessage)
	if !ok {
		raw, _ = json.Marshal(v) // it was decoded from JSON
	}
	if len(raw) == 0 || bytes.Equal(raw, []byte("null")) {
		return json.RawMessage("{}")
	}
	return raw
}
