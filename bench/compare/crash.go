//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// crash is the workload in which a driver is killed during a write, and then started again.
var crash = workload{name: "crash", runs: 1, concurrency: 1, turns: 3}

// recovery is what came of a crash.
type recovery struct {
	writes int    // how often the tool's server got the call that was cut off
	ending string // the run's answer, or what it waits for
}

// crash kills a driver once the mock has the call of its second turn, and has not answered.
func (r rig) crash(d driver) (got recovery, _ error) {
	err := r.try([]string{"-hang", "2"}, func(t trial) error {
		victim := t.command(d, crash)
		if err := victim.Start(); err != nil {
			return err
		}
		go func() {
			_, _ = t.printed.ReadString('\n') // fails only when the trial is over
			_ = victim.Process.Kill()
		}()
		_ = victim.Wait() // its state says how it ended
		if victim.ProcessState.Exited() {
			return fmt.Errorf("it ended before it was killed: %s", victim.ProcessState)
		}

		ending, err := t.command(d, crash, "-resume").Output()
		if err != nil {
			return fmt.Errorf("resuming: %w", err)
		}
		stats, err := t.stats()
		got = recovery{writes: stats["hung_calls"], ending: strings.TrimSpace(string(ending))}
		return err
	})
	return got, err
}

func (r rig) compareCrashes(out io.Writer, drivers []driver) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\ttimes that the write was sent\tthe run\n", crash.name)
	for _, d := range drivers {
		if !d.resumes {
			continue
		}
		got, err := r.crash(d)
		if err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
		fmt.Fprintf(table, "%s\t%d\t%s\n", d.name, got.writes, got.ending)
	}
	return table.Flush()
}
