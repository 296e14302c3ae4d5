package redact

import "github.com/troupe/troupe/model"

// Relay passes a reply on as it arrives, without its secrets, though one may span two pieces.
// It is for one goroutine.
type Relay struct {
	text     stream
	thinking bool
	send     func(model.Delta)
}

// Relay starts a relay to send, whose deltas may be empty.
func (r *Redactor) Relay(send func(model.Delta)) *Relay {
	return &Relay{text: stream{r: r}, send: send}
}

// Write sends as much as is now safe to show.
func (r *Relay) Write(d model.Delta) {
	if d.Thinking != r.thinking {
		r.Flush()
		r.thinking = d.Thinking
	}
	r.send(model.Delta{Text: r.text.write(d.Text), Thinking: r.thinking})
}

// Flush sends what was held back.
func (r *Relay) Flush() { r.send(model.Delta{Text: r.text.flush(), Thinking: r.thinking}) }

// stream hides secrets in text that arrives in pieces.
type stream struct {
	r     *Redactor
	text  []byte // the end of what has been shown, as context, and then what is held back
	shown int
}

// write returns the text that is now safe to show. It holds back what may be the start of a secret.
func (s *stream) write(piece string) string {
	x := s.r.current()
	if x == nil {
		return piece
	}
	s.text = append(s.text, piece...)
	spans, cut := x.find(s.text, s.shown)
	for len(spans) > 0 && spans[len(spans)-1].end > cut {
		cut = min(cut, spans[len(spans)-1].start)
		spans = spans[:len(spans)-1]
	}
	safe := hide(s.text, s.shown, cut, spans)

	forgotten := max(0, cut-maxContext)
	s.text = append(s.text[:0], s.text[forgotten:]...)
	s.shown = cut - forgotten
	return string(safe)
}

// flush returns what was held back. The stream can then be used again.
func (s *stream) flush() string {
	if len(s.text) == 0 {
		return ""
	}
	spans, _ := s.r.current().find(s.text, s.shown)
	rest := hide(s.text, s.shown, len(s.text), spans)
	s.text = s.text[:0]
	s.shown = 0
	return string(rest)
}
