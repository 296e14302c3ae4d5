// Package trace shows a tree of runs as text: live on a terminal, and plain in a pipe.
package trace

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/model"
)

const (
	pipeWidth   = 400
	redrawEvery = 100 * time.Millisecond
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Trace prints a line for each event that matters to a person. Its methods may be called concurrently.
type Trace struct {
	// HideText leaves out what the model says, for a front end that shows that itself.
	HideText bool

	mu     sync.Mutex
	screen *terminal.Screen
	runs   map[string]place
	waits  map[string]*journal.WaitOpened
	// failed holds each run's failed attempt until its next event, which may say the same.
	failed map[string]*journal.ModelFailed
	// conceded holds what each run's next attempt goes without, until a reply shows that it was needed.
	conceded map[string][]model.Concession
	marks    map[string][]journal.MarkKind // that have been shown, by run
	meter    Meter
	warned   []string // the latest messages of Warn

	// The status line, while there is one.
	stop     chan struct{}
	frame    int
	activity string
}

// place is where a run stands in its tree.
type place struct {
	agent string
	depth int
}

// New returns a Trace that prints to screen.
func New(screen *terminal.Screen) *Trace {
	return &Trace{
		screen: screen, runs: map[string]place{}, waits: map[string]*journal.WaitOpened{},
		failed: map[string]*journal.ModelFailed{}, conceded: map[string][]model.Concession{},
		marks: map[string][]journal.MarkKind{},
	}
}

// Observer returns the Trace as a runner takes it.
func (t *Trace) Observer() runner.Observer { return runner.Observer{Event: t.Event, Delta: t.delta} }

// Continue takes up a run whose earlier events are not shown. Parents come before children.
func (t *Trace) Continue(r *runner.Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.Parent == "" {
		t.runs[r.ID], t.meter = place{agent: r.Agent}, meterOf(r)
	} else {
		t.runs[r.ID] = place{r.Agent, t.runs[r.Parent].depth + 1}
	}
	for _, m := range r.Marks {
		t.marks[r.ID] = append(t.marks[r.ID], m.Kind)
	}
}

// Event shows one event.
func (t *Trace) Event(e journal.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b, ok := e.Body.(*journal.RunStarted); ok {
		t.runs[e.Run] = place{b.Agent, len(b.Ancestry.Runs)}
		if len(b.Ancestry.Runs) == 0 {
			t.meter = Meter{}
		}
	}
	t.count(e)
	t.activity = ""
	at := t.runs[e.Run]
	for _, l := range append(t.describeFailure(e), t.describe(e, at)...) {
		t.print(at, l)
	}
}

func (t *Trace) count(e journal.Event) {
	own := 0
	if t.runs[e.Run].depth == 0 {
		own = 1
	}
	var used model.Usage
	switch b := e.Body.(type) {
	case *journal.ModelReplied:
		used, t.meter.Turns = b.Usage, t.meter.Turns+own
	case *journal.ModelLent:
		used, t.meter.Turns = b.Usage, t.meter.Turns+own
	case *journal.ModelFailed:
		used = b.Usage
	case *journal.ModelSummarised:
		used = b.Usage
	case *journal.ModelInterrupted:
		used = b.Usage
	}
	t.meter.Usage = t.meter.Usage.Add(used)
}

func (t *Trace) delta(d runner.Delta) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d.Call != "" {
		t.activity = ""
	}
	const tail = 400
	t.activity += d.Text
	t.activity = t.activity[max(0, len(t.activity)-tail):]
}

// Warn prints a warning, around the status line.
func (t *Trace) Warn(message string) {
	const kept = 32
	t.Interject(func() {
		t.warned = append(t.warned[max(0, len(t.warned)-kept):], message)
		fmt.Fprintln(t.screen, t.screen.Paint(terminal.Yellow, "warning:"), terminal.Safe(message))
	})
}

// Interject takes the status line away while write prints whole lines.
func (t *Trace) Interject(write func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.erase()
	t.activity = ""
	write()
}

// line is one row of the trace. Only its detail is cut to fit.
type line struct {
	style        terminal.Style
	mark, title  string
	detail, note string
}

func (t *Trace) print(at place, l line) {
	var indent string
	if at.depth > 0 {
		indent = strings.Repeat("│ ", at.depth) + terminal.Line(at.agent, 40) + " "
	}
	title, width := terminal.Line(l.title, 200), pipeWidth
	if t.screen.Live {
		const leastDetail = 20
		room := t.screen.Width() - terminal.Columns(indent+l.mark+title) - 4
		width = max(room-terminal.Columns(l.note), leastDetail)
	}
	detail := terminal.Line(l.detail, width)
	if l.style != terminal.Red && l.style != terminal.Yellow {
		detail = t.screen.Paint(terminal.Dim, detail)
	}
	text := t.screen.Paint(terminal.Dim, indent) + t.screen.Paint(l.style, l.mark)
	for _, piece := range []string{t.screen.Paint(terminal.Bold, title), detail, t.screen.Paint(terminal.Dim, l.note)} {
		if piece != "" {
			text += " " + piece
		}
	}
	t.erase()
	fmt.Fprintln(t.screen, text)
}

// Start shows the status line on a terminal: a meter, and the text as it streams.
func (t *Trace) Start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.screen.Live || t.stop != nil {
		return
	}
	stop := make(chan struct{})
	t.stop = stop
	go func() {
		ticker := time.NewTicker(redrawEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				t.redraw()
			case <-stop:
				return
			}
		}
	}()
}

// Stop removes the status line, so that something else can print.
func (t *Trace) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stop != nil {
		t.erase()
		close(t.stop)
		t.stop = nil
	}
}

func (t *Trace) redraw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stop == nil {
		return
	}
	t.frame++
	room := max(t.screen.Width()-3, 10)
	status := t.meter.String()
	if spare := room - terminal.Columns(status) - 2; spare > 10 {
		latest := []rune(t.activity)
		status += "  " + string(latest[max(0, len(latest)-spare):])
	}
	t.erase()
	frame := t.screen.Paint(terminal.Cyan, string(spinner[t.frame%len(spinner)]))
	fmt.Fprint(t.screen, frame, " ", t.screen.Paint(terminal.Dim, terminal.Line(status, room)))
}

func (t *Trace) erase() {
	if t.stop != nil {
		t.screen.ClearLine()
	}
}

// Close prints where the run stands, and what it used.
func (t *Trace) Close(r *runner.Result) {
	t.Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	l := outcome(r.Status, r.Limit)
	fmt.Fprintln(t.screen, t.screen.Paint(l.style, l.mark+" "+l.title), t.screen.Paint(terminal.Dim, "· "+meterOf(r).String()))
}
