package telemetry

import (
	"time"

	"github.com/troupe/troupe/internal/engine/modelcall"
)

// countCall counts a call that no journal tells of, as it would a run's.
func (m *Metrics) countCall(c modelcall.Report) {
	if c.Journaled() {
		return
	}
	if c.Reply != nil {
		m.turn(m.label("model", c.Model.Name), c.Reply.Usage, c.Took)
	} else {
		m.failure(c.Model.Name, c.Fault)
		m.spend(m.label("model", c.Model.Name), c.Usage)
	}
}

// traceCall sends the span of a call that no journal tells of.
func (t *Tracer) traceCall(c modelcall.Report) {
	if c.Journaled() {
		return
	}
	name := c.ID + " " + c.Model.Name
	above := t.above(name, c.Traceparent)
	if !above.IsSampled() {
		return
	}
	d := draft{content: t.exporter.Content()}
	d.Span = Span{Trace: above.TraceID(), ID: spanID(name), Parent: above.SpanID(), End: time.Now()}
	d.chat(c.Model, c.Took)
	d.set("gen_ai.response.id", c.ID)
	if c.Reply != nil {
		d.reply(*c.Reply)
	} else {
		d.fail(string(c.Fault), c.Message)
	}
	t.exporter.Export(&d.Span)
}
