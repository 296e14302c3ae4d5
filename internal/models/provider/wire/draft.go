package wire

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/model"
)

const (
	maxBlocks  = 2048
	thinkOpen  = "<think>"
	thinkClose = "</think>"
)

// Draft is a reply that is still arriving.
type Draft struct {
	Usage model.Usage
	Stop  model.Stop // empty until the provider says why the reply ended
	Done  bool       // nothing more will come

	StopDetail      string
	ServedBy        string
	ReasoningTokens int
	Searches        int
	// AtEnd, if set, is called once the whole reply has come.
	AtEnd func()
	// Continuation, if set, holds the fields with which the same request gets the rest of the reply.
	Continuation Object
	earlier      model.Usage // of the responses before this one

	citations []model.Citation
	onDelta   func(model.Delta)
	blocks    []*Block
	size      int
	taken     bool // the provider may have begun to work on the request

	// Local models write their thinking into the text, between tags.
	tag  tagState
	held string // text that may turn out to be a tag
}

type tagState int

const (
	beforeTag tagState = iota
	insideTag
	justAfterTag
	pastTag
)

// Block is a part that is still arriving.
type Block struct {
	Type     model.PartType
	ID, Name string
	Opaque   json.RawMessage
	Content  []byte // its text, a call's arguments, or the bytes of media
	MIME     string // of media
	Closed   bool   // later text starts another block

	half rune // the first half of a character whose second is yet to come
}

// Open starts a block.
func (d *Draft) Open(t model.PartType) *Block {
	b := &Block{Type: t}
	d.blocks = append(d.blocks, b)
	return b
}

// Last returns the latest block if it is open and of a type, and else nil.
func (d *Draft) Last(t model.PartType) *Block {
	if n := len(d.blocks); n > 0 && d.blocks[n-1].Type == t && !d.blocks[n-1].Closed {
		return d.blocks[n-1]
	}
	return nil
}

// Current returns the latest block if it is open and of a type, and else starts one.
func (d *Draft) Current(t model.PartType) *Block {
	if b := d.Last(t); b != nil {
		return b
	}
	return d.Open(t)
}

// Append adds a [Piece] to a block, and counts it towards the reply's size.
func (d *Draft) Append(b *Block, piece string) (added string) {
	d.size += len(piece)
	return b.Add(piece)
}

// Media adds media that came in base64.
func (d *Draft) Media(mime, encoded string) (*Block, error) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, Fail(model.Transient, "the reply holds media that is not in base64")
	}
	b := d.Open(model.MediaPart)
	b.MIME, b.Content = mime, data
	d.size += len(data)
	return b, nil
}

// Cite adds a source of the reply, unless it has been given already.
func (d *Draft) Cite(c model.Citation) {
	if c != (model.Citation{}) && len(d.citations) < maxBlocks && !slices.Contains(d.citations, c) {
		d.citations = append(d.citations, c)
		d.size += len(c.URL) + len(c.Title) + len(c.Quote)
	}
}

func (d *Draft) totalUsage() model.Usage { return d.earlier.Add(d.Usage) }

// brokenUsage is the usage of a reply that never became whole. Most providers count only at the end,
// so it is marked as estimated unless the provider has counted all that came.
func (d *Draft) brokenUsage() model.Usage {
	const bytesPerToken = 3
	used := d.totalUsage()
	if written := d.size / bytesPerToken; written > used.OutputTokens && d.Stop == "" {
		used.OutputTokens, used.Estimated = written, true
	}
	used.Estimated = used.Estimated || d.taken && used.InputTokens == 0
	return used
}

// continues reports whether the provider has more of the reply, and the cap has room for it.
func (d *Draft) continues(maxTokens int) bool {
	return d.Continuation != nil && (maxTokens == 0 || d.totalUsage().OutputTokens < maxTokens)
}

// resume readies the draft for the next response, and returns the fields that ask for it.
func (d *Draft) resume() Object {
	fields := d.Continuation
	d.earlier, d.Usage = d.totalUsage(), model.Usage{}
	d.Continuation, d.Stop, d.Done = nil, "", false
	return fields
}

// Think adds thinking.
func (d *Draft) Think(s string) { d.emit(model.ThinkingPart, s) }

func (d *Draft) emit(t model.PartType, s string) {
	if s == "" {
		return
	}
	s = d.Append(d.Current(t), s)
	if d.onDelta != nil && s != "" {
		d.onDelta(model.Delta{Text: s, Thinking: t == model.ThinkingPart})
	}
}

// Text adds text. What stands between think tags at its very start is thinking.
func (d *Draft) Text(s string) {
	const longestIndent = 64
	s, d.held = d.held+s, ""
	switch d.tag {
	case beforeTag:
		start := strings.TrimLeft(s, " \r\n")
		if rest, found := strings.CutPrefix(start, thinkOpen); found {
			d.tag = insideTag
			d.Text(rest)
		} else if strings.HasPrefix(thinkOpen, start) && len(s) < longestIndent {
			d.held = s
		} else {
			d.tag = pastTag
			d.Text(s)
		}
	case insideTag:
		thought, rest, found := strings.Cut(s, thinkClose)
		if i := strings.LastIndexByte(s, '<'); !found && i >= 0 && strings.HasPrefix(thinkClose, s[i:]) {
			thought, d.held = s[:i], s[i:]
		}
		d.Think(thought)
		if found {
			d.tag = justAfterTag
			d.Text(rest)
		}
	case justAfterTag:
		s = strings.TrimLeft(s, " \r\n")
		if s != "" {
			d.tag = pastTag
			d.Text(s)
		}
	case pastTag:
		d.emit(model.TextPart, s)
	}
}

