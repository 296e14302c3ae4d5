package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/internal/models/code"
	"github.com/troupe/troupe/model"
)

func TestScriptsSurviveAKillAtEveryStep(t *testing.T) {
	trials := 0
	met := map[string]int{}
	eachSeed(t, 2, func(t *testing.T, seed int) {
		for step := range expectSound(t, trial{seed: seed, scripts: true}).steps {
			trials++
			for what, n := range expectSound(t, trial{seed: seed, scripts: true, killAt: step + 1}).met {
				met[what] += n
			}
		}
	})
	t.Logf("%d kills", trials)
	for _, what := range []string{"script", "write in a script", "unknown outcome in a script", "approval"} {
		if met[what] == 0 {
			t.Errorf("no story had %q, so the simulation proves nothing about it", what)
		}
	}
}

func TestScriptsSurviveAStormOfFaults(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, seed int) {
		expectSound(t, trial{seed: seed, scripts: true, storm: true, chatty: seed%3 == 0})
	})
}

// scriptCall makes up a script. Like a careless model's, it tries a call again at once when that is cut off.
// Chance and the clock go into its arguments, so a rerun that is not pinned would stray.
func (w *world) scriptCall(d dice, place string, offered []model.Tool) model.Part {
	var names []string
	for _, t := range offered {
		if !strings.HasPrefix(t.Name, "troupe__") {
			names = append(names, t.Name)
		}
	}
	var source strings.Builder
	fmt.Fprintf(&source, `let calls = 0
const once = (name, amount) => {
  const n = %q + "#%d/" + ++calls
  return tools[name]({n, amount, message: n, at: Date.now(), dice: Math.random()})
}
const call = (name, amount) => once(name, amount).catch((e) => /is unknown/.test(e) && once(name, amount).catch(String))
`, place, w.count(place))
	for range 2 + d.IntN(3) {
		var calls []string
		for range pick(d, 1, 1, 3) {
			calls = append(calls, fmt.Sprintf("call(%q, %d)", pick(d, "write", pick(d, names...)), pick(d, largeAmount, largeAmount+1)))
		}
		fmt.Fprintf(&source, "await Promise.all([%s])\n", strings.Join(calls, ", "))
	}
	arguments := must(json.Marshal(map[string]string{"code": source.String() + "return calls"}))
	return model.Part{Type: model.CallPart, Name: window.RunCodeTool, Arguments: arguments}
}

// interpreter runs the real engine from the top for each reply. A process that was left waiting
// would keep the fake clock from moving.
type interpreter struct {
	code.Interpreter
	p *process
}

// scriptReplies spares a process for each conversation that an earlier trial has had.
var scriptReplies sync.Map

func (in interpreter) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	if err := in.p.step(""); errors.Is(err, errDead) {
		return nil, err
	}
	in.p.meet("script")
	in.p.hear(&model.Request{Messages: req.Messages}, 0)
	for _, m := range req.Messages {
		if m.Tool == "write" {
			in.p.meet("write in a script")
		}
		if strings.Contains(m.Parts[0].Text, "outcome is unknown") {
			in.p.meet("unknown outcome in a script")
		}
	}
	key := string(must(json.Marshal(req.Messages)))
	if reply, known := scriptReplies.Load(key); known {
		return reply.(*model.Reply), nil
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	reply, err := in.Interpreter.Complete(ctx, &model.Request{Messages: req.Messages, Tools: req.Tools})
	if err != nil {
		in.p.violate("a script failed: %v", err)
		return nil, err
	}
	scriptReplies.Store(key, reply)
	return reply, nil
}
