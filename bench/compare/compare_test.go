//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

func TestTheDriversOfThisModuleDoExactlyTheWorkAskedFor(t *testing.T) {
	ours := slices.DeleteFunc(slices.Clone(drivers), func(d driver) bool { return d.peer || d.durable() })
	r := rig{checkout: "../..", dir: t.TempDir()}
	if err := r.build(ours); err != nil {
		t.Fatal(err)
	}
	for _, d := range ours {
		s, err := r.measure(d, workload{runs: 4, concurrency: 2, turns: 12})
		if err != nil || s[cpuPerTurn] <= 0 || s[peakMemory] <= 0 {
			t.Errorf("%s: %v, %v", d.name, s, err)
		}
		if stores := d.name == "troupe" || d.name == "serve"; stores != (s[storedPerTurn] > 1) {
			t.Errorf("%s stored %v KB for each turn", d.name, s[storedPerTurn])
		}
	}
	got, err := r.crash(ours[0])
	if want := (recovery{writes: 1, ending: "waits for approval (unknown_outcome)"}); err != nil || got != want {
		t.Errorf("after a crash: got %+v, %v; want %+v", got, err, want)
	}
}

func TestTheDurablePeersGoOnAfterACrash(t *testing.T) {
	t.Setenv("TROUPE_TEST_PYTHON", testenv.Python(t))
	r := rig{checkout: "../..", dir: t.TempDir()}
	if err := r.build(nil); err != nil {
		t.Fatal(err)
	}
	for _, d := range slices.DeleteFunc(slices.Clone(drivers), func(d driver) bool { return !d.durable() }) {
		got, err := r.crash(d)
		if want := (recovery{writes: 2, ending: "done 3"}); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", d.name, got, err, want)
		}
	}
}

func TestReportDividesMediansByTheBestPeer(t *testing.T) {
	var out strings.Builder
	err := report(&out, workload{name: "W", judgedBy: cpuPerTurn}, []row{
		{driver{name: "ours"}, []sample{{9}, {1}, {2}}},
		{driver{name: "floor"}, []sample{{1}}},
		{driver{name: "slow", peer: true}, []sample{{20}}},
		{driver{name: "quick", peer: true}, []sample{{7}, {9}}},
		{driver{name: "stores", source: "peer.py"}, []sample{{40}}},
	})
	got := strings.Join(strings.Fields(out.String()), " ")
	if want := "ours 2.00 (1.00-9.00) 0 0.000 0.0 0.250 0.050"; err != nil || !strings.Contains(got, want) {
		t.Errorf("got %q, %v; want %q in it", got, err, want)
	}
}
