package openai

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// attached gathers the fields that a proxy adds to a message or a call, so that the provider behind
// it can go on: LiteLLM's thinking_blocks, Google's extra_content and the like. They stream in pieces,
// and go back whole. In a part's Opaque they are an object under the key "attached".
type attached struct {
	pieces wire.Block // "name":value, one after another
}

// isAttached tells such a field by its name. A stream has other unknown fields, such as token IDs,
// that a server would refuse in a request.
func isAttached(field string) bool {
	return wire.ContainsAny(field,
		"signature", "thinking", "thought", "reasoning", "encrypted", "opaque", "extra_content", "provider_specific")
}

// add keeps a field if it is one to give back.
func (a *attached) add(d *wire.Draft, key, value gjson.Result) {
	if !isEmpty(value) && isAttached(key.Str) {
		d.Append(&a.pieces, key.Raw+":"+value.Raw+",")
	}
}

func isEmpty(value gjson.Result) bool {
	return value.Type == gjson.Null || value.Raw == `""` || value.Raw == "[]" || value.Raw == "{}"
}

// opaque returns the fields for a part, or nil if there are none.
func (a *attached) opaque() json.RawMessage {
	if len(a.pieces.Content) == 0 {
		return nil
	}
	all := gjson.Parse("{" + strings.TrimSuffix(string(a.pieces.Content), ",") + "}")
	return wire.Marshal(wire.Object{"attached": join("", []gjson.Result{all}, 0)})
}

// join makes one value of the pieces of a field. Lists are put end to end, objects are joined field
// by field, and of anything else the last piece stands.
func join(field string, pieces []gjson.Result, depth int) any {
	const maxDepth = 4
	last := pieces[len(pieces)-1]
	switch {
	case last.IsArray():
		var items []gjson.Result
		for _, piece := range pieces {
			items = append(items, wire.Items(piece)...)
		}
		if field == "thinking_blocks" {
			return joinThinking(items)
		}
		return rawItems(items)
	case !last.IsObject(), depth > 0 && len(pieces) == 1, depth == maxDepth:
		return json.RawMessage(last.Raw)
	}
	fields := map[string][]gjson.Result{}
	for _, piece := range pieces {
		for key, value := range piece.ForEach {
			if piece.IsObject() && value.Type != gjson.Null {
				fields[key.Str] = append(fields[key.Str], value)
			}
		}
	}
	object := wire.Object{}
	for name, values := range fields {
		object[name] = join(name, values, depth+1)
	}
	return object
}

func rawItems(items []gjson.Result) []any {
	raw := []any{}
	for _, item := range items {
		raw = append(raw, json.RawMessage(item.Raw))
	}
	return raw
}

// joinThinking rebuilds LiteLLM's thinking blocks. Each streams as pieces of text, and ends with
// its signature, beside which some versions repeat the whole text.
func joinThinking(pieces []gjson.Result) []any {
	blocks := []any{}
	var text wire.Block
	for _, piece := range pieces {
		if !piece.Get("thinking").Exists() && !piece.Get("signature").Exists() { // redacted thinking
			blocks = append(blocks, json.RawMessage(piece.Raw))
			continue
		}
		thought, signature := wire.Piece(piece.Get("thinking")), piece.Get("signature").Str
		if signature == "" || thought != string(text.Content) {
			text.Add(thought)
		}
		if signature != "" {
			blocks = append(blocks, wire.Object{"type": "thinking", "thinking": string(text.Content), "signature": signature})
			text = wire.Block{}
		}
	}
	return blocks
}

// writeAttached writes the fields in a part's Opaque, each after a comma, and reports whether it had any.
func writeAttached(b *wire.Buffer, opaque json.RawMessage) bool {
	fields := gjson.GetBytes(opaque, "attached")
	if !fields.IsObject() {
		return false
	}
	for key, value := range fields.ForEach {
		b.Raw(",").Quote(key.Str).Raw(":").JSON([]byte(value.Raw))
	}
	return true
}

// details gathers OpenRouter's reasoning_details, which stream in pieces and go back whole.
type details struct {
	block  *wire.Block // the thinking that they belong to
	pieces wire.Block  // one JSON value after another, each followed by a comma
}

func (d *details) add(draft *wire.Draft, list gjson.Result) {
	for _, piece := range wire.Items(list) {
		if d.block == nil {
			d.block = draft.Current(model.ThinkingPart)
		}
		draft.Append(&d.pieces, piece.Raw+",")
	}
}

func (d *details) finish() {
	if d.block == nil {
		return
	}
	var items []wire.Object
	var texts []*wire.Block // of each item
	var lastKind string
	for _, piece := range gjson.Parse("[" + strings.TrimSuffix(string(d.pieces.Content), ",") + "]").Array() {
		field := strings.TrimPrefix(piece.Get("type").Str, "reasoning.")
		kind, joins := field+piece.Get("index").Raw, field == "text" || field == "summary"
		if !joins || kind != lastKind {
			items, texts = append(items, wire.Object{}), append(texts, new(wire.Block))
			lastKind = kind
		}
		item, text := items[len(items)-1], texts[len(texts)-1]
		for key, value := range piece.ForEach {
			if joins && key.Str == field {
				text.Add(wire.Piece(value))
				item[field] = blockText{text}
			} else if key.Str != "" && value.Type != gjson.Null && value.Raw != `""` {
				item[key.Str] = json.RawMessage(value.Raw)
			}
		}
	}
	d.block.Opaque = wire.Marshal(items)
}

// blockText is encoded as a block's content is by then, which saves copying it for each piece.
type blockText struct{ *wire.Block }

func (t blockText) MarshalText() ([]byte, error) { return t.Content, nil }
