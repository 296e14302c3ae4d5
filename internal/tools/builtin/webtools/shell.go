package webtools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/tools/sandbox"
	"github.com/troupe/troupe/tool"
)

const (
	shellInput = `{"type":"object","properties":{"command":{"type":"string","minLength":1,"maxLength":4096,` +
		`"description":"a program and its arguments; quotes group words"},` +
		`"timeout_seconds":{"type":"number","exclusiveMinimum":0,"maximum":300,"description":"15 by default"}},` +
		`"required":["command"],"additionalProperties":false}`

	defaultAllowlist = "echo ls cat pwd whoami date uname df uptime"
	defaultSeconds   = 15
)

// Shell says where commands run. All of it may be zero.
type Shell struct {
	// Sandbox is what commands may reach beside their own folders.
	Sandbox sandbox.Policy
	// Own returns the folder that a user's commands have in place of SHELL_WORKDIR, or "" for that one.
	Own func(tool.User) string
	// Home returns the HOME of a user's commands, where caches last as long as SHELL_WORKDIR's files do.
	Home func(tool.User) string
}

type shell struct {
	Shell
	allowlist []string
	env       []string
	dir       string // empty for a new temporary folder in each call
	landlock  int    // the kernel's version of it; zero for none
	enabled   bool
	needs     func() sandbox.Needs
}

func newShell(env func(string) string, config Shell) (tool.Set, error) {
	s, err := configureShell(env, config, sandbox.Version())
	return tool.Func(tool.Spec{
		Name: "run_shell_safe",
		Description: "Run one program in the working folder, with no shell: no pipes, globs or variables. Allowed: " +
			strings.Join(s.allowlist, ", ") + ".",
		Input:   []byte(shellInput),
		Private: s.reachesFiles(), Untrusted: s.reachesNetwork(), Sends: s.reachesNetwork(),
	}, s.run), err
}

func (s shell) unconfined() bool { return s.enabled && s.landlock == 0 }

// reachesFiles reports whether a command can read more than a folder that is new for its call.
func (s shell) reachesFiles() bool {
	return s.dir != "" || len(s.Sandbox.Read)+len(s.Sandbox.Write) > 0 || s.unconfined()
}

// reachesNetwork knows that none of the programs which are allowed by default uses it.
func (s shell) reachesNetwork() bool {
	isAdded := func(program string) bool { return !slices.Contains(strings.Fields(defaultAllowlist), program) }
	return (s.Sandbox.Network || s.unconfined()) && slices.ContainsFunc(s.allowlist, isAdded)
}

func configureShell(env func(string) string, config Shell, landlock int) (shell, error) {
	names := strings.ReplaceAll(cmp.Or(env("SHELL_ALLOWLIST"), defaultAllowlist), ",", " ")
	s := shell{Shell: config, allowlist: strings.Fields(names), landlock: landlock}
	unconfined, err := strconv.ParseBool(cmp.Or(env("SHELL_ALLOW_UNCONFINED"), "false"))
	if err != nil {
		return s, fmt.Errorf("SHELL_ALLOW_UNCONFINED must be true or false, not %q", env("SHELL_ALLOW_UNCONFINED"))
	}
	s.enabled = landlock > 0 || unconfined

	s.env, err = split(strings.ReplaceAll(env("SHELL_ENV"), "\n", " "))
	if err != nil || slices.ContainsFunc(s.env, func(word string) bool { return strings.Index(word, "=") < 1 }) {
		return s, errors.New("SHELL_ENV must be words such as NAME=value or NAME='any text', between spaces")
	}
	if dir := env("SHELL_WORKDIR"); dir != "" {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return s, fmt.Errorf("SHELL_WORKDIR is %q, which is not a folder: create it", dir)
		}
		s.dir, err = filepath.Abs(dir)
	}
	s.needs = sync.OnceValue(s.findNeeds)
	return s, errors.Join(err, s.Sandbox.Check())
}

type command struct {
	Command string  `json:"command"`
	Seconds float64 `json:"timeout_seconds"`
}

// run returns an *execution, or the *tool.Result of one that was killed.
func (s shell) run(ctx context.Context, in command) (any, error) {
	argv, err := s.admit(in.Command)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "troupe-shell-")
	if err != nil {
		return nil, fail("internal_error", "no working folder: %v", err)
	}
	defer os.RemoveAll(scratch)
	folders, err := s.makeFolders(ctx, scratch)
	if err != nil {
		return nil, fail("internal_error", "no working folder: %v", err)
	}

	timeout := time.Duration(cmp.Or(in.Seconds, defaultSeconds) * float64(time.Second))
	e, err := s.execute(ctx, argv, folders, timeout)
	switch cause := context.Cause(ctx); {
	case err != nil || !e.killed:
		return e, err
	case errors.Is(cause, tool.ErrLeaving):
		return nil, ctx.Err() // this process may not live to store a result
	case cause != nil:
		return e.failed(fail("timeout", "%s was killed: %v", argv[0], cause))
	}
	return e.failed(fail("timeout", "%s was killed after %s; timeout_seconds can allow more", argv[0], timeout))
}

// failed returns an error result that still has what the command printed. Unlike an error, a result
// tells the run that the outcome is known.
func (e *execution) failed(why error) (*tool.Result, error) {
	result := tool.Error(why.Error())
	var err error
	result.Structured, err = plainjson.Marshal(e)
	return result, err
}

// makeFolders returns the folders of a call's user. Those that do not outlast the call are in scratch.
func (s shell) makeFolders(ctx context.Context, scratch string) (f folders, err error) {
	lasting := func(folderOf func(tool.User) string) string {
		if s.dir == "" || folderOf == nil {
			return ""
		}
		return folderOf(tool.CallOf(ctx).User)
	}
	f.work = cmp.Or(lasting(s.Own), s.dir, filepath.Join(scratch, "work"))
	f.home = cmp.Or(lasting(s.Home), filepath.Join(scratch, "home"))
	f.temp = filepath.Join(scratch, "tmp")
	for _, folder := range []*string{&f.work, &f.home, &f.temp} {
		if err := os.MkdirAll(*folder, 0o700); err != nil {
			return f, err
		}
		if *folder, err = filepath.Abs(*folder); err != nil {
			return f, err
		}
	}
	return f, nil
}

func (s shell) admit(line string) ([]string, error) {
	if !s.enabled {
		return nil, fail("disabled", "this system cannot confine a command: set SHELL_ALLOW_UNCONFINED=true to run them anyway")
	}
	switch argv, err := split(line); {
	case err != nil:
		return nil, err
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
