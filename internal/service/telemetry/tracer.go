// Package telemetry derives OpenTelemetry spans and Prometheus metrics from journals.
//
// A span is made whole from the event that ends it, and its IDs are hashes of names in the
// journal. So nothing is kept between events, and every process adds to the same trace.
package telemetry

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

type (
	traceID [16]byte
	spanID  [8]byte
)

func hash(name string) []byte {
	sum := sha256.Sum256([]byte(name))
	return sum[:]
}

func runSpan(run string) spanID        { return spanID(hash(run)) }
func callSpan(run, call string) spanID { return spanID(hash(run + "-" + call)) } // the hash of its tool.Call.Key
func eventSpan(e journal.Event) spanID { return spanID(hash(fmt.Sprint(e.Run, "#", e.Seq))) }

// Tracer exports the spans of the runs in one store.
type Tracer struct {
	*exporter
	store store.Store
}

// NewTracer starts exporting. Spans that are lost cost a warning, and never fail a run.
func NewTracer(c *Config, s store.Store, warn func(string)) *Tracer {
	return &Tracer{newExporter(c, warn), s}
}

// Close sends the spans that are left.
func (t *Tracer) Close() { t.close() }

// Watch traces what r does. overMCP reports whether a tool belongs to an MCP server.
func (t *Tracer) Watch(r *runner.Runner, overMCP func(tool string) bool) {
	r.Calls.Observe(t.Trace)
	r.Observe("", runner.Observer{Event: func(e journal.Event) {
		if !endsSpan(e.Body) {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), t.timeout)
		defer cancel()
		run, err := t.store.Get(ctx, e.Run)
		if above := t.above(run.Root, runner.TraceparentOf(run)); err == nil && above.sampled {
			d := draft{
				span:   span{trace: above.trace, id: eventSpan(e), parent: runSpan(e.Run), end: e.Time},
				runner: r, run: run, outer: above.span, event: e, content: t.content, overMCP: overMCP,
			}
			if err = d.fill(ctx); err == nil && d.name != "" {
				t.add(&d.span)
			}
		}
		if err != nil {
			t.warn(fmt.Sprintf("a span of run %s is lost: %v", e.Run, err))
		}
	}})
}

// CallMeta returns the _meta that makes a server's spans the children of a call's.
func (t *Tracer) CallMeta(ctx context.Context, call *tool.Call) map[string]any {
	run, err := t.store.Get(ctx, call.Run)
	if err != nil { // as for a call that is not part of a run
		return nil
	}
	here := t.above(run.Root, runner.TraceparentOf(run))
	here.span = spanID(hash(call.Key))
	return map[string]any{"traceparent": here.String()}
}

// above returns the place under which the named work stands: its caller's span, or else the
// top of a trace of its own. It samples by the trace's ID, so that all processes agree.
func (t *Tracer) above(name, traceparent string) place {
	p, given := parsePlace(traceparent)
	if !given {
		p.trace = traceID(hash("trace " + name))
	}
	if !given || !t.parentBased {
		p.sampled = float64(binary.BigEndian.Uint64(p.trace[8:])>>11)/(1<<53) < t.ratio
	}
	return p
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
