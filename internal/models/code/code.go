// Package code is the program that takes the model's seat in a script's run: its replies are the
// calls that the script makes, and its answer is what the script logs and returns.
//
// The conversation is the only state that counts. A process that has followed it so far takes just the
// newest results. Any other runs the script from the top, and is given the results that are known.
//
//	code.go        follows the conversation
//	report.go      words the outcome for the model
//	process.go     starts, feeds and kills the process
//	child.go       is that process: QuickJS, and the limits
//	rejections.go  finds an error that nothing has awaited
//	prelude.js     is all that a script can reach
package code

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/model"
)

// Name is what traces and the journal call this source.
const Name = "code"

// Limits bound one script.
type Limits struct {
	Time      time.Duration // spent computing; a rerun gets twice as much, since the machine may be busier
	Calls     int
	Memory    int // bytes, as are the rest
	Output    int // logged and returned
	Arguments int // of all calls
	Results   int
}

// DefaultLimits are those of docs/limits.md.
var DefaultLimits = Limits{
	Time: 10 * time.Second, Calls: 10_000,
	Memory: 128 << 20, Output: 1 << 20, Arguments: 16 << 20, Results: 64 << 20,
}

// Interpreter is a model.Model that runs the JavaScript in a conversation's first message. The Opaque
// of that text is a JSON object with the script's "time" and "seed".
type Interpreter struct {
	Limits Limits // zero is DefaultLimits
}

// Info implements model.Model.
func (Interpreter) Info() model.Info {
	return model.Info{Name: Name, Provider: Name, Price: &model.Price{}, Offline: true, Scripted: true}
}

// Complete asks for the calls that the script waits for or, once it has ended, gives its output.
// The script's process is kept in req.Scratch, and lives until ctx ends.
func (in Interpreter) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	scratch := cmp.Or(req.Scratch, new(any))
	s, warm := (*scratch).(*session)
	var err error
	if warm {
		defer context.AfterFunc(ctx, s.process.stop)() // it was started under an earlier context
		err = s.follow(req.Messages)
	}
	if !warm || errors.Is(err, errDied) { // perhaps while it was idle, and through no fault of the script's
		s = &session{limits: cmp.Or(in.Limits, DefaultLimits)}
		err = s.start(ctx, req)
	}
	if err == nil && len(s.move.Calls) > 0 {
		*scratch = s
		return &model.Reply{Parts: s.move.parts(), Stop: model.StopEnd}, nil
	}

	*scratch = nil
	s.process.kill()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, &model.Error{Fault: model.Permanent, Code: "script_failed", Message: s.failure(err, req.Messages)}
	}
	return &model.Reply{Parts: []model.Part{model.Text(s.answer(req.Messages))}, Stop: model.StopEnd}, nil
}

// session is one running of a script, from its top.
type session struct {
	limits  Limits
	process *process

	read    int  // how many messages it has followed
	move    move // the latest
	output  []string
	results int // bytes
}

func (s *session) start(ctx context.Context, req *model.Request) (err error) {
	task := req.Messages[0].Parts[0]
	first := opening{Code: task.Text, Pinned: task.Opaque, Limits: s.limits}
	for _, t := range req.Tools {
		first.Tools = append(first.Tools, t.Name)
	}
	if len(req.Messages) > 1 {
		first.Limits.Time *= 2
	}
	s.process, err = startProcess(ctx, first.Limits.Time)
	if err != nil {
		return err
	}
	if err := s.step(first); err != nil {
		return err
	}
	return s.follow(req.Messages)
}

// follow takes the script through the replies and results that it has not seen.
func (s *session) follow(messages []*model.Message) error {
	for ; s.read < len(messages); s.read++ {
		reply := messages[s.read]
		if reply.Role != model.Assistant {
			continue
		}
		if err := s.move.matches(reply.Parts); err != nil {
			return err
		}
		results := make([]result, len(reply.Parts))
		for i := range results {
			m := messages[s.read+1+i] // the results follow their reply, in the order of its calls
			results[i] = result{Text: m.Parts[0].Text, IsError: m.IsError}
			s.results += len(results[i].Text)
			if s.results > s.limits.Results {
				message := "the results of its calls add up to more than " + size(s.limits.Results)
				return &fault{Line: s.move.Calls[i].Line, Message: message}
			}
		}
		if err := s.step(results); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) step(message any) (err error) {
	s.move, err = s.process.exchange(message)
	s.output = append(s.output, s.move.Output...)
	if s.move.Fault != nil {
		return s.move.Fault
	}
	return err
}

func (m move) parts() []model.Part {
	parts := make([]model.Part, len(m.Calls))
	for i, c := range m.Calls {
		parts[i] = model.Part{Type: model.CallPart, Name: c.Tool, Arguments: []byte(c.Arguments)}
	}
	return parts
}

// matches checks that a move asks for the calls that the journal has. If it does not, their results
// would answer the wrong questions, and going on could make a call twice.
func (m move) matches(journaled []model.Part) error {
	same := func(c call, p model.Part) bool { return c.Tool == p.Name && c.Arguments == string(p.Arguments) }
	if slices.EqualFunc(m.Calls, journaled, same) {
		return nil
	}
	i := 0
	for i < min(len(m.Calls), len(journaled)) && same(m.Calls[i], journaled[i]) {
		i++
	}
	line, now, before := 0, "nothing", "nothing"
	if i < len(m.Calls) {
		line, now = m.Calls[i].Line, m.Calls[i].Tool+" "+clip.Line(m.Calls[i].Arguments, 200)
	}
	if i < len(journaled) {
		before = journaled[i].Name + " " + clip.Line(string(journaled[i].Arguments), 200)
	}
	const message = "it was run again to resume it, and asked for another call than before: %s in place of %s"
	return &fault{Line: line, Message: fmt.Sprintf(message, now, before)}
}
