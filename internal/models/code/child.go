package code

import (
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"modernc.org/quickjs"

	"github.com/troupe/troupe/internal/text/clip"
)

//go:embed prelude.js
var prelude string

// Any program that links this package can be a script's process, and its main never runs in one.
func init() {
	if len(os.Args) == 2 && os.Args[1] == childFlag {
		fmt.Fprintln(os.Stderr, serve())
		os.Exit(1)
	}
}

// serve runs one script. It returns only if it cannot, since the parent ends the process.
func serve() error {
	// A signal to the whole group, such as Ctrl-C, is for the parent to act on.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	time.Local = time.UTC
	time.Sleep(time.Nanosecond) // the first timer opens the runtime's poller, which dropAccess would prevent
	if err := dropAccess(); err != nil {
		return err
	}
	messages := make(chan json.RawMessage)
	go listen(messages)
	fmt.Println(greeting)

	var first opening
	if err := json.Unmarshal(<-messages, &first); err != nil {
		return err
	}
	s, err := newScript(first)
	if err != nil {
		return err
	}
	out := json.NewEncoder(os.Stdout)
	err = out.Encode(s.advance(func() (any, error) { return s.vm.Eval(wrap(first.Code), quickjs.EvalGlobal) }))
	for err == nil {
		results := string(<-messages)
		err = out.Encode(s.advance(func() (any, error) { return s.vm.Call("__settle", results) }))
	}
	return err
}

// listen ends the process when the parent is gone, whatever the script is doing.
func listen(messages chan<- json.RawMessage) {
	in := json.NewDecoder(os.Stdin)
	for {
		var message json.RawMessage
		if in.Decode(&message) != nil {
			os.Exit(0)
		}
		messages <- message
	}
}

// wrap makes code the body of a function, with each line where it was. Models like to fence code.
func wrap(code string) string {
	fenced, isFenced := strings.CutSuffix(strings.TrimRight(code, " \r\n"), "\n```")
	if isFenced && strings.HasPrefix(code, "```") {
		code = "//" + fenced
	}
	return "__start(async () => {" + code + "\n})"
}

// script is a script in its engine. It keeps the accounts, where the script cannot reach them.
type script struct {
	vm     *quickjs.VM
	limits Limits
	lines  int

	move  move // in the making
	ended bool // its body has returned
	left  time.Duration

	calls, arguments, output int
}

func newScript(o opening) (*script, error) {
	var pinned struct {
		Time time.Time
		Seed string
	}
	if err := json.Unmarshal(o.Pinned, &pinned); err != nil {
		return nil, err
	}
	vm, err := quickjs.NewVM()
	if err != nil {
		return nil, err
	}
	vm.SetMemoryLimit(uintptr(o.Limits.Memory))
	trackRejections(vm)
	s := &script{vm: vm, limits: o.Limits, lines: strings.Count(o.Code, "\n") + 1, left: o.Limits.Time}
	random := rand.New(rand.NewChaCha8(sha256.Sum256([]byte(pinned.Seed))))
	err = errors.Join(
		vm.RegisterFunc("__call", s.call, false),
		vm.RegisterFunc("__print", s.print, false),
		vm.RegisterFunc("__fail", s.fail, false),
		vm.RegisterFunc("__end", func() { s.ended = true }, false),
		vm.RegisterFunc("__random", random.Float64, false))
	if err != nil {
		return nil, err
	}
	// Through eval, the prelude's frames have another file name than the script's: see lineOf.
	if _, err := vm.Call("eval", prelude); err != nil {
		return nil, err
	}
	_, err = vm.Call("__prepare", float64(pinned.Time.UnixMilli()), append([]string{}, o.Tools...))
	return s, err
}

// advance runs an entry point, and then all that it sets off.
func (s *script) advance(enter func() (any, error)) move {
	s.move = move{}
	began := time.Now()
	timer := time.AfterFunc(s.left, s.vm.Interrupt)
	_, err := enter()
	for jobs := 1; jobs > 0 && err == nil && s.move.Fault == nil && time.Since(began) < s.left; {
		jobs, err = s.vm.ExecutePendingJobs()
		if jobs > 0 && !isException(err) { // it only gives up after a million jobs
			err = nil
		}
	}
	// Until its last call is over, a script may yet handle what has failed.
	if err == nil && s.move.Fault == nil && len(s.move.Calls) == 0 && time.Since(began) < s.left {
		err = throwUnhandled(s.vm)
	}
	timer.Stop()
	s.left -= time.Since(began)

	exception, _ := errors.AsType[*quickjs.Error](err)
	switch {
	case s.left <= 0:
		s.move.Fault = &fault{Line: s.interruptedAt(exception), Message: outOfTime(s.limits.Time), OrLater: true}
	case exception != nil:
		s.fail(exception.Error(), exception.Stack)
	case err != nil:
		s.fail(err.Error(), "")
	case !s.ended && len(s.move.Calls) == 0:
		s.fail("it waits for a promise that nothing will settle", "")
	}
	if s.move.Fault != nil {
		s.move.Calls = nil
	}
	s.move.Left = s.left
	return s.move
}

func isException(err error) bool {
	_, is := errors.AsType[*quickjs.Error](err)
	return is
}

// interruptedAt returns the line at which time ran out. An interrupt inside an async function
// rejects its promise, so the jobs that are left get a moment to report it.
func (s *script) interruptedAt(exception *quickjs.Error) int {
	if s.move.Fault == nil && s.vm.SetEvalTimeout(100*time.Millisecond) == nil {
		_, _ = s.vm.ExecutePendingJobs() // the script has failed either way
	}
	switch {
	case s.move.Fault != nil:
		return s.move.Fault.Line
	case exception != nil:
		return s.lineOf(exception.Stack)
	}
	return 0
}

func (s *script) call(tool, arguments, stack string) {
	s.calls++
	s.arguments += len(tool) + len(arguments)
	switch {
	case s.calls > s.limits.Calls:
		s.fail(fmt.Sprintf("it asked for more than %d calls", s.limits.Calls), stack)
	case s.arguments > s.limits.Arguments:
		s.fail("the arguments of its calls add up to more than "+size(s.limits.Arguments), stack)
	default:
		s.move.Calls = append(s.move.Calls, call{tool, arguments, s.lineOf(stack)})
	}
}

func (s *script) print(text, stack string) {
	s.output += len(text) + 1
	if s.output > s.limits.Output {
		s.fail("its output is more than "+size(s.limits.Output)+": return less, such as a count or the first few", stack)
	}
	if s.move.Fault == nil {
		s.move.Output = append(s.move.Output, text)
	}
}

// fail stops the script, in a way that it cannot catch. The first fault stands.
func (s *script) fail(message, stack string) {
	// With no memory left for an error, the engine throws null.
	if message == "null" || message == "InternalError: out of memory" {
		message += " (a script may use " + size(s.limits.Memory) + " of memory)"
	}
	if s.move.Fault == nil {
		s.move.Fault = &fault{Line: s.lineOf(stack), Message: clip.Bytes(message, maxFaultBytes)}
	}
	s.vm.Interrupt()
}

// lineOf returns the innermost line of the script in a stack trace, or zero.
func (s *script) lineOf(stack string) (line int) {
	_, position, _ := strings.Cut(stack, "<eval>:")
	_, _ = fmt.Sscanf(position, "%d", &line) // it stays zero
	return min(line, s.lines)                // a missing brace is noticed past the end
}
