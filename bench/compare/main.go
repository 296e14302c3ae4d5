//go:build linux

// Command compare runs troupe and its peers against the same mock, and prints what each costs.
// Run it from the top of the checkout: go run ./bench/compare
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// driver is a program that does a workload against the mock.
type driver struct {
	name   string
	source string // its folder
	flags  []string
	peer   bool // troupe's figures are divided by the best of these
}

var drivers = []driver{
	{name: "troupe", source: "bench/driver"},
	{name: "memory", source: "bench/driver", flags: []string{"-memory"}},
	{name: "serve", source: "bench/serve"},
	{name: "floor", source: "bench/floor"},
	{name: "sdks", source: "bench/peers/sdks", peer: true},
	{name: "fantasy", source: "bench/peers/fantasy", peer: true},
	{name: "eino", source: "bench/peers/eino", peer: true},
}

type workload struct {
	name                            string
	runs, concurrency, turns, delay int
	samples                         int    // for each repetition
	judgedBy                        metric // the figure to compare with the peers'
}

var workloads = []workload{
	{name: "W1", runs: 300, concurrency: 50, turns: 10, samples: 1, judgedBy: cpuPerTurn},
	{name: "W2", runs: 1, concurrency: 1, turns: 200, samples: 3, judgedBy: cpuPerTurn},
	{name: "W3", runs: 1000, concurrency: 1000, turns: 3, delay: 1000, samples: 1, judgedBy: peakMemory},
	{name: "W4", runs: 1, concurrency: 1, turns: 1, samples: 10, judgedBy: cpuPerTurn},
}

func main() {
	log.SetFlags(0)
	onlyDrivers := flag.String("drivers", "", "only these drivers, such as troupe,eino")
	onlyWorkloads := flag.String("workloads", "", "only these workloads, such as W1,W4")
	repeat := flag.Int("repeat", 3, "repetitions of each workload")
	flag.Parse()
	chosenDrivers, driverErr := choose(drivers, *onlyDrivers, func(d driver) string { return d.name })
	chosenWorkloads, workloadErr := choose(workloads, *onlyWorkloads, func(w workload) string { return w.name })
	if err := errors.Join(driverErr, workloadErr); err != nil {
		log.Fatal(err)
	}
	if *repeat < 1 {
		log.Fatal("-repeat must be at least 1")
	}
	if err := compare(chosenDrivers, chosenWorkloads, *repeat); err != nil {
		log.Fatal(err)
	}
}

// choose returns the items that a comma-separated list names, or all of them for an empty list.
func choose[T any](all []T, list string, nameOf func(T) string) (chosen []T, _ error) {
	if list == "" {
		return all, nil
	}
	var names []string
	for _, item := range all {
		names = append(names, nameOf(item))
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func compare(drivers []driver, workloads []workload, repeat int) error {
	dir, err := filepath.Abs("bench/bin") // kept, for the next comparison and for profiling
	if err != nil {
		return err
	}
	r := rig{dir}
	log.Print("building into ", dir)
	if err := r.build(".", drivers); err != nil {
		return err
	}
	for _, w := range workloads {
		rows := make([]row, len(drivers))
		for range repeat * w.samples {
			for i, d := range drivers { // in rotation, so that noise falls on all alike
				s, err := r.measure(d, w)
				if err != nil {
					return fmt.Errorf("%s in %s: %w", d.name, w.name, err)
				}
				rows[i] = row{d, append(rows[i].samples, s)}
			}
		}
		if err := report(os.Stdout, w, rows); err != nil {
			return err
		}
	}
	return nil
}

// rig is a folder of built programs, each named as the folder of its source is.
type rig struct{ dir string }

func (r rig) program(source string) string { return filepath.Join(r.dir, filepath.Base(source)) }

func (r rig) build(checkout string, drivers []driver) error {
	sources := []string{"bench/mock", "cmd/troupe"}
	for _, d := range drivers {
		sources = append(sources, d.source)
	}
	for _, source := range sources {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", r.program(source))
		cmd.Dir, cmd.Stderr = filepath.Join(checkout, source), os.Stderr
		cmd.Env = append(os.Environ(), "GOWORK=off")
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("building %s, from the top of the checkout: %w", source, err)
		}
	}
	return nil
}
