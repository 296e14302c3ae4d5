package modelcall

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/model"
)

// enforce holds a reply to the controls that show in it, since a server may ignore them without a word.
// It cuts what comes after the place where the reply was to end, and refuses what cutting cannot mend.
func enforce(c *model.Controls, tools []model.Tool, reply model.Reply) (*model.Reply, error) {
	var stopped bool
	reply.Parts, stopped = cutAtStop(reply.Parts, c.Stop)
	if c.OneCall {
		reply.Parts = cutAtSecondCall(reply.Parts)
	}
	if stopped {
		reply.Stop = model.StopEnd
	}
	if reply.Stop != model.StopEnd { // the caller can see that it is cut short or refused
		return &reply, nil
	}

	var err error
	switch {
	case slices.ContainsFunc(reply.Parts, isCall):
		err = checkStrictCalls(tools, reply.Parts)
	case c.MustCall:
		err = unsupported("it made no call, and its server cannot force one: set tool_choice to auto, or use another model")
	case c.Format != nil && !stopped:
		err = checkFormat(c.Format, model.TextOf(reply.Parts))
	}
	return &reply, err
}

func isCall(p model.Part) bool { return p.Type == model.CallPart }

func cutAtStop(parts []model.Part, stops []string) (kept []model.Part, stopped bool) {
	for _, p := range parts {
		cut := stopper{stops: stops}
		if p.Type == model.TextPart {
			p.Text = cut.write(p.Text) + cut.flush()
		}
		kept = append(kept, p)
		if cut.stopped {
			return kept, true
		}
	}
	return kept, false
}

func cutAtSecondCall(parts []model.Part) []model.Part {
	afterFirst := slices.IndexFunc(parts, isCall) + 1
	if second := slices.IndexFunc(parts[afterFirst:], isCall); second >= 0 {
		return parts[:afterFirst+second]
	}
	return parts
}

func checkFormat(format *model.Format, text string) error {
	if !json.Valid([]byte(text)) {
		return unsupported("its reply is not JSON, so its server does not keep to response_format: use another model")
	}
	schema := format.Schema
	if schema == nil {
		schema = json.RawMessage(`{"type":"object"}`)
	} else if !format.Strict {
		return nil
	}
	if err := check(schema, json.RawMessage(text)); err != nil {
		return unsupported("its reply does not meet response_format (%v): use another model", err)
	}
	return nil
}

func checkStrictCalls(tools []model.Tool, parts []model.Part) error {
	for _, p := range parts {
		i := slices.IndexFunc(tools, func(t model.Tool) bool { return t.Strict && t.Name == p.Name })
		if !isCall(p) || i < 0 {
			continue
		}
		if err := check(tools[i].Input, p.Arguments); err != nil {
			return unsupported("its call of the strict tool %s does not meet the parameters (%v): "+
				"leave strict out, or use another model", p.Name, err)
		}
	}
	return nil
}

func check(schema, value json.RawMessage) error {
	compiled, err := contract.Compile(schema)
	if err != nil {
		return fmt.Errorf("the schema cannot be checked: %w", err)
	}
	return compiled.Check(value)
}

func unsupported(format string, args ...any) error {
	return &model.Error{Fault: model.Permanent, Code: model.Unsupported, Message: fmt.Sprintf(format, args...)}
}

// stopper passes on text that arrives in pieces, up to the first stop text.
type stopper struct {
	stops   []string
	held    string // what may be the start of one
	stopped bool
}

// delta returns what may be shown of a delta. A stop text within thinking stops nothing.
func (s *stopper) delta(d model.Delta) model.Delta {
	if !d.Thinking || s.stopped {
		d.Text = s.write(d.Text)
	}
	return d
}

func (s *stopper) write(piece string) string {
	if s.stopped {
		return ""
	}
	text := s.held + piece
	// The stop text that is whole first wins, so the cut does not depend on the size of the pieces.
	cut, end := len(text), len(text)+1
	for _, stop := range s.stops {
		if i := strings.Index(text, stop); i >= 0 && i+len(stop) < end {
			cut, end = i, i+len(stop)
			s.stopped = true
		}
	}
	if s.stopped {
		s.held = ""
		return text[:cut]
	}
	for _, stop := range s.stops {
		for i := max(0, len(text)-len(stop)); i < cut; i++ {
			if strings.HasPrefix(stop, text[i:]) {
				cut = i
			}
		}
	}
	s.held = text[cut:]
	return text[:cut]
}

// flush returns what was held back, once no more will come.
func (s *stopper) flush() string {
	held := s.held
	s.held = ""
	return held
}
