package troupe

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// ErrInvalid is wrapped by the errors that a different argument would fix.
// The other errors worth telling apart are those of package store.
var ErrInvalid = runner.ErrInvalid

// User is someone whom the program vouches for. Rules read them as user, and tools as [tool.Call.User].
// Their threads, memories, logins and budgets are their own.
type User struct {
	// Name is the same each time, and no one else's, such as the ID of an account.
	Name string
	// Roles say which waits they may decide over HTTP, where a user with none is a guest.
	Roles []string
}

// Input starts a run.
type Input struct {
	Agent string // an agent or a team; may be empty if there is only one
	Text  string // JSON, where the agent has an input contract
	Media []model.Part
	// Thread goes on with the conversation of that name, once its last run has ended.
	Thread string
	Limits Limits // override the agent's
	User   User   // whom the run is for; by default, nobody
	// Untrusted says that a stranger may have written the input.
	Untrusted bool

	// OnEvent and OnText, if set, hear of the run and its children while Run works on them.
	// They may be called concurrently, and hold the run up until they return.
	OnEvent func(Event)
	OnText  func(run, piece string)
}

// Run starts a run, and returns when it has ended or waits for a person. Any outcome is a
// Result: an error means that the run could not be started or stored. If ctx is cancelled,
// so is the run.
func (rt *Runtime) Run(ctx context.Context, in Input) (*Result, error) {
	id := service.NewID()
	if in.OnEvent != nil || in.OnText != nil {
		stop, err := rt.service.Observe(ctx, program, id, in.observer())
		if err != nil {
			return nil, err
		}
		defer stop()
	}
	drive, err := rt.begin(ctx, id, &in)
	if err != nil {
		return nil, err
	}
	return resultOf(drive())
}

func (rt *Runtime) begin(ctx context.Context, id string, in *Input) (drive func() (*service.Result, error), _ error) {
	req, err := rt.request(*in)
	if err != nil {
		return nil, err
	}
	req.ID = id
	return rt.service.Begin(ctx, program, req)
}

func (rt *Runtime) request(in Input) (service.Request, error) {
	agent, err := rt.choose(in.Agent)
	if err != nil {
		return service.Request{}, err
	}
	limits, err := in.Limits.internal()
	if err != nil {
		return service.Request{}, err
	}
	req := service.Request{
		Agent:  agent,
		Parts:  append([]model.Part{model.Text(in.Text)}, in.Media...),
		Thread: in.Thread,
		Limits: limits,
		Labels: tool.Labels{Untrusted: in.Untrusted},
	}
	if in.User.Name == "" && len(in.User.Roles) == 0 {
		return req, nil
	}
	user, err := rt.service.ProgramUser(in.User.Name, in.User.Roles)
	req.For = &user
	return req, err
}

func (in *Input) observer() (o service.Observer) {
	if in.OnEvent != nil {
		o.Event = func(e journal.Event) { in.OnEvent(eventOf(e)) }
	}
	if in.OnText != nil {
		o.Delta = func(d service.Delta) {
			if d.Call == "" && !d.Thinking {
				in.OnText(d.Run, d.Text)
			}
		}
	}
	return o
}

// Resume goes on with a run that was interrupted, has been answered, needs a retry or, given
// higher limits, reached one. It returns as Run does, at once if the run has ended for good.
func (rt *Runtime) Resume(ctx context.Context, id string, limits Limits) (*Result, error) {
	higher, err := limits.internal()
	if err != nil {
		return nil, err
	}
	root, err := rt.service.Resume(ctx, program, id, service.Resumption{Limits: higher, Move: true})
	if err != nil && !errors.Is(err, service.ErrFinished) {
		return nil, err
	}
	return resultOf(rt.service.Drive(ctx, program, root))
}

// Decision is a person's answer to a Wait.
type Decision struct {
	Approve bool
	By      string // journaled; checking that they hold the wait's Role is up to the caller
	Note    string
	Content json.RawMessage // meets the wait's Schema, or is one of its Options as a JSON string
	// Arguments, with Approve, replaces all the arguments of the call that waits.
	// The tool's schema and the agent's rules judge the call again, and the model is told.
	Arguments json.RawMessage
}

// Decide records a decision, after which Resume goes on with the run.
// The first decision stands: a second fails with store.ErrAnswered.
func (rt *Runtime) Decide(ctx context.Context, waitID string, d Decision) error {
	person := service.User{Name: d.By, Operator: true}
	_, err := rt.service.Decide(ctx, person, waitID, service.Decision{
		Approve: d.Approve, Note: d.Note, Content: d.Content, Arguments: d.Arguments,
	})
	return err
}

// Cancel stops a run and its children, in whichever process they are running.
func (rt *Runtime) Cancel(ctx context.Context, id string) (*Result, error) {
	return resultOf(rt.service.Cancel(ctx, program, id))
}

// Result returns where a run stands.
func (rt *Runtime) Result(ctx context.Context, id string) (*Result, error) {
	return resultOf(rt.service.Result(ctx, program, id))
}

// Events returns a run's journal so far.
func (rt *Runtime) Events(ctx context.Context, id string) (events []Event, err error) {
	err = rt.service.Events(ctx, program, id, 0, func(e journal.Event) error {
		events = append(events, eventOf(e))
		return nil
	})
	return events, err
}

// Event is an entry of a journal.
type Event struct {
	Run  string
	Seq  int64
	Time time.Time
	Type string
	// JSON is the whole event, as `troupe runs show --events` prints it.
	JSON json.RawMessage
}

func eventOf(e journal.Event) Event {
	data, _ := e.MarshalJSON() // it was encoded once to be stored
	return Event{Run: e.Run, Seq: e.Seq, Time: e.Time, Type: e.Body.Type(), JSON: data}
}
