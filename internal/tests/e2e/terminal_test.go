//go:build unix

package e2e

import (
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
)

const (
	ctrlA, ctrlC, ctrlD = "\x01", "\x03", "\x04"
	arrowUp             = "\x1b[A"
)

// tty is troupe in a pseudo-terminal. All that it prints is in stdout.
type tty struct {
	*process
	keyboard *os.File
	seen     int
}

func (u *user) onTerminal(args ...string) *tty {
	u.t.Helper()
	cmd := u.set("TERM=xterm", "NO_COLOR=").command("troupe", args...)
	keyboard, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	if err != nil {
		u.t.Fatal(err)
	}
	p := &process{t: u.t, cmd: cmd}
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(&p.stdout, keyboard) }) // it ends in an error, when troupe does
	p.wait = sync.OnceValue(func() int {
		_ = cmd.Wait() // the exit code says it all
		copying.Wait()
		keyboard.Close()
		return cmd.ProcessState.ExitCode()
	})
	u.t.Cleanup(p.kill)
	return &tty{process: p, keyboard: keyboard}
}

var (
	styling = regexp.MustCompile(`\x1b\[[0-9;?]*[mhl]`)
	erased  = regexp.MustCompile(`[^\n]*\r\x1b\[K`)
)

// shows waits for each text in turn, after those that it has waited for already.
func (y *tty) shows(texts ...string) *tty {
	y.t.Helper()
	for _, text := range texts {
		eventually(y.t, y, func() bool {
			at := strings.Index(styling.ReplaceAllString(y.String(), "")[y.seen:], text)
			if at >= 0 {
				y.seen += at + len(text)
			}
			return at >= 0
		})
	}
	return y
}

func (y *tty) types(keys string) *tty {
	y.t.Helper()
	if _, err := y.keyboard.WriteString(keys); err != nil {
		y.t.Fatal(err)
	}
	return y
}

// screen returns the text that has not been erased.
func (y *tty) screen() string {
	return strings.ReplaceAll(styling.ReplaceAllString(erased.ReplaceAllString(y.String(), ""), ""), "\r", "")
}

func TestRunAsksForAnApprovalOnATerminal(t *testing.T) {
	u := newUser(t).set("TROUPE_PACK=" + example("shop"))
	u.onTerminal("run", "Refund order 1002").shows(`"amount": 250`, "Approve?").types("y\r").exits(0).says("refunded 250")
	u.onTerminal("run", "Refund order 1002").shows("Approve?").types("n\r").shows("A note").types("too much\r").shows("could not", "too much").exits(0)
	u.onTerminal("run", "Refund order 1002").shows("Approve?").
		types("e\r").shows("as JSON").types("\r").shows("must be a JSON object", "Approve?").
		types("e\r").shows("as JSON").types(`{"order_id": "1002", "amount": 120}` + "\r").exits(0).says("refunded 120")
	u.onTerminal("run", "Refund order 1002").shows("Approve?").types("l\r").exits(4).says("troupe approvals approve")

	u.onTerminal("run", "Refund order 1002").shows("Approve?").types(ctrlC).exits(130)
	u.troupe(0, "runs", "show", "last", "--json").says(`"status": "cancelled"`)
}

func TestRunFillsAServersFormOnATerminal(t *testing.T) {
	y := newUser(t).onTerminal("run", "-f", example("shop"), "--station", "confirm", "Refund order 1002")
	y.shows("Refund 250 for order 1002?", "Answer it?").types("y\r").shows("[y/n]").types("maybe\r")
	y.shows("confirm", "Answer it?").types("y\r").shows("[y/n]").types("y\r").exits(0).says("refunded 250")
}

func TestStatusLineShowsTextAsItStreamsAndLeavesNothingBehind(t *testing.T) {
	u, release := newUser(t), make(chan struct{})
	u.talksTo(func(r reply, _ string) {
		r.say("Half of it")
		r.pause(release)
		r.say(", and the rest.")
		r.end()
	})
	y := u.onTerminal("run", "go").shows("0 turns", "Half of it")
	close(release)
	y.exits(0)
	if screen := y.screen(); strings.Count(screen, "Half of it") != 1 || strings.Contains(screen, "0 turns") {
		t.Errorf("the screen is:\n%s", screen)
	}
}
