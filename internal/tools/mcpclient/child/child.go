// Package child runs a server's process so that neither it nor its descendants outlive troupe.
package child

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/troupe/troupe/internal/tools/sandbox"
)

const (
	grace    = time.Second // for a process to exit, once after the end of its input and once after SIGTERM
	tailSize = 1 << 10
)

// Process is a running command.
type Process struct {
	Stdin  io.Writer
	Stdout io.Reader

	cmd                   *exec.Cmd
	group                 *group
	stdin, stdout, stderr pipe
	exited, drained       chan struct{}
	stop                  sync.Once
	temp                  string // its TMPDIR, if it is confined

	mu   sync.Mutex
	tail []byte
}

type pipe struct{ r, w *os.File }

// Start runs a command with a safe minimum of troupe's environment, plus env. A nil policy confines nothing.
func Start(command string, args []string, env map[string]string, dir string, policy *sandbox.Policy) (*Process, error) {
	path, err := find(command, env, dir)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: exec.Command(path, args...), exited: make(chan struct{}), drained: make(chan struct{})}
	for _, pipe := range [...]*pipe{&p.stdin, &p.stdout, &p.stderr} {
		if err == nil {
			pipe.r, pipe.w, err = os.Pipe()
		}
	}
	if err == nil {
		p.Stdin, p.Stdout = p.stdin.w, p.stdout.r
		p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = p.stdin.r, p.stdout.w, p.stderr.w
		p.cmd.Dir, p.cmd.Env = dir, environment(env)
		start := p.cmd.Start
		if policy != nil {
			start = func() error { return p.startConfined(*policy, searchPath(env)) }
		}
		p.group, err = startGroup(p.cmd, start)
	}
	closeAll(p.stdout.w, p.stderr.w)
	if err != nil {
		closeAll(p.stdin.r, p.stdin.w, p.stdout.r, p.stderr.r)
		p.removeTemp()
		return nil, fmt.Errorf("starting %s: %w", command, err)
	}
	go p.drain()
	go func() {
		_ = p.cmd.Wait() // Status reports it
		close(p.exited)
		p.Stop()
	}()
	return p, nil
}

// Stop ends the process and its descendants, gently at first, and returns when they are gone.
func (p *Process) Stop() {
	p.stop.Do(func() {
		closeAll(p.stdin.w)
		await(p.exited, grace)
		p.group.terminate()
		await(p.drained, grace) // stderr closes when the last descendant exits
		p.group.kill()
		_ = p.cmd.Process.Kill() // in case it left the group
		<-p.exited
		p.removeTemp()
		// What it wrote last may be unread, and a daemon that it started may hold the pipes for ever.
		await(p.drained, grace/10)
		closeAll(p.stdin.r, p.stderr.r)
		time.AfterFunc(grace/2, func() { closeAll(p.stdout.r) })
	})
}

func (p *Process) removeTemp() { _ = os.RemoveAll(p.temp) } // what stays is in the system's temporary folder

// Status says how the process ended. It must have been stopped.
func (p *Process) Status() string { return p.cmd.ProcessState.String() }

func (p *Process) drain() {
	defer close(p.drained)
	buffer := make([]byte, 8<<10)
	for {
		n, err := p.stderr.r.Read(buffer)
		if p.Log(buffer[:n]); err != nil {
			return
		}
	}
}

// Log adds to the output that Tail returns.
func (p *Process) Log(output []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail = append(p.tail, output[max(0, len(output)-tailSize-1):]...)
	p.tail = p.tail[max(0, len(p.tail)-tailSize-1):]
}

// Tail returns the end of what the process logged, as one line of plain text.
func (p *Process) Tail() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	isGap := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	words := strings.FieldsFunc(strings.ToValidUTF8(string(p.tail), " "), isGap)
	if len(p.tail) > tailSize && len(words) > 0 {
		words[0] = "…" // half a secret would not be recognised and redacted
	}
	return strings.Join(words, " ")
}

func await(done <-chan struct{}, limit time.Duration) {
	select {
	case <-done:
	case <-time.After(limit):
	}
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// find resolves a command as its own shell would: in its own folder and on its own PATH.
func find(command string, env map[string]string, dir string) (string, error) {
	if command == "" {
		return "", errors.New("it has no command")
	}
	if info, err := os.Stat(dir); dir != "" && (err != nil || !info.IsDir()) {
		return "", fmt.Errorf("its folder %s does not exist", dir)
	}
	if filepath.Base(command) != command {
		path, err := exec.LookPath(within(dir, command))
		if err != nil {
			return "", fmt.Errorf("command %q cannot be run: %w", command, errors.Unwrap(err))
		}
		return path, nil
	}
	search := searchPath(env)
	for _, folder := range filepath.SplitList(search) {
		if path, err := exec.LookPath(within(dir, filepath.Join(folder, command))); err == nil && folder != "" {
			return path, nil
		}
	}
	hint := "install it, or give its full path"
	if strings.Contains(command, " ") {
		hint = "put its arguments in `args`"
	}
	return "", fmt.Errorf("command %q is not on PATH (%s): %s", command, search, hint)
}

func searchPath(env map[string]string) string {
	if search, ok := env["PATH"]; ok {
		return search
	}
	return os.Getenv("PATH")
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	dir, _ = filepath.Abs(dir) // without a working directory, nothing is found
	return filepath.Join(dir, path)
}

// inherited names the variables that programs need and that hold no key to anything of troupe's.
const inherited = " PATH HOME USER LOGNAME SHELL TERM LANG LANGUAGE TZ TMPDIR TMP TEMP" +
	" HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS" +
	" APPDATA LOCALAPPDATA USERPROFILE USERNAME HOMEDRIVE HOMEPATH SYSTEMROOT SYSTEMDRIVE WINDIR" +
	" COMSPEC PATHEXT PROGRAMFILES PROGRAMDATA PROCESSOR_ARCHITECTURE "

func environment(own map[string]string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !strings.HasPrefix(name, "LC_") && !strings.Contains(inherited, " "+strings.ToUpper(name)+" ")
	})
	for _, name := range slices.Sorted(maps.Keys(own)) {
		env = append(env, name+"="+own[name])
	}
	return env
}
