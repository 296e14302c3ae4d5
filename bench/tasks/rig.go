//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/eval"
)

// timeout is long, and running out of it is no result: a busy machine must not count as a miss.
const timeout = 30 * time.Minute

var peerScripts = map[string]string{"pydantic-ai": "with_pydantic_ai.py", "langgraph": "with_langgraph.py"}

// rig runs one task at a time, each with fresh servers, files and store.
type rig struct {
	root   string // of the checkout
	dir    string // its own
	ollama string // a URL
	model  string
}

func (r *rig) path(elem ...string) string { return filepath.Join(r.dir, filepath.Join(elem...)) }
func (r *rig) pack() string               { return filepath.Join(r.root, "bench/tasks") }

// build builds troupe and the examples' servers, and puts a tap in front of each server.
func (r *rig) build(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", r.path("built")+"/",
		"./cmd/troupe", "./examples/cookie-jar/dice", "./examples/cookie-jar/jar", "./examples/shop/orders")
	cmd.Dir = r.root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	if err := os.MkdirAll(r.path("taps"), 0o755); err != nil {
		return err
	}
	npm := filepath.Join(os.Getenv("TROUPE_TEST_NODE_MODULES"), ".bin")
	for server, program := range map[string]string{
		"dice":       r.path("built", "dice"),
		"jar":        r.path("built", "jar"),
		"orders":     r.path("built", "orders"),
		"files":      filepath.Join(npm, "mcp-server-filesystem"),
		"everything": filepath.Join(npm, "mcp-server-everything"),
	} {
		if _, err := os.Stat(program); err != nil {
			return fmt.Errorf("%w: run .ci/install and source .ci/env", err)
		}
		if err := writeTap(r.path("taps"), r.path("task", "logs"), server, program); err != nil {
			return err
		}
	}
	return nil
}

// reset clears what the last task left.
func (r *rig) reset() error {
	return errors.Join(
		os.RemoveAll(r.path("task")),
		os.MkdirAll(r.path("task", "logs"), 0o755),
		os.CopyFS(r.path("task", "files"), os.DirFS(filepath.Join(r.pack(), "files"))),
	)
}

// try runs a task and judges it. An error means that the attempt says nothing of the runtime.
func (r *rig) try(ctx context.Context, runtime string, t task) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := r.reset(); err != nil {
		return result{}, err
	}
	res := result{attempt: attempt{runtime, t.ID}, Model: r.model}
	var trace bytes.Buffer
	var err error
	var passedEval bool
	if runtime == "troupe" {
		res.outcome, passedEval, err = r.runTroupe(ctx, t, &trace)
	} else {
		res.outcome, err = r.runPeer(ctx, peerScripts[runtime], t, &trace)
	}
	if err != nil {
		return result{}, fmt.Errorf("%w\n%s", err, &trace)
	}
	res.Calls, err = tappedCalls(r.path("task", "logs"))
	if err != nil {
		return result{}, err
	}
	res.Miss = t.judge(res.outcome, res.Calls)
	if runtime == "troupe" && passedEval != (res.Miss == "") {
		return result{}, fmt.Errorf("troupe eval and the taps disagree; the taps say %q\n%s", res.Miss, &trace)
	}
	res.Trace = trace.String()
	return res, nil
}

// command gives a program no credentials, and turns off the peers' telemetry and checks for updates.
func (r *rig) command(ctx context.Context, stderr io.Writer, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = r.path("task"), stderr, 10*time.Second
	cmd.Env = []string{
		"PATH=" + r.path("taps") + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + r.path("task"),
		"OLLAMA_HOST=" + r.ollama,
		"TROUPE_PACK=" + r.pack(),
		"TASKS_FILES=" + r.path("task", "files"),
		"PYDANTIC_AI_NO_VERSION_CHECK=1", "PYDANTIC_AI_NO_BANNER=1",
		"FASTMCP_CHECK_FOR_UPDATES=off", "LANGSMITH_TRACING=false",
	}
	return cmd
}

// runTroupe has troupe eval run one task. It also returns that command's own verdict.
func (r *rig) runTroupe(ctx context.Context, t task, trace io.Writer) (_ outcome, passed bool, err error) {
	troupe := r.path("built", "troupe")
	out, err := r.command(ctx, trace, troupe, "eval", t.file, "--only", "^"+regexp.QuoteMeta(t.ID)+"$",
		"--model", "ollama/"+r.model, "--allow-writes", "--json").Output()
	var report eval.Report
	if err == nil {
		err = json.Unmarshal(out, &report)
	}
	if err != nil {
		return outcome{}, false, fmt.Errorf("troupe eval: %w", err)
	}
	trial := report.Cases[0].Trials[0]
	show := r.command(ctx, trace, troupe, "runs", "show", trial.Run)
	show.Stdout = trace
	_ = show.Run() // the trace is only for reading
	switch reason := trial.Reason(); {
	case trial.Status == "completed":
		return outcome{Output: trial.Answer}, trial.Passed, nil
	case strings.Contains(reason, "(model_error)") || strings.Contains(reason, "(tools_unavailable)"):
		return outcome{}, false, errors.New(reason)
	default:
		return outcome{Failure: reason}, trial.Passed, nil
	}
}

func (r *rig) runPeer(ctx context.Context, script string, t task, trace io.Writer) (outcome, error) {
	python := os.Getenv("TROUPE_TEST_PYTHON")
	if python == "" {
		return outcome{}, errors.New("TROUPE_TEST_PYTHON is not set: run .ci/install and source .ci/env")
	}
	script = filepath.Join(r.pack(), "peers", script)
	out, err := r.command(ctx, trace, python, script, r.model, t.Agent, t.text(), t.denial()).Output()
	if err != nil {
		return outcome{}, err
	}
	var end outcome
	err = json.Unmarshal(out, &end)
	return end, err
}
