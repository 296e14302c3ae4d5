package webtools

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/tools/sandbox"
)

const maxOutput = 64 << 10 // bytes of each stream

// folders is those that one command may write.
type folders struct{ work, home, temp string }

type execution struct {
	Binary    string   `json:"binary"`
	Argv      []string `json:"argv"`
	ExitCode  int      `json:"exit_code"`
	Stdout    string   `json:"stdout"`
	Stderr    string   `json:"stderr"`
	Truncated struct {
		Stdout bool `json:"stdout"`
		Stderr bool `json:"stderr"`
	} `json:"truncated"`
	Milliseconds int64 `json:"duration_ms"`

	killed bool // by troupe
}

// execute runs a command to its end, or for as long as ctx and the timeout allow.
func (s shell) execute(ctx context.Context, argv []string, in folders, timeout time.Duration) (*execution, error) {
	needs := s.needs()
	path := sandbox.LookPath(needs.Path, argv[0])
	if path == "" {
		return nil, fail("not_found", "%s is not installed", argv[0])
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var stdout, stderr capped
	cmd := exec.CommandContext(ctx, path, argv[1:]...)
	cmd.Dir = in.work
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	own := []string{"PATH=" + needs.Path, "HOME=" + in.home, "TMPDIR=" + in.temp, "LC_ALL=C.UTF-8"}
	cmd.Env = slices.Concat(own, needs.Env, s.env)
	cmd.WaitDelay = time.Second // for a child that it left holding the pipes

	start := time.Now()
	policy := s.Sandbox.Reading(needs.Read...).Reading(alsoReads(argv[0])...).Writing(in.work, in.home, in.temp)
	if err := s.confined(policy, cmd); cmd.ProcessState == nil {
		return nil, fail("internal_error", "%s did not start: %v", argv[0], err)
	}
	e := &execution{
		Binary: argv[0], Argv: argv, ExitCode: cmd.ProcessState.ExitCode(),
		Stdout: string(stdout.data), Stderr: string(stderr.data), Milliseconds: time.Since(start).Milliseconds(),
		killed: ctx.Err() != nil && !cmd.ProcessState.Success(),
	}
	e.Truncated.Stdout = stdout.truncated
	e.Truncated.Stderr = stderr.truncated
	return e, nil
}

// confined runs a command under a policy, if the system has a sandbox.
func (s shell) confined(policy sandbox.Policy, cmd *exec.Cmd) error {
	if s.landlock == 0 {
		return runGroup(cmd)
	}
	return policy.Do(func() error { return runGroup(cmd) })
}

// findNeeds looks at every allowed program, since one may start another.
func (s shell) findNeeds() sandbox.Needs {
	search := os.Getenv("PATH")
	if s.landlock == 0 {
		return sandbox.Needs{Path: search}
	}
	policy := s.Sandbox
	if s.dir != "" {
		policy = policy.Writing(s.dir)
	}
	return policy.NeedsOf(search, s.allowlist...)
}

// alsoReads is what one program needs and cannot be made to print, as cat could.
func alsoReads(program string) []string {
	switch program {
	case "whoami":
		return []string{"/etc/passwd", "/etc/nsswitch.conf"}
	case "df", "uptime":
		return []string{"/proc", "/run/utmp"}
	}
	return nil
}

// capped keeps the start of a stream and discards the rest, so that the program can finish.
type capped struct {
	data      []byte
	truncated bool
}

func (c *capped) Write(p []byte) (int, error) {
	room := min(len(p), maxOutput-len(c.data))
	c.data = append(c.data, p[:room]...)
	c.truncated = c.truncated || room < len(p)
	return len(p), nil
}
