package openai

import (
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Responses returns the format of /responses. Nothing is stored at the provider:
// each request holds the whole conversation.
func Responses(s Settings) wire.Format { return &responses{s} }

type responses struct{ Settings }

// encryptedReasoning is asked for so that a model keeps its train of thought between calls. Only
// reasoning models take it, and an Azure deployment's name does not tell which those are.
const encryptedReasoning = "encrypted_reasoning"

func (r *responses) Rules() wire.Rules {
	rules := r.rules("input")
	rules.API = "responses"
	rules.WrongAPI = lacksResponses
	rules.Remedies = []wire.Remedy{streamingRemedy(), {
		What: encryptedReasoning, Change: "without keeping its reasoning between turns",
		Signs: []string{"encrypted content", "encrypted_content", "include"}, And: wire.NotTaken(),
	}}
	return rules
}

// lacksResponses reports whether a refusal says that the server, or this model on it, has only chat.
func lacksResponses(status int, words string) bool {
	switch status {
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return !wire.ContainsAny(words, "model_not_found", "deploymentnotfound", "item with id")
	}
	return wire.ContainsAny(words,
		"responses api is enabled only", "operationnotsupported", "not supported with the responses api")
}

func (r *responses) Without(conceded wire.Conceded) wire.Format {
	s := r.Settings
	s.conceded = conceded
	return Responses(s)
}

func (r *responses) callID(id string, m *model.Message) string {
	return wire.IDRules{MaxLength: 64, Plain: true}.Without(r.conceded).CallID(id, m)
}

func (r *responses) Fields(t wire.Turn) wire.Object {
	fields := wire.Object{"model": r.Model, "stream": !r.conceded.Has(streaming), "store": false}
	if t.Instructions != "" {
		fields["instructions"] = t.Instructions
	}
	effort := t.Effort(r.ReasoningEffort)
	if effort != "" {
		fields["reasoning"] = wire.Object{"effort": effort}
	}
	if (effort != "" || r.reasons()) && !r.conceded.Has(encryptedReasoning) {
		fields["include"] = []string{"reasoning.encrypted_content"}
	}
	if format := r.outputFormat(t); format != nil {
		format["type"] = "json_schema"
		fields["text"] = wire.Object{"format": format}
	}
	if t.MaxTokens > 0 {
		const leastCap = 16
		t.MaxTokens = max(t.MaxTokens, leastCap)
	}
	r.putControls(fields, t.Controls)
	return t.Sampling(fields, "max_output_tokens")
}

func (*responses) Tools(tools []model.Tool) (items []any) {
	for _, t := range tools {
		item := function(t)
		item["type"], item["strict"] = "function", t.Strict // this API's default is strict
		items = append(items, item)
	}
	return items
}

func (r *responses) WriteMessage(b *wire.Buffer, m *model.Message) {
	if m.Role == model.Assistant {
		for _, p := range m.Parts {
			r.writeOutputItem(b, p, m)
		}
		return
	}
	b.Raw(`{"type":"message","role":"user","content":[`)
	for _, p := range m.Parts {
		switch {
		case p.Type == model.TextPart:
			b.Raw(`{"type":"input_text","text":`).Quote(p.Text)
		case p.MIME == wire.PDF:
			writeDataURL(b.Raw(`{"type":"input_file","filename":`).Quote(fileName(p)).Raw(`,"file_data":`), p)
		default:
			writeDataURL(b.Raw(`{"type":"input_image","detail":"auto","image_url":`), p)
		}
		b.Raw("},")
	}
	b.End("]},")
}

// writeOutputItem writes a part of the reply m. A reasoning item is its part's Opaque,
// and a message has its phase there.
func (r *responses) writeOutputItem(b *wire.Buffer, p model.Part, m *model.Message) {
	switch {
	case p.Type == model.CallPart:
		b.Raw(`{"type":"function_call","call_id":`).Quote(r.callID(p.ID, m)).Raw(`,"name":`).Quote(p.Name)
		b.Raw(`,"arguments":`).Quote(string(p.Arguments))
		writeAttached(b, p.Opaque)
		b.Raw("},")
	case p.Type == model.TextPart, string(p.Opaque) == commentary:
		b.Raw(`{"type":"message","role":"assistant","content":`).Quote(p.Text)
		if p.Opaque != nil {
			b.Raw(`,"phase":`).JSON(p.Opaque)
		}
		b.Raw("},")
	case gjson.GetBytes(p.Opaque, "type").Str == "reasoning": // other thinking came in the chat format
		b.JSON(p.Opaque).Raw(",")
	}
}

func (r *responses) WriteResults(b *wire.Buffer, results []*model.Message) {
	for _, m := range results {
		b.Raw(`{"type":"function_call_output","call_id":`).Quote(r.callID(m.CallID, m))
		b.Raw(`,"output":`).Quote(wire.ResultText(m)).Raw("},")
	}
}
