//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	sampleTimeout = 5 * time.Minute
	mockTools     = 20
)

// metric is one of a sample's figures.
type metric int

const (
	cpuPerTurn metric = iota // user and system, in milliseconds, start-up included
	peakMemory               // resident, in MB
	wallTime                 // in seconds
)

type sample [3]float64

// measure runs one driver against a fresh mock. Its figures include the children that it waits for.
func (r rig) measure(d driver, w workload) (sample, error) {
	ctx, stop := context.WithTimeout(context.Background(), sampleTimeout)
	defer stop()
	mock := exec.CommandContext(ctx, r.program("mock"))
	url, err := firstLine(mock)
	if err != nil {
		return sample{}, fmt.Errorf("starting the mock: %w", err)
	}
	defer func() {
		stop()
		_ = mock.Wait() // it was killed
	}()

	cmd := exec.CommandContext(ctx, r.program(d.source), "-url", url, "-runs", strconv.Itoa(w.runs),
		"-concurrency", strconv.Itoa(w.concurrency), "-turns", strconv.Itoa(w.turns), "-delay", strconv.Itoa(w.delay))
	cmd.Args, cmd.Stderr = append(cmd.Args, d.flags...), os.Stderr
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return sample{}, err
	}
	state := cmd.ProcessState
	return sample{
		cpuPerTurn: (state.UserTime() + state.SystemTime()).Seconds() * 1000 / float64(w.runs*w.turns),
		peakMemory: float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024,
		wallTime:   time.Since(began).Seconds(),
	}, verify(url, d, w)
}

// firstLine starts a command, and returns the first line that it prints.
func firstLine(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	return strings.TrimSpace(line), err
}

// verify fails unless the mock saw exactly the work that was asked for.
func verify(url string, d driver, w workload) error {
	resp, err := http.Get(url + "/stats")
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var stats map[string]int
	if err := json.NewDecoder(resp.Body).Decode(&stats); err != nil {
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
		log.Printf("warning: only %d of %d runs of %s waited for the model at once, so its memory may be understated", peak, w.concurrency, d.name)
	}
	return errors.Join(wrong...)
}
