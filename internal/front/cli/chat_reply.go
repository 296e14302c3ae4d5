package cli

import (
	"fmt"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/markdown"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/model"
)

// replyView shows what one run's model says, as it says it.
type replyView struct {
	*printer
	run string

	mu      sync.Mutex
	stream  *markdown.Stream // while a reply is arriving
	printed bool             // part of that reply is on the screen
	said    string           // the whole replies shown since the last call of a tool
}

func (v *replyView) observer() service.Observer {
	return service.Observer{Event: v.event, Delta: v.delta}
}

func (v *replyView) delta(d service.Delta) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if d.Run == v.run && d.Call == "" && !d.Thinking {
		v.write(d.Text)
	}
}

func (v *replyView) event(e journal.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if e.Run != v.run {
		return
	}
	switch b := e.Body.(type) {
	case *journal.ModelReplied:
		text := model.TextOf(b.Parts)
		if v.stream == nil { // not every model streams
			v.write(text)
		}
		v.end()
		v.said += text
	case *journal.ModelFailed:
		if v.printed {
			v.show(v.stdout.Paint(terminal.Dim, "[this reply broke off, and does not count]") + "\n")
		}
		v.stream, v.printed = nil, false
	case *journal.ToolStarted:
		v.said = ""
	}
}

func (v *replyView) write(text string) {
	if v.stream == nil {
		v.stream = markdown.NewStream(v.stdout)
	}
	v.show(v.stream.Write(text))
}

func (v *replyView) end() {
	if v.stream != nil {
		v.show(v.stream.Close())
	}
	v.stream, v.printed = nil, false
}

func (v *replyView) show(rendered string) {
	if rendered != "" {
		v.printed = true
		v.trace.Interject(func() { fmt.Fprint(v.stdout, rendered) })
	}
}

// finish shows whatever of the run's answer has not been shown.
func (v *replyView) finish(r *service.Result) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.end() // what a stopped reply had got to
	switch answer := r.Text(); {
	case v.json:
		return v.printLine(r)
	case r.Reply != "" && !strings.Contains(v.said, r.Reply):
		return v.print(r.Reply)
	case r.Status != journal.Completed || strings.Contains(v.said, strings.TrimSpace(answer)):
	case v.stdout.Live && r.Output[0] == '"':
		v.write(answer)
		v.end()
	default:
		return v.print(answer)
	}
	return nil
}
