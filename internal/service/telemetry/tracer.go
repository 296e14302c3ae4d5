// Package telemetry derives OpenTelemetry spans and Prometheus metrics from journals.
//
// A span is made whole from the event that ends it, and its IDs are hashes of names in the
// journal. So nothing is kept between events, and every process adds to the same trace.
package telemetry

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// readTimeout bounds the reading of a journal for one span.
const readTimeout = 10 * time.Second

func hash(name string) []byte {
	sum := sha256.Sum256([]byte(name))
	return sum[:]
}

func spanID(name string) trace.SpanID { return trace.SpanID(hash(name)) }

func runSpan(run string) trace.SpanID        { return spanID(run) }
func callSpan(run, call string) trace.SpanID { return spanID(run + "-" + call) } // its tool.Call.Key
func eventSpan(e journal.Event) trace.SpanID { return spanID(fmt.Sprint(e.Run, "#", e.Seq)) }

// Tracer makes the spans of the runs in one store.
type Tracer struct {
	exporter Exporter
	store    store.Store
	warn     func(string)
}

// NewTracer returns a tracer. A span that it cannot make costs a warning, and never fails a run.
func NewTracer(exporter Exporter, s store.Store, warn func(string)) *Tracer {
	return &Tracer{exporter: exporter, store: s, warn: warn}
}

// Watch traces what r does. overMCP reports whether a tool belongs to an MCP server.
func (t *Tracer) Watch(r *runner.Runner, overMCP func(tool string) bool) {
	r.Calls.Observe(t.traceCall)
	r.Observe("", runner.Observer{Event: func(e journal.Event) {
		if !endsSpan(e.Body) {
			return
		}
		if err := t.traceEvent(&draft{runner: r, event: e, overMCP: overMCP}); err != nil {
			t.warn(fmt.Sprintf("a span of run %s is lost: %v", e.Run, err))
		}
	}})
}

// traceEvent sends the span that the draft's event ends, if its trace is kept.
func (t *Tracer) traceEvent(d *draft) error {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	run, err := t.store.Get(ctx, d.event.Run)
	if err != nil {
		return err
	}
	above := t.above(run.Root, runner.TraceparentOf(run))
	if !above.IsSampled() {
		return nil
	}
	d.Span = Span{Trace: above.TraceID(), ID: eventSpan(d.event), Parent: runSpan(run.ID), End: d.event.Time}
	d.run = run
	d.outer = above.SpanID()
	d.content = t.exporter.Content()
	if err := d.fill(ctx); err != nil {
		return err
	}
	if d.Name != "" {
		t.exporter.Export(&d.Span)
	}
	return nil
}

// CallMeta returns the _meta that makes a server's spans the children of a call's.
func (t *Tracer) CallMeta(ctx context.Context, call *tool.Call) map[string]any {
	run, err := t.store.Get(ctx, call.Run)
	if err != nil { // as for a call that is not part of a run
		return nil
	}
	here := t.above(run.Root, runner.TraceparentOf(run)).WithSpanID(spanID(call.Key))
	return map[string]any{"traceparent": formatTraceparent(here)}
}

// above returns what the named work stands under: its caller's span, or else no span in a trace
// of its own. The sampled flag says whether that trace is kept.
func (t *Tracer) above(name, traceparent string) trace.SpanContext {
	above := parseTraceparent(traceparent)
	if !above.IsValid() {
		above = above.WithTraceID(trace.TraceID(hash("trace " + name)))
	}
	return above.WithTraceFlags(above.TraceFlags().WithSampled(t.exporter.Samples(above)))
}

// turnOf returns the events that lead up to e, from the reply that began its turn.
func turnOf(ctx context.Context, r *runner.Runner, e journal.Event) ([]journal.Event, error) {
	for window := int64(4); ; window *= 4 {
		after := max(e.Seq-window, 0)
		events, err := eventsUpTo(ctx, r, after, e)
		for i, earlier := range slices.Backward(events) {
			if _, ok := earlier.Body.(*journal.ModelReplied); ok {
				return events[i:], err
			}
		}
		if err != nil || after == 0 {
			return events, err
		}
	}
}

func eventsUpTo(ctx context.Context, r *runner.Runner, after int64, last journal.Event) (events []journal.Event, err error) {
	err = r.Runs.Events(ctx, last.Run, after, func(e journal.Event) error {
		if e.Seq < last.Seq {
			events = append(events, e)
		}
		return nil
	})
	return events, err
}
