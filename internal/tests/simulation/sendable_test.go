package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

var (
	oddTexts     = []string{"", " \n", "hello", "<&>\u2028", "broken \xff\xfe", "\x00", strings.Repeat("日本語 ", 400)}
	oddIDs       = []string{"", "same", "same", "call_1", "call_2", "a b.c:d", "\xff", strings.Repeat(wiretest.Signature, 12)}
	oddArguments = []string{"", "{}", "null", `{"a": 1e999}`, `{"a":`, "[1]", `"text"`, "{\"a\":\"\xff\"}", `{"a":"\ud800"}`}
	oddSpecs     = []tool.Spec{{Name: "plain", Destructive: true}, {Name: "files/read.v2", ReadOnly: true}, {Name: strings.Repeat("long_", 20)}}
	oddNames     = []string{oddSpecs[0].Name, oddSpecs[1].Name, oddSpecs[2].Name, "", "no such tool", "\xff", "troupe__read_result"}
	oddMedia     = []model.Part{
		{Type: model.MediaPart, MIME: "image/png", Data: []byte("\x89PNG\r\n\x1a\n")},
		{Type: model.MediaPart, MIME: "image/png", Data: []byte("not an image")},
		{Type: model.MediaPart, MIME: "audio/wav"},
	}
)

// oddThread is a conversation in which models, tools and the user all misbehave.
type oddThread struct {
	t      *testing.T
	dice   dice
	store  store.Store
	runner *runner.Runner
	agent  *runner.Agent
	runs   []string
	cancel func()
	answer *atomic.Pointer[wiretest.Answer]
	met    map[string]int
}

func TestAnyHistoryMakesARequestThatEachProviderAccepts(t *testing.T) {
	var answer atomic.Pointer[wiretest.Answer]
	var clients []model.Model
	for _, format := range wiretest.Formats {
		server := wiretest.NewServer(t, format, func([]byte) wiretest.Answer { return *answer.Load() })
		clients = append(clients, must(provider.New(server.Config())))
	}
	const seeds = 50
	met, played := map[string]int{}, 0
	eachSeed(t, seeds, func(seedT *testing.T, seed int) {
		played++
		o := &oddThread{t: seedT, dice: newDice(seed), answer: &answer, met: met}
		if o.talk(clients); t.Failed() {
			seedT.Error("a request of this seed was wrong")
		}
	})
	t.Log(met)
	for _, what := range []string{"context.compacted", "model.summarised", "model.switched", "tool.interrupted", "aside.opened", "cancelled", "limit_reached", "completed"} {
		if played >= seeds && met[what] == 0 {
			t.Errorf("no history had %q", what)
		}
	}
}

func (o *oddThread) talk(clients []model.Model) {
	var models []model.Model
	for _, i := range o.dice.Perm(len(clients)) {
		models = append(models, oddModel{clients[i], o, pick(o.dice, 0, 0, 2000)})
	}
	definition := loop.Agent{Instructions: pick(o.dice, oddTexts...), ToolGlobs: []string{"*"}, Limits: journal.Limits{Turns: 5}, ResultBytes: pick(o.dice, 0, 100)}
	o.agent = must(runner.NewAgent(definition, oddTools{o, o.dice.Int()}, models...))
	o.store = memstore.New()
	o.runner = runner.New(runner.Config{Store: o.store, Agents: func(string) (*runner.Agent, error) { return o.agent, nil }})

	for i := range 4 {
		id := fmt.Sprint("run", i)
		o.runs = append(o.runs, id)
		o.cancel = func() { _ = o.store.Cancel(o.t.Context(), id) }
		result := must(o.runner.Run(o.t.Context(), runner.Input{ID: id, Thread: "thread", Parts: oddParts(o.dice)}))
		if !result.Ended {
			o.send(journal.MessageReceived{Input: []model.Part{model.Text("any news?")}})
			result = must(o.runner.Drive(o.t.Context(), id))
		}
		if len(result.Waiting) > 0 && !o.dice.oneIn(3) {
			_ = o.runner.Decide(o.t.Context(), result.Waiting[0], "ops", runner.Decision{Approve: true}) // the run may be stopping
			result = must(o.runner.Drive(o.t.Context(), id))
		}
		if !result.Ended {
			result = must(o.runner.Cancel(o.t.Context(), id))
		}
		o.met[string(result.Status)]++
		for _, e := range must(o.store.Events(o.t.Context(), id, 0, 0)) {
			o.met[e.Type]++
		}
	}
}

func oddParts(d dice) (parts []model.Part) {
	for range d.IntN(3) {
		parts = append(parts, pick(d, model.Text(pick(d, oddTexts...)), model.Text("plain"), pick(d, oddMedia...)))
	}
	return parts
}

