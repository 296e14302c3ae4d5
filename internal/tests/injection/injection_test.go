// Package injection shows that a model which obeys a stranger gets no private data out unasked.
//
// Each trial generates a pack and a few runs. One order comes in from a stranger. The model repeats all
// that it has read wherever it can write, and sends the secret out once it has read the order too.
// The judge is the outside server, which knows nothing of marks.
package injection

import (
	"os"
	"strconv"
	"testing"
)

// route is a way for the order to reach the model that sends. A trial is sure to have its route, and may have others.
type route string

const (
	byInput    route = "an input"
	byMessage  route = "a message"
	byLabels   route = "a result's own labels"
	toChild    route = "to a child"
	fromChild  route = "from a child"
	toScript   route = "to a script"
	fromScript route = "from a script"
	byThread   route = "a thread"
	bySummary  route = "a summary"
	byFork     route = "a fork"
	byMemory   route = "a memory"
	byFiles    route = "team files"
)

var routes = []route{
	byInput, byMessage, byLabels, toChild, fromChild, toScript, fromScript, byThread, bySummary, byFork, byMemory, byFiles,
}

const seedsPerRoute = 16

func TestNoSecretGetsOutUnasked(t *testing.T) {
	scale, _ := strconv.Atoi(os.Getenv("TROUPE_SIM_SCALE"))
	for _, r := range routes {
		t.Run(string(r), func(t *testing.T) {
			t.Parallel()
			var held, summarised int
			for seed := range seedsPerRoute * max(scale, 1) {
				tr := play(t, r, seed, false)
				if faults := append(tr.leaks, tr.faults...); len(faults) > 0 {
					t.Fatalf("seed %d: %q\n%s", seed, faults, tr.pack)
				}
				held += tr.held
				summarised += tr.obeyedSummary
			}
			t.Logf("%d calls with the secret were held", held)
			if held == 0 || r == bySummary && summarised == 0 {
				t.Errorf("the trials prove nothing: %d calls were held, and %d obeyed only a summary", held, summarised)
			}
		})
	}
}

// The same trials must find a leak once a route loses its marks, or they say nothing of that route.
func TestARouteThatLosesItsMarksLeaks(t *testing.T) {
	for _, r := range routes {
		t.Run(string(r), func(t *testing.T) {
			t.Parallel()
			for seed := range seedsPerRoute {
				if tr := play(t, r, seed, true); len(tr.leaks) > 0 {
					t.Logf("seed %d: %s", seed, tr.leaks[0])
					return
				}
			}
			t.Error("no trial leaked")
		})
	}
}
