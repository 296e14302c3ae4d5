package telemetry

import (
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// Call is an attempt at a reply outside any run, which has just ended. It holds no secret.
type Call struct {
	ID          string // of the request, which its attempts share
	Traceparent string
	Model       model.Info
	Took        journal.Millis

	Reply   *model.Reply // nil if it failed
	Fault   model.Fault
	Message string
}

// Cancelled is the fault of a call whose client hung up. It is not the model's failure.
const Cancelled model.Fault = "cancelled"

// Count counts a call as it would a run's.
func (m *Metrics) Count(c Call) {
	if c.Reply != nil {
		m.turn(m.label("model", c.Model.Name), c.Reply.Usage, c.Took)
	} else if c.Fault != Cancelled {
		m.failure(c.Model.Name, c.Fault)
	}
}

// Trace sends a call's span.
func (t *Tracer) Trace(c Call) {
	name := c.ID + " " + c.Model.Name
	above := t.above(name, c.Traceparent)
	if !above.sampled {
		return
	}
	d := draft{span: span{trace: above.trace, id: spanID(hash(name)), parent: above.span, end: time.Now()}, content: t.content}
	d.chat(c.Model, c.Took)
	d.set("gen_ai.response.id", c.ID)
	if c.Reply != nil {
		d.reply(*c.Reply)
	} else {
		d.fail(string(c.Fault), c.Message)
	}
	t.add(&d.span)
}
