package telemetry

import (
	"encoding/binary"
	"math"
	"strings"
	"time"
)

// span is a finished span.
type span struct {
	trace      traceID
	id, parent spanID // a root's parent is zero
	name       string
	client     bool
	start, end time.Time
	attributes message // as they are sent
	failed     bool
	failure    string
}

// longestValue keeps a batch within what receivers accept.
const longestValue = 64 << 10

// set adds an attribute, unless its value is an empty string.
func (s *span) set(key string, value any) {
	if value != "" {
		s.attributes = s.attributes.bytes(9, keyValue(key, value))
	}
}

func (s *span) fail(kind, description string) {
	s.failed, s.failure = true, description
	s.set("error.type", kind)
}

// The numbers below are those of the fields in opentelemetry/proto/trace/v1/trace.proto and the files that it imports.

// encode returns the span as an entry of ScopeSpans.spans.
func (s *span) encode() message {
	const internal, client, statusError = 1, 3, 2
	m := message{}.bytes(1, s.trace[:]).bytes(2, s.id[:])
	if s.parent != (spanID{}) {
		m = m.bytes(4, s.parent[:])
	}
	kind := uint64(internal)
	if s.client {
		kind = client
	}
	m = m.text(5, s.name).varint(6, kind).fixed64(7, uint64(s.start.UnixNano())).fixed64(8, uint64(s.end.UnixNano()))
	m = append(m, s.attributes...)
	if s.failed {
		m = m.bytes(15, message{}.text(2, s.failure).varint(3, statusError))
	}
	return message{}.bytes(2, m)
}

// exportRequest wraps encoded spans in an ExportTraceServiceRequest.
func exportRequest(attributes map[string]string, spans message) message {
	var resource message
	for key, value := range attributes {
		resource = resource.bytes(1, keyValue(key, value))
	}
	scopeSpans := append(message{}.bytes(1, message{}.text(1, "troupe")), spans...)
	return message{}.bytes(1, message{}.bytes(1, resource).bytes(2, scopeSpans))
}

func keyValue(key string, value any) message { return message{}.text(1, key).bytes(2, anyValue(value)) }

func anyValue(value any) (m message) {
	switch v := value.(type) {
	case string:
		return m.text(1, v)
	case int:
		return m.varint(3, uint64(v))
	case float64:
		return m.fixed64(4, math.Float64bits(v))
	case []string:
		var list message
		for _, item := range v {
			list = list.bytes(1, anyValue(item))
		}
		return m.bytes(5, list)
	}
	return m
}

// message is fields in the wire format of Protocol Buffers.
type message []byte

func (m message) tag(field, wireType uint64) message {
	return binary.AppendUvarint(m, field<<3|wireType)
}

func (m message) varint(field, v uint64) message { return binary.AppendUvarint(m.tag(field, 0), v) }

func (m message) fixed64(field, v uint64) message {
	return binary.LittleEndian.AppendUint64(m.tag(field, 1), v)
}

func (m message) bytes(field uint64, v []byte) message {
	return append(binary.AppendUvarint(m.tag(field, 2), uint64(len(v))), v...)
}

// text keeps to valid UTF-8, without which a receiver may refuse the whole batch.
func (m message) text(field uint64, v string) message {
	return m.bytes(field, []byte(strings.ToValidUTF8(v[:min(len(v), longestValue)], "")))
}
