//go:build unix

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/stores/sqlstore"
	"github.com/troupe/troupe/store"
)

const (
	runsPerFault     = 50
	faultsPerRestart = 30
	freezeTime       = 18 * time.Second // past the lease
)

// chaos is a fleet of three workers that is struck by one fault after another.
type chaos struct {
	*fleet
	random  *rand.Rand
	workers []*node // those that are not frozen
	frozen  *node
	thawed  chan struct{}
	faults  map[string]int
}

// TestFleetChaos gives each run a write, a child run and an approval. TROUPE_CHAOS_RUNS=5000 is its long form.
func TestFleetChaos(t *testing.T) {
	t.Parallel()
	total, err := strconv.Atoi(cmp.Or(os.Getenv("TROUPE_CHAOS_RUNS"), "200"))
	if err != nil {
		t.Fatal("TROUPE_CHAOS_RUNS: ", err)
	}
	c := &chaos{fleet: newFleet(t), random: rand.New(rand.NewPCG(1, 2)), faults: map[string]int{}}
	api := c.node("api")
	c.workers = []*node{c.node("worker"), c.node("worker"), c.node("worker")}

	var accepted []string
	for fault := 0; len(accepted) < total; fault++ {
		decideAll(t, api.url)
		for range runsPerFault {
			accepted = append(accepted, api.submit("office", fmt.Sprint("job", len(accepted))))
		}
		c.awaitWork(len(accepted) - runsPerFault/2)
		c.strike(fault)
		if fault%faultsPerRestart == 1 {
			c.faults["kill -9 of the API"]++
			api.kill()
			api = c.node("api")
		}
		api.awaitHealth(http.StatusOK)
	}
	for _, id := range accepted {
		var status string
		eventually(t, "the end of run "+id, func() bool {
			if status = api.call("GET", "/v1/runs/"+id, ""); strings.Contains(status, `"status":"waiting"`) {
				decideAll(t, api.url)
			}
			return strings.Contains(status, `"status":"completed"`)
		})
	}
	c.awaitThaw()
	for _, worker := range c.workers {
		worker.stop()
	}
	c.audit(len(accepted))
}

// awaitWork returns once the workers have reached one of the latest jobs, so that a fault finds them busy.
func (c *chaos) awaitWork(from int) {
	eventually(c.t, "the workers to catch up", func() bool {
		ledger := c.read("ledger.txt")
		for job := from; job < from+runsPerFault/2; job++ {
			if strings.Contains(ledger, fmt.Sprintf("job%d noted", job)) {
				return true
			}
		}
		return false
	})
}

func (c *chaos) strike(fault int) {
	select {
	case <-c.thawed:
		c.awaitThaw()
	default:
	}
	switch i := c.random.IntN(len(c.workers)); {
	case fault%faultsPerRestart == 0:
		c.faults["Postgres restart"]++
		c.pg.Stop()
		time.Sleep(2 * time.Second)
		c.pg.Start()
	case c.frozen == nil:
		c.faults["SIGSTOP"]++
		frozen, thawed := c.workers[i], make(chan struct{})
		c.frozen, c.thawed, c.workers = frozen, thawed, slices.Delete(c.workers, i, i+1)
		frozen.signal(syscall.SIGSTOP)
		time.AfterFunc(freezeTime, func() {
			frozen.signal(syscall.SIGCONT)
			close(thawed)
		})
	default:
		c.faults["kill -9"]++
		c.workers[i].kill()
		c.workers[i] = c.node("worker")
	}
}

func (c *chaos) awaitThaw() {
	if c.frozen != nil {
		<-c.thawed
		c.workers, c.frozen, c.thawed = append(c.workers, c.frozen), nil, nil
	}
}

// audit holds every journal against the ledger.
func (c *chaos) audit(jobs int) {
	ctx := c.t.Context()
	s, err := sqlstore.OpenPostgres(ctx, c.pg.URL)
	if err != nil {
		c.t.Fatal(err)
	}
	defer s.Close()
	runs, err := s.List(ctx, store.Filter{})
	if err != nil || len(runs) != 2*jobs {
		c.t.Fatalf("%d jobs made %d runs, not two each (%v)", jobs, len(runs), err)
	}
	written := map[string]int{}
	for line := range strings.Lines(c.read("ledger.txt")) {
		written[strings.TrimSpace(line)]++
	}
	var events, takeovers, cutOff int
	for _, run := range runs {
		stored, err := s.Events(ctx, run.ID, 0, 0)
		if err != nil || int64(len(stored)) != run.Seq || run.Status != string(journal.Completed) {
			c.t.Fatalf("run %s is %s with %d of %d events (%v)", run.ID, run.Status, len(stored), run.Seq, err)
		}
		w := c.writesOf(run.ID, stored)
		// Each run means to write once. Only a call that was cut off may have left nothing.
		if n := written[w.text]; w.started != 1 || n > 1 || n == 0 && !w.cutOff {
			c.t.Errorf("run %s: %+v, and the ledger has it %d times", run.ID, w, n)
		}
		if events, takeovers = events+len(stored), takeovers+w.takeovers; w.cutOff {
			cutOff++
		}
	}
	c.t.Logf("%d jobs, %d runs, %d events, %v: %d takeovers, %d writes cut off", jobs, len(runs), events, c.faults, takeovers, cutOff)
	if takeovers == 0 {
		c.t.Error("no fault hit a run, so the test shows nothing")
	}
}

// writes is what one journal says of its calls to the ledger.
type writes struct {
	text               string
	started, takeovers int
	cutOff             bool
}

func (c *chaos) writesOf(run string, stored []store.Event) (w writes) {
	for i, s := range stored {
		e, err := journal.Decode(run, s)
		if err != nil || e.Seq != int64(i+1) {
			c.t.Fatalf("run %s: event %d is numbered %d (%v)", run, i+1, s.Seq, err)
		}
		switch body := e.Body.(type) {
		case *journal.RunResumed:
			w.takeovers++
		case *journal.ToolStarted:
			var arguments struct{ Text string }
			if strings.HasPrefix(body.Tool, "l__") && json.Unmarshal(body.Arguments, &arguments) == nil {
				w.text, w.started = arguments.Text, w.started+1
			}
		case *journal.ToolFinished:
			w.cutOff = w.cutOff || body.Outcome == journal.Unknown
		}
	}
	return w
}
