//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const trialTimeout = 5 * time.Minute

// rig builds programs from a checkout into a folder, where each is named as the folder of its source is.
type rig struct{ checkout, dir string }

func (r rig) program(source string) string { return filepath.Join(r.dir, filepath.Base(source)) }

func python() string { return os.Getenv("TROUPE_TEST_PYTHON") }

func (r rig) build(drivers []driver) error {
	sources := []string{"bench/mock"}
	for _, d := range drivers {
		switch {
		case d.durable() && python() == "":
			return fmt.Errorf("%s needs Python: run .ci/install and source .ci/env, or leave it out with -drivers", d.name)
		case d.name == "serve":
			sources = append(sources, d.source, "cmd/troupe")
		case !d.durable() && !slices.Contains(sources, d.source):
			sources = append(sources, d.source)
		}
	}
	for _, source := range sources {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", r.program(source))
		cmd.Dir, cmd.Stderr = filepath.Join(r.checkout, source), os.Stderr
		cmd.Env = append(os.Environ(), "GOWORK=off")
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("building %s, from the top of the checkout: %w", source, err)
		}
	}
	return nil
}

// trial is a fresh mock, and an empty folder for a store.
type trial struct {
	rig
	ctx     context.Context
	url     string
	printed *bufio.Reader // by the mock
	store   string
}

// try calls use with a trial, and clears it away.
func (r rig) try(mockFlags []string, use func(trial) error) error {
	store, err := os.MkdirTemp("", "troupe-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(store)

	ctx, stop := context.WithTimeout(context.Background(), trialTimeout)
	defer stop()
	mock := exec.CommandContext(ctx, r.program("mock"), mockFlags...)
	mock.Stderr = os.Stderr
	out, pipeErr := mock.StdoutPipe()
	if err := errors.Join(pipeErr, mock.Start()); err != nil {
		return fmt.Errorf("starting the mock: %w", err)
	}
	defer func() {
		stop()
		_ = mock.Wait() // it was killed
	}()
	printed := bufio.NewReader(out)
	url, err := printed.ReadString('\n')
	if err != nil {
		return fmt.Errorf("starting the mock: %w", err)
	}
	return use(trial{rig: r, ctx: ctx, url: strings.TrimSpace(url), printed: printed, store: store})
}

// command returns the command with which a driver does a workload.
func (t trial) command(d driver, w workload, flags ...string) *exec.Cmd {
	args := slices.Concat(d.flags, flags, []string{
		"-url", t.url, "-dir", t.store, "-runs", strconv.Itoa(w.runs), "-concurrency", strconv.Itoa(w.concurrency),
		"-turns", strconv.Itoa(w.turns), "-delay", strconv.Itoa(w.delay),
	})
	program := t.program(d.source)
	if d.durable() {
		program = python()
		args = slices.Insert(args, 0, filepath.Join(t.checkout, d.source))
	}
	cmd := exec.CommandContext(t.ctx, program, args...)
	cmd.Env = append(os.Environ(), "FASTMCP_CHECK_FOR_UPDATES=off", "LANGSMITH_TRACING=false")
	cmd.Stderr = os.Stderr
	return cmd
}

// stats returns the mock's counters.
func (t trial) stats() (stats map[string]int, _ error) {
	resp, err := http.Get(t.url + "/stats")
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&stats)
	return stats, err
}