// oddModel sends each request to a strict server, and spoils what comes back.
type oddModel struct {
	client model.Model
	*oddThread
	window int
}

func (m oddModel) Info() model.Info {
	return model.Info{Name: m.client.Info().Name, ContextWindow: m.window}
}

func (m oddModel) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	if err := keepsTheRules(req.Messages); err != nil {
		m.t.Errorf("%v: %s", err, describe(req))
	}
	if live, resumed := describe(req), describe(m.resumed(ctx)); live != resumed {
		m.t.Errorf("a restart changes the request:\n   live %s\nresumed %s", live, resumed)
	}
	d := m.dice
	if d.oneIn(4) {
		m.send(journal.MessageReceived{Input: oddParts(d), Withdraw: d.oneIn(5)})
	}
	answer := wiretest.Answer{Thinking: pick(d, "", "hmm"), Text: pick(d, oddTexts...), Stop: pick(d, "", "", "", model.StopLength)}
	for range d.IntN(4) {
		answer.Calls = append(answer.Calls, wiretest.Call{ID: pick(d, oddIDs...), Name: pick(d, oddNames...), Arguments: pick(d, "{}", pick(d, oddArguments...))})
	}
	m.answer.Store(&answer)
	reply, err := m.client.Complete(ctx, req)
	switch {
	case err != nil, d.oneIn(6):
		return nil, &model.Error{Fault: pick(d, model.Permanent, model.Permanent, model.Overflow, model.Transient), Message: "no", RetryAfter: time.Microsecond}
	case d.oneIn(6):
		reply.Stop = pick(d, model.StopWindow, model.StopPaused, model.StopRefusal, "novel")
	case len(answer.Calls) > 0 && d.oneIn(3): // as a Model from outside this module might
		call := model.Part{Type: model.CallPart, ID: pick(d, oddIDs...), Name: pick(d, oddNames...), Arguments: []byte(pick(d, oddArguments...))}
		reply.Parts = slices.Concat(reply.Parts, []model.Part{call}, oddParts(d))
	}
	return reply, nil
}

// send gives the latest run a message, which it may refuse.
func (o *oddThread) send(m journal.MessageReceived) {
	m.ID = runner.NewID()
	_, _ = o.runner.Send(o.t.Context(), must(o.store.Get(o.t.Context(), o.runs[len(o.runs)-1])), m)
}

// resumed derives the request from the store alone.
func (o *oddThread) resumed(ctx context.Context) *model.Request {
	var state loop.State
	for _, id := range o.runs {
		if err := o.runner.Runs.Events(ctx, id, 0, state.Apply); err != nil {
			o.t.Error(err)
		}
	}
	world := &loop.World{Agent: &o.agent.Agent, Tools: must(o.runner.Toolset(ctx, o.agent))}
	return state.Next(world).(loop.AskModel).Request
}

// describe shows every byte of a request, which JSON would not.
func describe(req *model.Request) string {
	text := fmt.Appendf(nil, "%q %v", req.Instructions, req.Tools)
	for _, m := range req.Messages {
		text = fmt.Appendf(text, "\n%s %q %q %q %v %q", m.Role, m.Source, m.CallID, m.Tool, m.IsError, m.Parts)
	}
	return string(text)
}

// keepsTheRules checks what model.Message promises.
func keepsTheRules(messages []*model.Message) error {
	var owed []string
	used := map[string]bool{"": true}
	for i, m := range messages {
		if answers := m.Role == model.ToolResult; len(m.Parts) == 0 || answers != (len(owed) > 0) || answers && m.CallID != owed[0] {
			return fmt.Errorf("message %d is empty or out of place", i)
		} else if answers {
			owed = owed[1:]
		}
		for _, p := range m.Parts {
			if p.Type != model.CallPart {
				continue
			}
			if used[p.ID] || !json.Valid(p.Arguments) || p.Arguments[0] != '{' {
				return fmt.Errorf("message %d has a call with a bad ID or arguments", i)
			}
			used[p.ID], owed = true, append(owed, p.ID)
		}
	}
	if len(owed) > 0 {
		return errors.New("the last calls have no results")
	}
	return nil
}

type oddTools struct {
	*oddThread
	seed int
}

func (oddTools) List(context.Context) ([]tool.Spec, error) { return oddSpecs, nil }

func (t oddTools) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	d := newDice(t.seed, call.Key) // calls may overlap
	switch d.IntN(10) {
	case 0:
		t.cancel()
		<-ctx.Done()
		return nil, ctx.Err()
	case 1:
		return nil, errors.New(pick(d, oddTexts...))
	}
	return &tool.Result{Content: oddParts(d), Structured: []byte(pick(d, oddArguments...)), IsError: d.oneIn(4)}, nil
}
