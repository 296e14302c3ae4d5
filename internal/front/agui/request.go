package agui

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/text/media"
	"github.com/troupe/troupe/model"
)

// request is what troupe reads of a RunAgentInput. A page does not choose an agent's tools or
// instructions, so tools, context, state and forwardedProps are left unread.
type request struct {
	Thread   string          `json:"threadId"`
	Run      string          `json:"runId"`
	Messages []clientMessage `json:"messages"`
	Resume   []resumeEntry   `json:"resume"`
}

type clientMessage struct {
	ID      string          `json:"id"`
	Role    string          `json:"role"`
	Content json.RawMessage `json:"content"` // a string, or contentParts

	asSent json.RawMessage
}

func (m *clientMessage) UnmarshalJSON(data []byte) error {
	type fields clientMessage
	m.asSent = slices.Clone(data)
	return json.Unmarshal(data, (*fields)(m))
}

type contentPart struct {
	Type   string  `json:"type"`
	Text   string  `json:"text,omitempty"`
	Source *source `json:"source,omitempty"`
}

type source struct {
	Type  string `json:"type"`
	Value string `json:"value"`
	MIME  string `json:"mimeType"`
}

func readRequest(x *web.Exchange) (req request, err error) {
	body, err := web.ReadBody(x.Writer, x.Request)
	if err != nil {
		return req, err
	}
	if err := web.Decode(body, &req, false); err != nil {
		return req, err
	}
	if req.Thread == "" || req.Run == "" {
		return req, web.Invalid("threadId or runId is missing: send an AG-UI RunAgentInput")
	}
	return req, nil
}

// ownPrefix begins the ID of each message that troupe names.
const ownPrefix = "troupe:"

// lastFromUser returns the last message if it may be new, and otherwise nil.
func (r request) lastFromUser() *clientMessage {
	if len(r.Messages) == 0 {
		return nil
	}
	last := &r.Messages[len(r.Messages)-1]
	if last.Role != roleUser || strings.HasPrefix(last.ID, ownPrefix) {
		return nil
	}
	return last
}

// keyOf returns the idempotency key of a message. Stored runs have IDs that were made from it, so it must not change.
func (c *chat) keyOf(messageID string) string {
	return fmt.Sprintf("ag-ui %q %q", c.req.Thread, messageID)
}

// runOf returns the ID of the run that a message has started, or would.
func (c *chat) runOf(messageID string) string { return c.service.IDOfKey(c.User, c.keyOf(messageID)) }

// parts returns a user's message as a run's input.
func (m *clientMessage) parts() (parts []model.Part, err error) {
	if m.ID == "" {
		return nil, web.Invalid("the last message has no id: give each message one of its own")
	}
	content := []contentPart{{Type: "text"}}
	if json.Unmarshal(m.Content, &content[0].Text) != nil && json.Unmarshal(m.Content, &content) != nil {
		return nil, web.Invalid("the content of the last message must be a string, or a list of parts")
	}
	for _, p := range content {
		switch {
		case p.Type == "text" && strings.TrimSpace(p.Text) == "":
		case p.Type == "text":
			parts = append(parts, model.Text(p.Text))
		case p.Source == nil || p.Source.Type != "data":
			return nil, web.Invalid(`a part of type %.40q needs a source of type "data": troupe fetches nothing`, p.Type)
		default:
			data, err := base64.StdEncoding.DecodeString(p.Source.Value)
			if err != nil {
				return nil, web.Invalid("the value of a part of type %.40q is not base64: %v", p.Type, err)
			}
			parts = append(parts, model.Part{Type: model.MediaPart, MIME: media.Type(data, p.Source.MIME), Data: data})
		}
	}
	if len(parts) == 0 {
		return nil, web.Invalid("the last message is empty: give it some text")
	}
	return parts, nil
}
