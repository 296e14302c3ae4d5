package wire

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/model"
)

var brace = []byte("{")

// encoding is what one run has encoded so far. It is only a cache, which Request.Scratch keeps:
// a new one gives the same bytes.
type encoding struct {
	client   *Client
	conceded Conceded
	Route          // as the concessions leave it
	rules    Rules // likewise

	tools  *toolList
	warned *toolList // the list whose warnings a reply has carried

	turn Turn
	head []byte // the turn's fields, and the start of the conversation's list

	history  Buffer
	messages []encoded // what history holds
}

type encoded struct {
	message *model.Message
	end     int // where it ends in history; the results of one round share an end
}

func (c *Client) encodingOf(req *model.Request) *encoding {
	if req.Scratch == nil {
		return c.newEncoding(req.Conceded)
	}
	e, _ := (*req.Scratch).(*encoding)
	if e == nil || e.client != c || !slices.Equal(e.conceded, req.Conceded) {
		e = c.newEncoding(req.Conceded)
		*req.Scratch = e
	}
	return e
}

func (c *Client) newEncoding(conceded Conceded) *encoding {
	e := &encoding{client: c, conceded: conceded, Route: c.route, rules: c.rules}
	if len(conceded) == 0 {
		return e
	}
	if conceded.Has(firstAPI) && c.options.Other != nil {
		e.Route = *c.options.Other
	}
	e.Format = e.Format.Without(conceded)
	e.rules = e.Format.Rules()
	e.rules.Alternates = e.rules.Alternates || conceded.Has(adjoiningMessages)
	e.rules.Media = slices.DeleteFunc(slices.Clone(e.rules.Media), func(mime string) bool {
		if mime == PDF {
			return conceded.Has(pdfs)
		}
		return conceded.Has(images)
	})
	return e
}

// body returns the request as pieces, of which only what is new has been encoded.
func (e *encoding) body(req *model.Request) (*body, error) {
	if err := e.updateTools(req); err != nil {
		return nil, err
	}
	e.updateHead(req)
	e.updateHistory(req.Messages)

	opening := e.tools.opening
	history := e.history.bytes
	if len(history) == 0 {
		return &body{brace, opening, bytes.TrimSuffix(e.head, []byte(",")), []byte("]}")}, nil
	}
	ending, marked := e.rules.Ending+",", e.rules.MarkedEnding
	if marked == "" || req.Messages[len(req.Messages)-1].Role == model.Assistant {
		return &body{brace, opening, e.head, history[:len(history)-len(",")], []byte("]}")}, nil
	}
	history = history[:len(history)-len(ending)]
	if at := e.farMark(); at > 0 {
		before, after := history[:at-len(ending)], history[at:]
		return &body{brace, opening, e.head, before, []byte(marked + ","), after, []byte(marked + "]}")}, nil
	}
	return &body{brace, opening, e.head, history, []byte(marked + "]}")}, nil
}

// farMark returns where the request before this one ended in the history, if that is too far back for the
// provider to find its cache from the last mark. Otherwise it returns zero.
func (e *encoding) farMark() int {
	parts := 0
	for i, m := range slices.Backward(e.messages) {
		parts += len(m.message.Parts)
		if i > 0 && m.message.Role == model.Assistant && e.messages[i-1].message.Role != model.Assistant {
			if parts < e.rules.MarkReach {
				return 0
			}
			return e.messages[i-1].end
		}
	}
	return 0
}

// whole returns a request in one piece, or nil if it cannot be sent.
func (e *encoding) whole(req *model.Request) []byte {
	pieces, err := e.body(req)
	if err != nil {
		return nil
	}
	return bytes.Join(pieces[:], nil)
}

func (e *encoding) updateHead(req *model.Request) {
	c := e.client
	t := Turn{
		Instructions: req.Instructions,
		HasTools:     len(req.Tools) > 0,
		Temperature:  cmp.Or(req.Temperature, c.options.Temperature),
		MaxTokens:    cmp.Or(req.MaxTokens, c.options.MaxTokens),
		Controls:     req.Controls,
		StrictTools:  req.Controls != nil && HasStrictTool(req.Tools),
	}
	if strings.TrimSpace(t.Instructions) == "" {
		t.Instructions = ""
	}
	if !e.conceded.Has(outputFormat) {
		t.Output = req.Output
	}
	if e.conceded.Has(temperature) {
		t.Temperature = nil
	}
	if e.head != nil && t.equal(e.turn) {
		return
	}
	e.turn = t
	if t.Temperature != nil {
		e.turn.Temperature = new(*t.Temperature)
	}
	t.Output = outputSchema(t.Output)

	fields := patch(e.Format.Fields(t), c.options.Extra)
	delete(fields, "tools")
	b := new(Buffer)
	if inner := Marshal(fields); len(fields) > 0 {
		b.JSON(inner[1 : len(inner)-1]).Raw(",")
	}
	b.Quote(e.rules.History).Raw(":[")
	if e.rules.SystemMessage && t.Instructions != "" {
		b.Raw(`{"role":"system","content":`).Quote(t.Instructions).Raw("},")
	}
	e.head = b.bytes
}

