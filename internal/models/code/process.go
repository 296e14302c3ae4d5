package code

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/text/clip"
)

// The process is the program's own binary, started with childFlag. It writes the line greeting, and
// is then sent an opening and lists of results, as lines of JSON. It answers each with a move.
const (
	childFlag = "--troupe-script"
	greeting  = "troupe-script is ready"
)

const (
	startTime = 30 * time.Second
	// grace is how long past its limit a script has to stop by itself, and so to name its line.
	grace = 2 * time.Second
)

type opening struct {
	Code   string
	Pinned json.RawMessage
	Tools  []string
	Limits Limits
}

type result struct {
	Text    string `json:"text"`
	IsError bool   `json:"isError"`
}

// move is what a script did until it could get no further. With no calls and no fault, it has ended.
type move struct {
	Calls  []call
	Output []string
	Fault  *fault
	Left   time.Duration // of its time
}

type call struct {
	Tool      string
	Arguments string // JSON
	Line      int
}

var errDied = errors.New("its process died")

type process struct {
	stop   context.CancelFunc
	in     *json.Encoder
	out    *json.Decoder
	reaped chan struct{}
	// These two may be read once reaped is closed.
	exit   error
	stderr head

	allowed, left time.Duration
}

// startProcess starts a process that has no environment, and that is killed when ctx ends.
func startProcess(ctx context.Context, allowed time.Duration) (*process, error) {
	self, err := executable()
	if err != nil {
		return nil, fmt.Errorf("its process could not be started: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	p := &process{stop: stop, reaped: make(chan struct{}), allowed: allowed, left: allowed}
	cmd := exec.CommandContext(ctx, self, childFlag)
	cmd.Env = []string{"TZ=UTC", "GOMAXPROCS=2"}
	cmd.Stderr = &p.stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		stop()
		return nil, fmt.Errorf("its process could not be started: %w", err)
	}
	go func() {
		p.exit = cmd.Wait()
		close(p.reaped)
	}()

	timer := time.AfterFunc(startTime, stop)
	defer timer.Stop()
	lines := bufio.NewReader(stdout)
	if !awaitGreeting(lines) {
		return nil, fmt.Errorf("its process could not be started (%s); "+
			"no package's init may need the environment, which that process lacks", p.lastWords())
	}
	p.in, p.out = json.NewEncoder(stdin), json.NewDecoder(lines)
	return p, nil
}

// awaitGreeting passes over whatever the program's other packages print as they start.
func awaitGreeting(lines *bufio.Reader) bool {
	for {
		line, err := lines.ReadString('\n')
		if err != nil || strings.HasSuffix(line, greeting+"\n") {
			return err == nil
		}
	}
}

// exchange sends a message and waits for the move. Some built-ins cannot be interrupted, so it kills
// a process that overstays.
func (p *process) exchange(message any) (m move, err error) {
	timer := time.AfterFunc(p.left+grace, p.stop)
	err = p.in.Encode(message)
	if err == nil {
		err = p.out.Decode(&m)
	}
	inTime := timer.Stop()
	switch {
	case err == nil:
		p.left = m.Left
		return m, nil
	case !inTime:
		return move{}, errors.New(outOfTime(p.allowed) + ", inside one call of a built-in function")
	}
	return move{}, fmt.Errorf("%w (%s)", errDied, p.lastWords())
}

func outOfTime(allowed time.Duration) string {
	return fmt.Sprintf("it computed for more than %v", allowed)
}

// kill returns once the process is gone. There may be none.
func (p *process) kill() {
	if p != nil {
		p.stop()
		<-p.reaped
	}
}

func (p *process) lastWords() string {
	p.kill()
	return strings.TrimSuffix(fmt.Sprintf("%v: %s", p.exit, clip.Line(string(p.stderr), 300)), ": ")
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	const kept = 1 << 10
	*h = append(*h, data[:min(len(data), kept-len(*h))]...)
	return len(data), nil
}
