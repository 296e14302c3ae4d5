//go:build linux

package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"syscall"
	"time"
)

const mockTools = 20

// metric is one of a sample's figures.
type metric int

const (
	cpuPerTurn    metric = iota // user and system, in milliseconds
	peakMemory                  // resident, in MB
	wallTime                    // in seconds
	storedPerTurn               // in KB, empty tables included
)

type sample [4]float64

// cost is what one process of a driver used, with the children that it waited for.
type cost struct {
	cpu, wall        time.Duration
	peakKB, storedKB float64
}

func (c cost) sample(w workload) sample {
	turns := float64(w.runs * w.turns)
	return sample{
		cpuPerTurn:    c.cpu.Seconds() * 1000 / turns,
		peakMemory:    c.peakKB / 1024,
		wallTime:      c.wall.Seconds(),
		storedPerTurn: c.storedKB / turns,
	}
}

// measure counts a driver's start-up too.
func (r rig) measure(d driver, w workload) (sample, error) {
	c, err := r.cost(d, w)
	return c.sample(w), err
}

// measureDurable leaves out what a durable peer costs when it does no run. Python's imports take
// seconds, and would count against it all the more for its smaller workload.
func (r rig) measureDurable(d driver, w workload) (sample, error) {
	idle, err := r.cost(d, workload{})
	if err != nil {
		return sample{}, err
	}
	w.runs = w.durableRuns
	c, err := r.cost(d, w)
	c.cpu -= idle.cpu
	c.storedKB -= idle.storedKB
	return c.sample(w), err
}

func (r rig) cost(d driver, w workload) (c cost, _ error) {
	err := r.try(nil, func(t trial) error {
		cmd := t.command(d, w)
		began := time.Now()
		if err := cmd.Run(); err != nil {
			return err
		}
		c.wall = time.Since(began)
		c.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		c.peakKB = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		stored, err := databaseBytes(t.store)
		c.storedKB = float64(stored) / 1024
		return errors.Join(err, t.verify(d, w))
	})
	return c, err
}

// databaseBytes is the size of the SQLite databases in a folder, with any logs that they left.
func databaseBytes(dir string) (size int64, _ error) {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		info, err := file.Info()
		if err != nil {
			return 0, err
		}
		if strings.Contains(file.Name(), ".db") {
			size += info.Size()
		}
	}
	return size, err
}

// verify fails unless the mock saw exactly the work that was asked for.
func (t trial) verify(d driver, w workload) error {
	stats, err := t.stats()
	if err != nil {
		return err
	}
	requests := w.runs * (w.turns + 1)
	var wrong []error
	for name, want := range map[string]int{
		"completions": requests, "streamed": requests, "tools_offered": requests * mockTools,
		"finished": w.runs, "tool_calls": w.runs * w.turns, "rejected": 0,
	} {
		if stats[name] != want {
			wrong = append(wrong, fmt.Errorf("the mock's count of %s is %d, not %d", name, stats[name], want))
		}
	}
	if peak := stats["peak_waiting"]; w.delay > 0 && peak < w.concurrency*9/10 {
		log.Printf("warning: only %d of %d runs of %s waited for the model at once, so its memory may be understated",
			peak, w.concurrency, d.name)
	}
	return errors.Join(wrong...)
}
