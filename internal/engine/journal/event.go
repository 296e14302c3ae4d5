// Package journal defines the events that make up a run, and how they are stored.
//
// These types are a stored format and part of the JSON that users see: add fields
// and events freely, and never rename or reuse one.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/store"
)

// Event is one entry of a run's journal.
type Event struct {
	Run  string
	Seq  int64
	Time time.Time
	Body Body
}

// Body is what happened. It is a pointer to one of this package's event types.
type Body interface{ Type() string }

var bodies = map[string]func() Body{
	"run.started":       func() Body { return new(RunStarted) },
	"run.resumed":       func() Body { return new(RunResumed) },
	"run.moved":         func() Body { return new(RunMoved) },
	"run.marked":        func() Body { return new(RunMarked) },
	"run.ended":         func() Body { return new(RunEnded) },
	"pack.changed":      func() Body { return new(PackChanged) },
	"tools.offered":     func() Body { return new(ToolsOffered) },
	"model.replied":     func() Body { return new(ModelReplied) },
	"model.failed":      func() Body { return new(ModelFailed) },
	"model.conceded":    func() Body { return new(ModelConceded) },
	"model.switched":    func() Body { return new(ModelSwitched) },
	"model.interrupted": func() Body { return new(ModelInterrupted) },
	"model.lent":        func() Body { return new(ModelLent) },
	"model.summarised":  func() Body { return new(ModelSummarised) },
	"answer.rejected":   func() Body { return new(AnswerRejected) },
	"context.compacted": func() Body { return new(ContextCompacted) },
	"message.received":  func() Body { return new(MessageReceived) },
	"aside.opened":      func() Body { return new(AsideOpened) },
	"aside.closed":      func() Body { return new(AsideClosed) },
	"tool.edited":       func() Body { return new(ToolEdited) },
	"tool.started":      func() Body { return new(ToolStarted) },
	"tool.parked":       func() Body { return new(ToolParked) },
	"tool.interrupted":  func() Body { return new(ToolInterrupted) },
	"tool.finished":     func() Body { return new(ToolFinished) },
	"wait.opened":       func() Body { return new(WaitOpened) },
	"wait.closed":       func() Body { return new(WaitClosed) },
}

// Marshal encodes v as compact JSON, leaving <, > and & as they are.
func Marshal(v any) ([]byte, error) {
	return plainjson.Marshal(v)
}

// ErrUnknownType marks an event of a kind that a later version added.
var ErrUnknownType = errors.New("unknown type")

// Decode reads a stored event of the given run.
func Decode(run string, e store.Event) (Event, error) {
	newBody, ok := bodies[e.Type]
	if !ok {
		return Event{}, fmt.Errorf("event %d has the %w %q", e.Seq, ErrUnknownType, e.Type)
	}
	body := newBody()
	if err := json.Unmarshal(e.Data, body); err != nil {
		return Event{}, fmt.Errorf("event %d (%s): %w", e.Seq, e.Type, err)
	}
	return Event{Run: run, Seq: e.Seq, Time: e.Time, Body: body}, nil
}

// MarshalJSON writes run, seq, time and type, followed by the fields of the body.
func (e Event) MarshalJSON() ([]byte, error) {
	body, err := Marshal(e.Body)
	if err != nil {
		return nil, err
	}
	run, err := json.Marshal(e.Run)
	if err != nil {
		return nil, err
	}
	out := fmt.Appendf(nil, `{"run":%s,"seq":%d,"time":"%s","type":"%s"`,
		run, e.Seq, e.Time.UTC().Format(time.RFC3339Nano), e.Body.Type())
	if len(body) > len("{}") {
		out = append(out, ',')
	}
	return append(out, body[1:]...), nil
}

// UnmarshalJSON reads what MarshalJSON writes.
func (e *Event) UnmarshalJSON(data []byte) error {
	var head struct {
		Run, Type string
		Seq       int64
		Time      time.Time
	}
	err := json.Unmarshal(data, &head)
	if err == nil {
		*e, err = Decode(head.Run, store.Event{Seq: head.Seq, Time: head.Time, Type: head.Type, Data: data})
	}
	return err
}

// Millis is a duration that is written as milliseconds, to the microsecond.
type Millis time.Duration

// Since returns the time since t, at the precision that survives storing.
func Since(t time.Time) Millis { return Millis(time.Since(t).Truncate(time.Microsecond)) }

// MarshalJSON implements json.Marshaler.
func (m Millis) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(time.Duration(m).Microseconds())/1000, 'f', -1, 64), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *Millis) UnmarshalJSON(data []byte) error {
	ms, err := strconv.ParseFloat(string(data), 64)
	*m = Millis(time.Duration(ms*1000+0.5) * time.Microsecond)
	return err
}
