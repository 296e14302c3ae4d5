package telemetry

import (
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/internal/text/clip"
)

// Exporter takes finished spans. It must be safe for concurrent use, and never block.
type Exporter interface {
	// Samples reports whether a trace is kept. above has the trace's ID, and the caller's span if
	// there is one. The answer must depend on nothing else, so that all processes agree.
	Samples(above trace.SpanContext) bool
	// Content reports whether spans are to hold prompts, replies, arguments and results.
	Content() bool
	Export(*Span)
}

// Span is a finished span.
type Span struct {
	Trace      trace.TraceID
	ID         trace.SpanID
	Parent     trace.SpanID // zero for a root
	Name       string
	Kind       trace.SpanKind
	Start, End time.Time
	Attributes []attribute.KeyValue
	Failed     bool
	Failure    string
}

// longestValue keeps a batch within what receivers accept.
const longestValue = 64 << 10

// sendable keeps to valid UTF-8, without which a whole batch cannot be encoded.
func sendable(text string) string { return strings.ToValidUTF8(clip.Bytes(text, longestValue), "") }

func (s *Span) add(attributes ...attribute.KeyValue) {
	s.Attributes = append(s.Attributes, attributes...)
}

// set adds a text attribute, unless it is empty.
func (s *Span) set(key, value string) {
	if value != "" {
		s.add(attribute.String(key, sendable(value)))
	}
}

func (s *Span) fail(kind, description string) {
	s.Failed = true
	s.Failure = sendable(description)
	s.set("error.type", kind)
}
