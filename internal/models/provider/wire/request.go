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

// encoding is what one run has encoded so far. It lives in Request.Scratch.
type encoding struct {
	client *Client
	tools  *toolList
	warned *toolList // the list whose warnings the run has had

	withdrawn []withdrawal // tools whose definitions the server has refused in this run

	turn Turn
	head []byte // the turn's fields, and the start of the conversation's list

	history  Buffer
	messages []encoded // what history holds
	hasMedia bool

	// What the server has refused in this run, and is no longer sent.
	noMedia, noOutput bool
}

type encoded struct {
	message *model.Message
	end     int // where it ends in history; the results of one round share an end
}

func (c *Client) encodingOf(req *model.Request) *encoding {
	if req.Scratch == nil {
		return &encoding{client: c}
	}
	e, _ := (*req.Scratch).(*encoding)
	if e == nil || e.client != c {
		e = &encoding{client: c}
		*req.Scratch = e
	}
	return e
}

// body returns the request as pieces, of which only what is new has been encoded.
func (e *encoding) body(req *model.Request) (b body, err error) {
	if tools := e.offered(req.Tools); e.tools == nil || !e.tools.is(tools) {
		if e.tools, err = e.client.toolList(tools); err != nil {
			return b, err
		}
	}
	e.updateHead(req)
	e.updateHistory(req.Messages)

	history := e.history.bytes
	if len(history) == 0 {
		return body{e.tools.opening, bytes.TrimSuffix(e.head, []byte(",")), []byte("]}")}, nil
	}
	history, closing := history[:len(history)-len(",")], "]}"
	if r := &e.client.rules; r.Ending != "" && req.Messages[len(req.Messages)-1].Role != model.Assistant {
		history, closing = history[:len(history)-len(r.Ending)], r.MarkedEnding+closing
	}
	return body{e.tools.opening, e.head, history, []byte(closing)}, nil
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
	if !e.noOutput {
		t.Output = req.Output
	}
	if e.head != nil && t.equal(e.turn) {
		return
	}
	e.turn = t
	if t.Temperature != nil {
		e.turn.Temperature = new(*t.Temperature)
	}
	t.Output = outputSchema(t.Output)

	fields := patch(c.format.Fields(t), c.options.Extra)
	delete(fields, "tools")
	b := new(Buffer)
	if inner := Marshal(fields); len(fields) > 0 {
		b.JSON(inner[1 : len(inner)-1]).Raw(",")
	}
	b.Quote(c.rules.History).Raw(":[")
	if c.rules.SystemMessage && t.Instructions != "" {
		b.Raw(`{"role":"system","content":`).Quote(t.Instructions).Raw("},")
	}
	e.head = b.bytes
}

func (t Turn) equal(u Turn) bool {
	return t.Instructions == u.Instructions && t.HasTools == u.HasTools && t.MaxTokens == u.MaxTokens &&
		bytes.Equal(t.Output, u.Output) && t.Controls == u.Controls && t.StrictTools == u.StrictTools &&
		(t.Temperature == u.Temperature || t.Temperature != nil && u.Temperature != nil && *t.Temperature == *u.Temperature)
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

func (e *encoding) append(group []*model.Message) {
	c, rules := e.client, e.client.rules
	if e.noMedia {
		rules.Media = nil
	}
	prepared := make([]*model.Message, len(group))
	for i, m := range group {
		prepared[i] = prepare(m, c.options.Name, rules)
		e.hasMedia = e.hasMedia || Has(prepared[i], model.MediaPart)
	}
	if group[0].Role == model.ToolResult {
		c.format.WriteResults(&e.history, prepared)
	} else {
		if n := len(e.messages); n > 0 && group[0].Role == model.User && rules.Alternates && e.messages[n-1].message.Role != model.Assistant {
			writeBridge(c.format, &e.history)
		}
		c.format.WriteMessage(&e.history, prepared[0])
	}
	for _, m := range group {
		e.messages = append(e.messages, encoded{m, len(e.history.bytes)})
	}
}

// concede stops sending an optional thing that a refusal names, and says what is sent instead.
func (e *encoding) concede(refusal string) (instead string) {
	refusal = strings.ToLower(refusal)
	switch {
	case e.hasMedia && containsAny(refusal, "image", "multimodal", "multi-modal", "vision", "pdf", "mime", "file_data"):
		e.noMedia, e.hasMedia = true, false
		e.rewind(0)
		return "the next attempt describes attachments in text"
	case len(e.turn.Output) > 0 && containsAny(refusal, "response_format", "text.format", "output_config.format", "output format",
		"json_schema", "structured output", "response mime", "response_mime", "response_schema"):
		e.noOutput = true
		return "the next attempt leaves the output schema out"
	}
	return ""
}

// body is a request's bytes, in pieces that it shares with other requests.
type body [4][]byte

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
