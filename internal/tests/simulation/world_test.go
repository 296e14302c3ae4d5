package simulation

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/stores/memstore"
)

const (
	pack      = "simulated"
	maxFaults = 12
)

// world is one store, the processes that share it, and a record of what they did outside it.
type world struct {
	trial
	store  *memstore.Store
	desk   *runner.Runner // where people act; it works on no run, and never fails
	ctx    context.Context
	stop   context.CancelFunc
	others sync.WaitGroup

	mu        sync.Mutex
	processes [2]*process
	steps     int
	faults    int
	counts    map[string]int
	met       map[string]int // what the story turned out to have in it
	began     time.Time
	evidence
}

func newWorld(tr trial) *world {
	w := &world{trial: tr, store: memstore.New(), counts: map[string]int{}, met: map[string]int{}, evidence: newEvidence()}
	w.began = time.Now()
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.desk = runner.New(runner.Config{Store: buggyDesk{w.store, tr.bug}, Pack: pack, Agents: (&process{world: w}).agents()})
	w.mu.Lock()
	defer w.mu.Unlock()
	for slot := range w.processes {
		w.boot(slot)
	}
	return w
}

// dice depends only on the seed and on what is being decided, not on who asks first.
type dice struct{ *rand.Rand }

func (w *world) dice(about ...any) dice { return newDice(w.seed, about...) }

func newDice(seed int, about ...any) dice {
	h := fnv.New64a()
	fmt.Fprintln(h, about...)
	return dice{rand.New(rand.NewPCG(uint64(seed), h.Sum64()))}
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(most time.Duration) time.Duration {
	return time.Millisecond + time.Duration(d.Int64N(int64(most))).Truncate(time.Microsecond)
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// count returns how often it has been called with this key, from 1.
func (w *world) count(key string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[key]++
	return w.counts[key]
}

func (w *world) meet(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.met[what]++
}

// nextFault counts a step, and names what goes wrong at it, if anything does.
func (w *world) nextFault() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.steps++; w.steps == w.killAt {
		return "kill"
	}
	d := w.dice("fault", w.steps)
	if !w.storm || w.faults == maxFaults || !d.oneIn(12) {
		return ""
	}
	fault := pick(d, "kill", "kill", "freeze", "freeze", "drain", "store away")
	w.faults++
	w.met[fault]++
	return fault
}

// served reports whether this story is one of outages, through which no person resumes a run.
func (w *world) served() bool { return w.dice("served").oneIn(2) }

// isDown reports whether a model, or the server, is in its outage. Those of one story may overlap.
func (w *world) isDown(name string) bool {
	d := w.dice("down", name)
	from := w.began.Add(d.upTo(3 * time.Second))
	until := from.Add(pick(d, 0, 10*time.Second, 3*time.Minute))
	return w.served() && time.Now().After(from) && time.Now().Before(until)
}

func (w *world) process(slot int) *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.processes[slot]
}

func (w *world) shutDown() {
	w.stop()
	for slot := range w.processes {
		w.process(slot).Drain(w.ctx)
	}
	w.others.Wait()
	time.Sleep(time.Minute) // for calls that take no notice of their context
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