func (t Turn) equal(u Turn) bool {
	sameTemperature := t.Temperature == u.Temperature ||
		t.Temperature != nil && u.Temperature != nil && *t.Temperature == *u.Temperature
	return sameTemperature && t.Instructions == u.Instructions && t.HasTools == u.HasTools && t.MaxTokens == u.MaxTokens &&
		bytes.Equal(t.Output, u.Output) && t.Controls == u.Controls && t.StrictTools == u.StrictTools
}

// outputSchema returns a contract as providers take it, or nil if it is not for an object.
func outputSchema(contract []byte) []byte {
	if gjson.GetBytes(contract, "type").Str != "object" || !gjson.GetBytes(contract, "properties").IsObject() {
		return nil
	}
	schema, _ := RepairSchema(contract)
	return schema
}

// patch applies a JSON merge patch: objects merge, null removes and all else replaces.
func patch(target, changes Object) Object {
	for key, change := range changes {
		inner, isObject := change.(Object)
		existing, wasObject := target[key].(Object)
		switch {
		case change == nil:
			delete(target, key)
		case isObject && wasObject:
			patch(existing, inner)
		default:
			target[key] = change
		}
	}
	return target
}

func (e *encoding) updateHistory(messages []*model.Message) {
	kept := 0
	for kept < min(len(messages), len(e.messages)) && messages[kept] == e.messages[kept].message {
		kept++
	}
	// A round's results are encoded together, so one that changed is encoded afresh.
	if kept < len(e.messages) || kept < len(messages) && messages[kept].Role == model.ToolResult {
		for kept > 0 && messages[kept-1].Role == model.ToolResult {
			kept--
		}
		e.rewind(kept)
	}
	for rest := messages[kept:]; len(rest) > 0; {
		n := 1
		for rest[0].Role == model.ToolResult && n < len(rest) && rest[n].Role == model.ToolResult {
			n++
		}
		e.append(rest[:n])
		rest = rest[n:]
	}
}

// rewind keeps the first n messages. It gives up the bytes after them, which the
// transport may still be reading.
func (e *encoding) rewind(n int) {
	end := 0
	if n > 0 {
		end = e.messages[n-1].end
	}
	e.messages = slices.Delete(e.messages, n, len(e.messages))
	e.history.bytes = e.history.bytes[:end:end]
}

// append encodes one message, or all the results of one round.
func (e *encoding) append(group []*model.Message) {
	var previous model.Message
	if n := len(e.messages); n > 0 {
		previous = *e.messages[n-1].message
	}
	prepared := make([]*model.Message, len(group))
	for i, m := range group {
		prepared[i] = e.prepare(m, previous.Source)
	}
	if group[0].Role != model.ToolResult {
		e.writeMessage(prepared[0], previous.Role)
	} else {
		e.Format.WriteResults(&e.history, prepared)
		if media := resultMedia(prepared); media != nil && !e.rules.ResultMedia {
			e.writeMessage(media, model.ToolResult)
		}
	}
	for _, m := range group {
		e.messages = append(e.messages, encoded{m, len(e.history.bytes)})
	}
}

// writeMessage first gives the model a turn, if the server lets a user message follow nothing else.
func (e *encoding) writeMessage(m *model.Message, after model.Role) {
	if e.rules.Alternates && m.Role == model.User && after != "" && after != model.Assistant {
		e.Format.WriteMessage(&e.history, &model.Message{Role: model.Assistant, Parts: []model.Part{model.Text("Noted.")}})
	}
	e.Format.WriteMessage(&e.history, m)
}

// body is a request's bytes, in pieces that it shares with other requests. The first is the opening brace.
type body [7][]byte

// with returns the body with more fields, of which there must be at least one.
func (b *body) with(fields Object) *body {
	out := *b
	out[0] = append(bytes.TrimSuffix(Marshal(fields), []byte("}")), ',')
	return &out
}

func (b *body) size() (n int) {
	for _, piece := range b {
		n += len(piece)
	}
	return n
}

func (b *body) Read(p []byte) (n int, err error) {
	for i := range b {
		copied := copy(p[n:], b[i])
		n, b[i] = n+copied, b[i][copied:]
	}
	if b.size() == 0 {
		err = io.EOF
	}
	return n, err
}

func (*body) Close() error { return nil }
