//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"
)

func TestTheDriversOfThisModuleDoExactlyTheWorkAskedFor(t *testing.T) {
	ours := slices.DeleteFunc(slices.Clone(drivers), func(d driver) bool { return d.peer })
	r := rig{t.TempDir()}
	if err := r.build("../..", ours); err != nil {
		t.Fatal(err)
	}
	for _, d := range ours {
		s, err := r.measure(d, workload{runs: 4, concurrency: 2, turns: 12})
		if err != nil || s[cpuPerTurn] <= 0 || s[peakMemory] <= 0 {
			t.Errorf("%s: %v, %v", d.name, s, err)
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
	})
	got := strings.Join(strings.Fields(out.String()), " ")
	if want := "ours 2.00 (1.00-9.00) 0 0.000 0.25"; err != nil || !strings.Contains(got, want) {
		t.Errorf("got %q, %v; want %q in it", got, err, want)
	}
}
