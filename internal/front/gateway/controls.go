package gateway

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/model"
)

const (
	maxStops     = 16
	maxStopBytes = 256
)

// controls are what a client asks of a reply beyond a [model.Request]. They go to the provider,
// and the gateway holds the reply to those that can be seen in it, since some servers have no such setting.
type controls struct {
	model.Controls
}

func (r *Request) controls(mustCall bool) (controls, error) {
	c := controls{
		Controls: model.Controls{MustCall: mustCall, TopP: r.TopP, Seed: r.Seed, OneCall: r.ParallelToolCalls != nil && !*r.ParallelToolCalls && len(r.Tools) > 0},
	}
	if r.TopP != nil && (*r.TopP < 0 || *r.TopP > 1) {
		return c, web.Invalid("top_p must be from 0 to 1")
	}
	var one string
	if len(r.Stop) == 0 || json.Unmarshal(r.Stop, &one) == nil {
		c.Stop = []string{one}
	} else if json.Unmarshal(r.Stop, &c.Stop) != nil {
		return c, web.Invalid("stop must be a string or an array of strings")
	}
	c.Stop = slices.DeleteFunc(c.Stop, func(s string) bool { return s == "" })
	if len(c.Stop) > maxStops || slices.ContainsFunc(c.Stop, func(s string) bool { return len(s) > maxStopBytes }) {
		return c, web.Invalid("stop may have at most %d texts, of at most %d bytes each", maxStops, maxStopBytes)
	}
	return c, nil
}

// enforce ends a reply at the first stop text or before a call too many, and refuses one that lacks a call it owes.
func (c controls) enforce(reply *model.Reply) error {
	cut, called := stopper{stops: c.Stop}, false
	for i, p := range reply.Parts {
		if p.Type == model.TextPart {
			if reply.Parts[i].Text = cut.write(p.Text) + cut.flush(); cut.stopped {
				reply.Parts, reply.Stop = reply.Parts[:i+1], model.StopEnd
				break
			}
		} else if p.Type == model.CallPart && called && c.OneCall {
			reply.Parts = reply.Parts[:i]
			break
		}
		called = called || p.Type == model.CallPart
	}
	if c.MustCall && !called && reply.Stop == model.StopEnd {
		return &model.Error{Fault: model.Permanent, Code: model.Unsupported,
			Message: "it made no call, and its server cannot force one: set tool_choice to auto, or use another model"}
	}
	return nil
}

// stopper passes on text that arrives in pieces, up to the first stop text.
type stopper struct {
	stops   []string
	held    string // what may be the start of one
	stopped bool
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
			cut, end, s.stopped = i, i+len(stop), true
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

func (s *stopper) flush() (held string) {
	held, s.held = s.held, ""
	return held
}