// Arguments returns a piece of a call's arguments, whether it came as a string or as JSON.
func Arguments(value gjson.Result) string {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return Piece(value)
	}
	return value.Raw
}

// Whole reports whether a call's arguments are already a whole object.
func (b *Block) Whole() bool {
	return bytes.HasSuffix(bytes.TrimSpace(b.Content), []byte("}")) && Valid(string(b.Content))
}

func (d *Draft) reply(tools *toolList) (*model.Reply, error) {
	if d.tag == insideTag {
		d.Think(d.held)
	} else if strings.TrimSpace(d.held) != "" {
		d.emit(model.TextPart, d.held)
	}
	if d.AtEnd != nil {
		d.AtEnd()
	}
	reply := &model.Reply{
		Parts: make([]model.Part, 0, len(d.blocks)),
		Stop:  d.Stop, StopDetail: d.StopDetail, Usage: d.totalUsage(), Searches: d.Searches, Citations: d.citations,
		ServedBy: strings.Clone(d.ServedBy), ReasoningTokens: d.ReasoningTokens,
	}
	called := false
	for i, b := range d.blocks {
		cut := i == len(d.blocks)-1 && (d.Stop == model.StopLength || d.Stop == model.StopWindow)
		switch {
		case b.Type == model.MediaPart:
			reply.Parts = append(reply.Parts, model.Part{Type: b.Type, MIME: b.MIME, Data: b.Content, Opaque: b.Opaque})
		case b.Type == model.CallPart && b.Name != "":
			called = true
			reply.Parts = append(reply.Parts, b.call(tools, cut))
		case b.Type == model.CallPart && !cut:
			return nil, Fail(model.Transient, "the reply holds a call with no name")
		case b.Type != model.CallPart && (len(b.Content) > 0 || b.Opaque != nil):
			reply.Parts = append(reply.Parts, model.Part{Type: b.Type, Text: b.text(), Opaque: b.Opaque})
		}
	}
	reply.Parts = splitUnopenedThinking(reply.Parts)
	if len(tools.sent) > 0 && !called && spellsACall(model.TextOf(reply.Parts), tools) {
		reply.Warnings = []string{"the reply holds a tool call as plain text, which is not run: " +
			"the server did not parse it (check its chat template and tool parser)"}
	}
	return reply, nil
}

// call returns a call under its tool's own name. Cut says that the reply broke off in it.
func (b *Block) call(tools *toolList, cut bool) model.Part {
	// These are slices of a chunk, all of which the run's history would otherwise keep.
	id, name := strings.Clone(b.ID), strings.Clone(b.Name)
	p := model.Part{Type: model.CallPart, ID: id, Name: cmp.Or(tools.original[name], name), Opaque: b.Opaque}
	p.Arguments = objectIn(b.text(), cut)
	if p.Arguments == nil {
		p.Text = b.text()
	}
	return p
}

// spellsACall reports whether text holds some model's marker of a call, or is a call as bare JSON.
func spellsACall(text string, tools *toolList) bool {
	if ContainsAny(text, "<tool_call>", "<function=", "<invoke name=", "[TOOL_CALLS]",
		"<|python_tag|>", "<|tool_call", "<｜tool▁call") {
		return true
	}
	text = strings.TrimLeft(strings.TrimPrefix(text, "```json"), "[ \r\n")
	return strings.HasPrefix(text, "{") && slices.ContainsFunc(tools.sent, func(t model.Tool) bool {
		return t.Name == gjson.Get(text, "name").Str
	})
}

// splitUnopenedThinking handles chat templates that put the opening think tag in the prompt.
func splitUnopenedThinking(parts []model.Part) []model.Part {
	if len(parts) == 0 || parts[0].Type != model.TextPart {
		return parts
	}
	thought, answer, found := strings.Cut(parts[0].Text, "\n"+thinkClose+"\n")
	if !found || strings.Contains(thought, thinkOpen) {
		return parts
	}
	parts[0].Text = strings.TrimLeft(answer, "\r\n")
	return append([]model.Part{{Type: model.ThinkingPart, Text: thought}}, parts...)
}

// objectIn returns the JSON object that a model meant as arguments, or nil. No arguments
// mean an empty object, unless the reply was cut before they could come.
func objectIn(text string, cut bool) json.RawMessage {
	const maxLayers = 3
	for range maxLayers {
		text = strings.TrimSpace(text)
		switch {
		case text == "" && !cut, text == "null":
			return json.RawMessage("{}")
		case !Valid(text):
			return nil
		case text[0] == '{':
			return json.RawMessage(text)
		case text[0] != '"':
			return nil
		}
		text = gjson.Parse(text).Str
	}
	return nil
}
