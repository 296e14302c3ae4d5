package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const (
	approvalTimeout = 8 * time.Second
	largeAmount     = 100
)

var (
	team     = []string{"lead", "helper", "intern"} // each may hand work to the next
	perReply = model.Usage{InputTokens: 8, OutputTokens: 2}
	isLarge  = must(policy.NewCondition(fmt.Sprint("args.amount > ", largeAmount)))

	specs = []tool.Spec{
		{Name: "read", ReadOnly: true},
		{Name: "put", Idempotent: true},
		{Name: "write"},
		{Name: "pay"}, // a large amount needs a manager
		{Name: "destroy", Destructive: true},
		{Name: "form"},                    // parks on two questions
		{Name: "confirm", ReadOnly: true}, // asks, and stays open meanwhile
		{Name: "job"},                     // a remote task
		{Name: "borrow"},                  // uses the agent's model
	}
)

// arguments are those of every tool. N names the call, and no two calls share one.
type arguments struct {
	N       string `json:"n"`
	Amount  int    `json:"amount"`
	Message string `json:"message"`
}

func argumentsOf(data []byte) (a arguments) {
	if err := json.Unmarshal(data, &a); err != nil {
		panic(err)
	}
	return a
}

func (w *world) limits(agent string) journal.Limits {
	d := w.dice("limits", agent)
	return journal.Limits{Turns: pick(d, 2, 3, 6, 6), Tokens: pick(d, 0, 0, 0, 50), Time: journal.Millis(pick(d, 0, 0, 0, 2*time.Second))}
}

func (p *process) agents() func(string) (*runner.Agent, error) {
	agents := map[string]*runner.Agent{}
	for i, name := range team {
		policy := loop.Agent{
			Name: name, Instructions: name, ToolGlobs: []string{"*"}, Limits: p.limits(name), Code: p.scripts,
			Approve: []policy.Rule{{Tool: "pay", When: isLarge, By: "manager", Timeout: approvalTimeout}},
		}
		for _, next := range team[i+1:] {
			policy.Members = append(policy.Members, loop.Member{ID: next, Agent: next, Tool: tool.Spec{Name: next}})
		}
		var models []model.Model
		for _, m := range pick(p.dice("models", name), []string{"main"}, []string{"main", "spare"}, []string{"main", "spare"}, []string{"caller", "spare"}) {
			models = append(models, flakyModel{p, m})
		}
		agents[name] = must(runner.NewAgent(policy, tools{p}, models...))
		agents[name].Interpreter = interpreter{p: p}
	}
	return func(name string) (*runner.Agent, error) { return agents[name], nil }
}

type flakyModel struct {
	p    *process
	name string
}

// Info says Offline, so that limits are met between turns. Reservations have a simulation of their own.
func (m flakyModel) Info() model.Info { return model.Info{Name: m.name, Offline: true} }

func (m flakyModel) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	if m.name == "caller" {
		return nil, model.AskCallerWithin(approvalTimeout)
	}
	if err := m.p.step(""); errors.Is(err, errDead) {
		return nil, err
	}
	task, turn := progress(req)
	d := m.p.dice("attempt", task, turn, m.p.count(fmt.Sprint("attempt", task, turn)))
	if err := ctxtime.Sleep(ctx, d.upTo(time.Second/2)); err != nil {
		return nil, err
	}
	outage := m.p.dice("outage", task, turn).oneIn(15)
	switch {
	case m.p.isDown(m.name):
		return nil, &model.Error{Fault: model.Transient, Message: "down"}
	case outage && !d.oneIn(5), d.oneIn(15):
		return nil, &model.Error{Fault: model.Transient, Message: "busy", RetryAfter: pick(d, 0, 0, 0, 0, 0, 2*loop.ShortRetry)}
	case d.oneIn(40):
		return nil, errors.New("bad key")
	}
	return m.p.reply(req), nil
}

// progress returns the task that a request is about, and how many replies it has had.
func progress(req *model.Request) (task string, turn int) {
	for _, m := range slices.Backward(req.Messages) {
		switch m.Role {
		case model.User:
			return model.TextOf(m.Parts), turn
		case model.Assistant:
			turn++
		}
	}
	return "", turn
}

// reply makes up calls. Like a real model, it tries again at once when one is cut off.
func (w *world) reply(req *model.Request) *model.Reply {
	task, turn := progress(req)
	w.hear(req, turn)
	d := w.dice("reply", task, turn)
	reply := &model.Reply{Usage: perReply}
	if req.Tools == nil || turn > 0 && d.IntN(3) < turn {
		reply.Parts = []model.Part{model.Text("done")}
		return reply
	}
	name := pick(d, req.Tools...).Name
	for i := range 1 + d.IntN(3) {
		if !d.oneIn(3) {
			name = pick(d, req.Tools...).Name
		}
		for _, m := range req.Messages[max(0, len(req.Messages)-3):] {
			if strings.Contains(m.Parts[0].Text, "outcome is unknown") {
				name = m.Tool
			}
		}
		place := fmt.Sprintf("%s/%d.%d", task, turn, i)
		if w.scripts && (i == 0 && turn == 0 && req.Instructions == team[0] || name == window.RunCodeTool) {
			reply.Parts = append(reply.Parts, w.scriptCall(d, place, req.Tools))
			continue
		}
		args := arguments{N: fmt.Sprint(place, "#", w.count(place)), Amount: pick(d, largeAmount, largeAmount+1), Message: place}
		reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, ID: pick(d, "", "same"), Name: name, Arguments: must(json.Marshal(args))})
	}
	return reply
}

type tools struct{ p *process }

func (t tools) List(ctx context.Context) ([]tool.Spec, error) {
	// The outage spares the desk, which lists tools for no run.
	if runner.RunOf(ctx) != "" && t.p.isDown("server") {
		return nil, errors.New("the required server is down")
	}
	return specs, nil
}

func (t tools) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	p, args := t.p, argumentsOf(call.Arguments)
	d := p.dice("call", args.N, p.count("call"+args.N))
	if p.dead.Load() || d.oneIn(30) {
		return nil, tool.ErrNotStarted
	}
	p.see(call, args)
	if err := p.step(call.Run); errors.Is(err, errDead) {
		return nil, err
	}
	if err := ctxtime.Sleep(ctx, d.upTo(time.Second)); err != nil || d.oneIn(12) {
		return nil, errors.New("the server went away")
	}

	var err error
	switch {
	case call.Name == "form" && call.Resume == nil:
		questions := []tool.Question{{Key: "a", Message: "Why?"}, {Key: "b", Role: "manager", Options: []string{"yes", "no"}}}
		return &tool.Result{Pending: &tool.Pending{Questions: questions, State: []byte(`"asked"`)}}, nil
	case call.Name == "form" && len(call.Resume.Answers) != 2:
		p.violate("%s went on with the answers %v", args.N, call.Resume.Answers)
	case call.Name == "job" && (call.Resume == nil || d.oneIn(2)):
		return &tool.Result{Pending: &tool.Pending{After: time.Second, State: []byte(polling), Repeatable: true}}, nil
	case call.Name == "confirm":
		_, err = call.Host.Ask(ctx, tool.Question{Message: "Sure?"})
	case call.Name == "borrow":
		question := &model.Message{Role: model.User, Parts: []model.Part{model.Text(args.N)}}
		if _, refusal := call.Host.Complete(ctx, &model.Request{Messages: []*model.Message{question}}); refusal != nil {
			return tool.Error(did + args.N), ctx.Err()
		}
	}
	return tool.Text(did + args.N), err
}

const (
	did     = "did "
	polling = `"polling"`
)
