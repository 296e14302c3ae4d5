package webtools

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/troupe/troupe/tool"
)

const (
	shellInput = `{"type":"object","properties":{"command":{"type":"string","minLength":1,"maxLength":4096,` +
		`"description":"a program and its arguments; quotes group words"},` +
		`"timeout_seconds":{"type":"number","exclusiveMinimum":0,"maximum":300,"description":"15 by default"}},` +
		`"required":["command"],"additionalProperties":false}`

	defaultAllowlist = "echo ls cat pwd whoami date uname df uptime"
	defaultSeconds   = 15
	maxOutput        = 64 << 10 // bytes of each stream

	// A model that writes one of these expects a shell, and would misread what happened.
	shellSyntax = ";|&$`><*?!{}[]()~\\\r\n\x00"
)

type shell struct {
	allowlist []string
	dir       string // empty for a new temporary folder in each call
	landlock  int    // the kernel's version of it; zero for none
	enabled   bool
	own       func(tool.User) string // see New
}

func newShell(env func(string) string, own func(tool.User) string) (tool.Set, error) {
	s, err := configureShell(env, landlockVersion())
	s.own = own
	return tool.Func(tool.Spec{
		Name: "run_shell_safe",
		Description: "Run one program in the working folder, with no shell: no pipes, globs or variables. Allowed: " +
			strings.Join(s.allowlist, ", ") + ".",
		Input: []byte(shellInput),
	}, s.run), err
}

func configureShell(env func(string) string, landlock int) (shell, error) {
	names := strings.ReplaceAll(cmp.Or(env("SHELL_ALLOWLIST"), defaultAllowlist), ",", " ")
	s := shell{allowlist: strings.Fields(names), landlock: landlock}
	unconfined, err := strconv.ParseBool(cmp.Or(env("SHELL_ALLOW_UNCONFINED"), "false"))
	if err != nil {
		return s, fmt.Errorf("SHELL_ALLOW_UNCONFINED must be true or false, not %q", env("SHELL_ALLOW_UNCONFINED"))
	}
	s.enabled = landlock > 0 || unconfined
	if dir := env("SHELL_WORKDIR"); dir != "" {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return s, fmt.Errorf("SHELL_WORKDIR is %q, which is not a folder: create it", dir)
		}
		s.dir, err = filepath.Abs(dir)
	}
	return s, err
}

type command struct {
	Command string  `json:"command"`
	Seconds float64 `json:"timeout_seconds"`
}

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
}

func (s shell) run(ctx context.Context, in command) (*execution, error) {
	argv, err := s.admit(in.Command)
	if err != nil {
		return nil, err
	}
	if s.dir, err = s.folderOf(ctx); err != nil {
		return nil, fail("internal_error", "no working folder: %v", err)
	}
	if s.dir == "" {
		s.dir, err = os.MkdirTemp("", "troupe-shell-")
		if err != nil {
			return nil, fail("internal_error", "no working folder: %v", err)
		}
		defer os.RemoveAll(s.dir)
	}
	timeout := time.Duration(cmp.Or(in.Seconds, defaultSeconds) * float64(time.Second))
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := s.execute(limited, argv)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case limited.Err() != nil:
		return nil, fail("timeout", "%s was killed after %s", argv[0], timeout)
	}
	return result, err
}

// folderOf returns the lasting folder of a call's user, if commands have one.
func (s shell) folderOf(ctx context.Context) (string, error) {
	if s.dir == "" || s.own == nil {
		return s.dir, nil
	}
	own := s.own(tool.CallOf(ctx).User)
	if own == "" {
		return s.dir, nil
	}
	if err := os.MkdirAll(own, 0o700); err != nil {
		return "", err
	}
	return filepath.Abs(own)
}

func (s shell) admit(line string) ([]string, error) {
	if !s.enabled {
		return nil, fail("disabled", "this system cannot confine a command: set SHELL_ALLOW_UNCONFINED=true to run them anyway")
	}
	if i := strings.IndexAny(line, shellSyntax); i >= 0 {
		return nil, fail("unsupported_syntax", "%q needs a shell, and there is none: give one program and plain arguments",
			line[i])
	}
	switch argv, closed := split(line); {
	case !closed:
		return nil, fail("unparseable_command", "a quote is not closed")
	case len(argv) == 0:
		return nil, fail("empty_command", "name a program")
	case strings.Contains(argv[0], "/"):
		return nil, fail("path_not_allowed", "name the program without a path")
	case !slices.Contains(s.allowlist, argv[0]):
		return nil, fail("not_allowlisted", "%q is not allowed: use one of %s", argv[0], strings.Join(s.allowlist, ", "))
	default:
		return argv, nil
	}
}

// split divides a line at white space outside quotes, and reports whether every quote was closed.
func split(line string) (words []string, closed bool) {
	var word []rune
	var quote rune
	inWord := false
	for _, r := range line + " " {
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote, inWord = r, true
		case quote != 0 || !unicode.IsSpace(r):
			word, inWord = append(word, r), true
		case inWord:
			words, word, inWord = append(words, string(word)), nil, false
		}
	}
	return words, quote == 0
}

func (s shell) execute(ctx context.Context, argv []string) (*execution, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	if cmd.Err != nil {
		return nil, fail("not_found", "%s is not installed", argv[0])
	}
	var stdout, stderr capped
	cmd.Dir = s.dir
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "LC_ALL=C.UTF-8"}
	cmd.WaitDelay = time.Second // for a child that it left holding the pipes
	start := time.Now()
	if err := runConfined(cmd, s.landlock); cmd.ProcessState == nil {
		return nil, fail("internal_error", "%s did not start: %v", argv[0], err)
	}
	e := &execution{
		Binary: argv[0], Argv: argv, ExitCode: cmd.ProcessState.ExitCode(),
		Stdout: string(stdout.data), Stderr: string(stderr.data), Milliseconds: time.Since(start).Milliseconds(),
	}
	e.Truncated.Stdout = stdout.truncated
	e.Truncated.Stderr = stderr.truncated
	return e, nil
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
