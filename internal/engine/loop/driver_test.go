package loop

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// driver stands in for the runner: it does what the loop says, one action at a time.
type driver struct {
	State
	world  World
	stored []store.Event
	// summarise writes the summaries. By default each is as long as it may be.
	summarise func(*model.Request) (*model.Reply, error)
}

func newDriver(agent Agent, task string, specs ...tool.Spec) *driver {
	if agent.Models == nil {
		agent.Models = []model.Info{{Name: "main"}}
	}
	if agent.ToolGlobs == nil {
		agent.ToolGlobs = []string{"*"}
	}
	d := &driver{world: World{Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Agent: &agent, Tools: must(NewToolset(&agent, specs))}}
	d.record(&journal.RunStarted{Instructions: agent.Instructions, Input: []model.Part{model.Text(task)}})
	return d
}

func (d *driver) record(bodies ...journal.Body) {
	for _, body := range bodies {
		e := journal.Event{Run: "run", Seq: d.Seq + 1, Time: d.world.Now, Body: body}
		if _, ok := body.(*journal.RunStarted); ok { // the next of its thread
			e.Seq = 1
		}
		if err := d.Apply(e); err != nil {
			panic(err)
		}
		d.stored = append(d.stored, store.Event{Seq: e.Seq, Time: e.Time, Type: body.Type(), Data: must(plainjson.Marshal(body))})
	}
}

// fold returns the state as another process would read it.
func (d *driver) fold() *State {
	var s State
	for _, e := range d.stored {
		if err := s.Apply(must(journal.Decode("run", e))); err != nil {
			panic(err)
		}
	}
	return &s
}

// drive goes on until the run ends or waits.
func (d *driver) drive(ask func(*model.Request) (*model.Reply, error), call func(*tool.Call) string) {
	for inARow := 0; inARow < 100; inARow++ {
		switch action := d.Next(&d.world).(type) {
		case Record:
			d.record(action.Body)
		case AskModel:
			if action.ForSummary() {
				d.writeSummary(action)
				continue
			}
			reply, err := ask(action.Request)
			if d.record(d.ModelReturned(&d.world, action, reply, err, 0)...); err == nil {
				inARow = 0
			}
		case CallTool:
			d.record(action.Started)
			d.record(d.ToolReturned(&d.world, action.Started.Call, tool.Text(call(action.Call)), nil, 0)...)
		default:
			return
		}
	}
	panic("the loop is going round without a reply")
}

func (d *driver) writeSummary(ask AskModel) {
	reply, err := says(strings.Repeat("Much was done.\n", 1000)), error(nil)
	if d.summarise != nil {
		reply, err = d.summarise(ask.Request)
	}
	d.record(d.ModelReturned(&d.world, ask, reply, err, 0)...)
}

func says(text string) *model.Reply { return &model.Reply{Parts: []model.Part{model.Text(text)}} }

// calls takes "NAME" or "NAME ARGUMENTS".
func calls(each ...string) *model.Reply {
	reply := &model.Reply{}
	for _, call := range each {
		name, arguments, _ := strings.Cut(strings.TrimSpace(call), " ")
		reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, Name: name, Arguments: json.RawMessage(arguments)})
	}
	return reply
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
