package telemetry

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Traceparent returns a request's traceparent, or "" if it has no valid one: the standard then starts a new trace.
func Traceparent(h http.Header) string {
	values := h.Values("Traceparent")
	if len(values) != 1 {
		return ""
	}
	return formatTraceparent(parseTraceparent(values[0]))
}

// parseTraceparent returns a context that is not valid for a text that is not.
func parseTraceparent(traceparent string) trace.SpanContext {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": traceparent})
	return trace.SpanContextFromContext(ctx)
}

func formatTraceparent(span trace.SpanContext) string {
	fields := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), fields)
	return fields["traceparent"]
}
