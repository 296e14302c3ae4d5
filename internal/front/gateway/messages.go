package gateway

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/model"
)

type message struct {
	Role       string          `json:"role"`
	Content    json.RawMessage `json:"content,omitempty" jsonschema:"A string, or an array of text, image_url and file parts."`
	ToolCalls  []toolCall      `json:"tool_calls,omitempty"`
	ToolCallID string          `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	Index    *int   `json:"index,omitempty"` // in a stream
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

type contentPart struct {
	Type, Text, Refusal string

	ImageURL struct{ URL string } `json:"image_url"`
	File     struct {
		Name string `json:"filename"`
		Data string `json:"file_data"`
	}
}

// transcript builds a conversation in the form that [model.Message] promises to providers.
type transcript struct {
	instructions []string
	messages     []*model.Message
	unanswered   map[string]*model.Message // the places of the results still owed, by the client's call ID
	callIDs      map[string]bool
}

func translateMessages(messages []message) (instructions string, _ []*model.Message, _ error) {
	t := transcript{unanswered: map[string]*model.Message{}, callIDs: map[string]bool{}}
	for i, m := range messages {
		if err := t.add(m); err != nil {
			return "", nil, web.Invalid("messages[%d]: %v", i, err)
		}
	}
	if len(t.unanswered) > 0 {
		return "", nil, web.Invalid("messages: %v", errUnanswered)
	}
	if len(t.messages) == 0 {
		return "", nil, web.Invalid("messages must have a message from the user")
	}
	return strings.Join(t.instructions, "\n\n"), t.messages, nil
}

var errUnanswered = errors.New("an assistant message with tool_calls must be followed by a tool message for each call")

func (t *transcript) add(m message) error {
	parts, err := translateContent(m.Content)
	if err != nil {
		return err
	}
	if m.Role != "tool" && len(t.unanswered) > 0 {
		return errUnanswered
	}
	switch m.Role {
	case "system", "developer":
		t.instructions = append(t.instructions, model.TextOf(parts))
	case "user":
		t.messages = append(t.messages, &model.Message{Role: model.User, Parts: parts})
	case "assistant":
		return t.addReply(model.TextOf(parts), m.ToolCalls)
	case "tool":
		result := t.unanswered[m.ToolCallID]
		if result == nil {
			return errors.New("tool_call_id names no unanswered call of the assistant message before it")
		}
		result.Parts = parts
		delete(t.unanswered, m.ToolCallID)
	default:
		return errors.New("role must be system, developer, user, assistant or tool")
	}
	return nil
}

// addReply adds an assistant message, and a place after it for each call's result.
func (t *transcript) addReply(text string, calls []toolCall) error {
	reply := &model.Message{Role: model.Assistant}
	t.messages = append(t.messages, reply)
	var kept signatures
	var parts []model.Part
	for _, call := range calls {
		if call.Function.Name == "" || t.unanswered[call.ID] != nil {
			return errors.New("each of tool_calls needs a function.name and an id of its own")
		}
		id := uniqueID(kept.detach(call.ID), t.callIDs)
		arguments := json.RawMessage(strings.TrimSpace(call.Function.Arguments))
		if !json.Valid(arguments) || arguments[0] != '{' {
			arguments = json.RawMessage("{}") // a model wrote it, and its result says what was wrong
		}
		parts = append(parts, model.Part{Type: model.CallPart, ID: id, Name: call.Function.Name, Arguments: arguments})
		t.unanswered[call.ID] = &model.Message{Role: model.ToolResult, CallID: id, Tool: call.Function.Name}
		t.messages = append(t.messages, t.unanswered[call.ID])
	}
	reply.Source, reply.Parts = kept.Source, kept.restore(text, parts)
	return nil
}

func translateContent(content json.RawMessage) ([]model.Part, error) {
	var text string
	if len(content) == 0 || json.Unmarshal(content, &text) == nil {
		return []model.Part{model.Text(text)}, nil
	}
	var given []contentPart
	if json.Unmarshal(content, &given) != nil {
		return nil, errors.New("content must be a string or an array of parts")
	}
	parts := make([]model.Part, len(given))
	for i, p := range given {
		var err error
		switch p.Type {
		case "text", "refusal":
			parts[i] = model.Text(cmp.Or(p.Text, p.Refusal))
		case "image_url":
			parts[i], err = media(p.ImageURL.URL, "")
		case "file":
			parts[i], err = media(p.File.Data, p.File.Name)
		default:
			err = fmt.Errorf("a part's type must be text, image_url or file, not %.40q", p.Type)
		}
		if err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// media reads a data URL. The gateway fetches nothing on a client's word.
func media(url, name string) (model.Part, error) {
	rest, isData := strings.CutPrefix(url, "data:")
	mime, encoded, isBase64 := strings.Cut(rest, ";base64,")
	data, err := base64.StdEncoding.DecodeString(encoded)
	if !isData || !isBase64 || err != nil {
		return model.Part{}, errors.New("an image or a file must be sent inline, as data:TYPE;base64,DATA")
	}
	return model.Part{Type: model.MediaPart, MIME: mime, Data: data, Name: name}, nil
}
