//go:build linux

// Command compare runs troupe and its peers against the same mock, and prints what each costs.
// Run it from the top of the checkout: go run ./bench/compare
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// driver is a program that does a workload against the mock.
type driver struct {
	name   string
	source string // a Go program's folder, or a Python script
	flags  []string
	peer   bool // troupe's figures are divided by the best of these
	// resumes says that it can go on with a run after a crash.
	resumes bool
}

// durable reports whether it is one of the peers that store their runs, all of which are in Python.
func (d driver) durable() bool { return filepath.Ext(d.source) == ".py" }

var drivers = []driver{
	{name: "troupe", source: "bench/driver", resumes: true},
	{name: "memory", source: "bench/driver", flags: []string{"-memory"}},
	{name: "serve", source: "bench/serve"},
	{name: "floor", source: "bench/floor"},
	{name: "sdks", source: "bench/peers/sdks", peer: true},
	{name: "fantasy", source: "bench/peers/fantasy", peer: true},
	{name: "eino", source: "bench/peers/eino", peer: true},
	{name: "langgraph", source: "bench/durable/with_langgraph.py", resumes: true},
	{name: "dbos", source: "bench/durable/with_dbos.py", resumes: true},
}

type workload struct {
	name                            string
	runs, concurrency, turns, delay int
	samples                         int    // for each repetition
	judgedBy                        metric // the figure to compare with the peers'
	durableRuns                     int    // the runs that a durable peer does, which is slow; 0 leaves those peers out
}

var workloads = []workload{
	{name: "W1", runs: 300, concurrency: 50, turns: 10, samples: 1, judgedBy: cpuPerTurn, durableRuns: 50},
	{name: "W2", runs: 1, concurrency: 1, turns: 200, samples: 3, judgedBy: cpuPerTurn, durableRuns: 1},
	{name: "W3", runs: 1000, concurrency: 1000, turns: 3, delay: 1000, samples: 1, judgedBy: peakMemory},
	{name: "W4", runs: 1, concurrency: 1, turns: 1, samples: 10, judgedBy: cpuPerTurn},
	crash,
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
	r := rig{checkout: ".", dir: dir}
	log.Print("building into ", dir)
	if err := r.build(drivers); err != nil {
		return err
	}
	for _, w := range workloads {
		if w == crash {
			err = r.compareCrashes(os.Stdout, drivers)
		} else {
			err = r.compareCosts(os.Stdout, drivers, w, repeat)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

func (r rig) compareCosts(out io.Writer, drivers []driver, w workload, repeat int) error {
	var rows []row
	for _, d := range drivers {
		if !d.durable() || w.durableRuns > 0 {
			rows = append(rows, row{driver: d})
		}
	}
	for round := range repeat * w.samples {
		for i, d := range rows { // in rotation, so that noise falls on all alike
			measure := r.measure
			if d.durable() {
				if round > 0 {
					continue
				}
				measure = r.measureDurable
			}
			s, err := measure(d.driver, w)
			if err != nil {
				return fmt.Errorf("%s: %w", d.name, err)
			}
			rows[i].samples = append(d.samples, s)
		}
	}
	return report(out, w, rows)
}
