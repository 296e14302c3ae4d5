package telemetry

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
)

// place is where in a trace a span stands, as a W3C traceparent says it.
type place struct {
	trace   traceID
	span    spanID
	sampled bool
}

// Traceparent returns a request's traceparent, or "" if it has no valid one: the standard then starts a new trace.
func Traceparent(h http.Header) string {
	if values := h.Values("Traceparent"); len(values) == 1 {
		if p, ok := parsePlace(values[0]); ok {
			return p.String()
		}
	}
	return ""
}

func parsePlace(traceparent string) (p place, ok bool) {
	var version, flags [1]byte
	into := [][]byte{version[:], p.trace[:], p.span[:], flags[:]}
	fields := strings.SplitN(traceparent, "-", len(into)+1)
	for i, field := range into {
		if i == len(fields) || len(fields[i]) != 2*len(field) || fields[i] != strings.ToLower(fields[i]) {
			return place{}, false
		}
		if _, err := hex.Decode(field, []byte(fields[i])); err != nil {
			return place{}, false
		}
	}
	// Only a later version may have more fields.
	if version[0] == 0xff || version[0] == 0 && len(fields) > len(into) || p.trace == (traceID{}) || p.span == (spanID{}) {
		return place{}, false
	}
	p.sampled = flags[0]&1 == 1
	return p, true
}

func (p place) String() string {
	flags := 0
	if p.sampled {
		flags = 1
	}
	return fmt.Sprintf("00-%x-%x-%02x", p.trace, p.span, flags)
}
