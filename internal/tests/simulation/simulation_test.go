// Package simulation runs the real loop and runner on a fake clock while their processes
// are killed, frozen and drained, and judges them by what tools, models and people saw.
//
// TROUPE_SIM_SCALE=50 tries fifty times as many seeds. A failure is named by its seed, so
// -run repeats it: the same story and faults, though goroutines may interleave otherwise.
package simulation

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/troupe/troupe/store"
)

// trial is one story, and what goes wrong during it.
type trial struct {
	seed    int
	killAt  int  // the step at which a process dies; zero is none
	storm   bool // faults of every kind, at random steps
	chatty  bool // the owner sends messages to runs under way
	scripts bool // the agents have code: true
	bug     bug
}

// play returns the world as the trial left it. The bubble panics if a goroutine outlives it.
func play(t *testing.T, tr trial) (w *world) {
	defer func() {
		if p := recover(); p != nil {
			w.violate("a goroutine is left: %v", p)
		}
	}()
	synctest.Test(t, func(*testing.T) {
		w = newWorld(tr)
		w.live()
		w.judge()
	})
	return w
}

func expectSound(t *testing.T, tr trial) *world {
	t.Helper()
	w := play(t, tr)
	if len(w.violations) > 0 {
		t.Fatalf("seed %d, killed at step %d:\n%s\n\n%s", tr.seed, tr.killAt, strings.Join(w.violations, "\n"), w.journals())
	}
	return w
}

func eachSeed(t *testing.T, seeds int, try func(t *testing.T, seed int)) {
	scale, _ := strconv.Atoi(os.Getenv("TROUPE_SIM_SCALE"))
	for seed := range seeds * max(scale, 1) {
		if !t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { try(t, seed) }) {
			return
		}
	}
}

func TestRunsSurviveAKillAtEveryStep(t *testing.T) {
	trials, runs := 0, 0
	eachSeed(t, 7, func(t *testing.T, seed int) {
		for step := range expectSound(t, trial{seed: seed}).steps {
			trials, runs = trials+1, runs+len(expectSound(t, trial{seed: seed, killAt: step + 1}).runs)
		}
	})
	t.Logf("%d kills, %d runs", trials, runs)
}

func TestRunsSurviveAStormOfFaults(t *testing.T) {
	const seeds = 300
	met, played := map[string]int{}, 0
	eachSeed(t, seeds, func(t *testing.T, seed int) {
		played++
		for what, n := range expectSound(t, trial{seed: seed, storm: true}).met {
			met[what] += n
		}
	})
	t.Log(met)
	for _, what := range []string{
		"kill", "freeze", "drain", "store away", "cancel", "racing resumers", "second decision", "late decision",
		"write after an unknown outcome", "repeated read", "grandchild", "thread", "model.switched", "model.lent", "tool.parked",
		"approval", "input", "completion", "task", "retry", "held", "timeout",
		"completed", "cancelled", "failed", "limit_reached", "retry_required",
		"outage of model_unavailable", "outage of tools_unavailable",
	} {
		if played >= seeds && met[what] == 0 {
			t.Errorf("no story had %q, so the simulation proves nothing about it", what)
		}
	}
}

// bug is a fault planted between the runner and its store.
type bug struct {
	change   func(*store.Change)
	answer   func([]byte) []byte
	unfenced bool
}

// rewrite replaces each event of one type as it is stored.
func rewrite(from, to, data string) bug {
	return bug{change: func(c *store.Change) {
		c.Events = slices.Clone(c.Events)
		for i, e := range c.Events {
			if e.Type == from {
				c.Events[i].Type, c.Events[i].Data = to, []byte(data)
			}
		}
	}}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	forge := func(answer []byte) []byte { return bytes.Replace(answer, []byte(`"deny"`), []byte(`"approve"`), 1) }
	for name, planted := range map[string]struct {
		bug
		want string
	}{
		"tool.started is dropped":  {rewrite("tool.started", "tools.offered", `{}`), "a write was repeated"},
		"tool.finished is dropped": {rewrite("tool.finished", "tools.offered", `{}`), "does not fold"},
		"a takeover lifts limits":  {rewrite("run.resumed", "run.resumed", `{"requested":true,"limits":{"turns":99}}`), "went past its limit"},
		"a zombie is not fenced":   {bug{unfenced: true}, "a finished call was repeated"},
		"a denial approves":        {bug{answer: forge}, "ran unapproved"},
		"usage is not added up":    {bug{change: func(c *store.Change) { c.Charges = nil }}, "usage does not add up"},
		"a child never reports":    {bug{change: func(c *store.Change) { c.Answers = nil }}, "never ended"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range 500 {
				w := play(t, trial{seed: seed, storm: true, bug: planted.bug})
				if strings.Contains(strings.Join(w.violations, "\n"), planted.want) {
					return
				}
			}
			t.Errorf("no seed showed that %s", planted.want)
		})
	}
}
