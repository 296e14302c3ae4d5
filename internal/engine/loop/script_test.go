package loop

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the scripts in testdata with what the loop does now")

// TestLoopFollowsItsScripts plays testdata/*.txt. A line at the margin is something that
// happens, and the indented lines under it are what the loop does about it.
func TestLoopFollowsItsScripts(t *testing.T) {
	paths := must(filepath.Glob("testdata/*.txt"))
	if len(paths) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := strings.ReplaceAll(string(must(os.ReadFile(path))), "\r\n", "\n")
			switch got := play(want); {
			case *rewrite:
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			case got != want:
				t.Errorf("the loop now does this (-rewrite accepts it):\n%s", got)
			}
		})
	}
}

type script struct {
	*driver
	out   strings.Builder
	asked AskModel
	waits []*journal.WaitOpened // all that were ever opened
}

func play(text string) string {
	agent := Agent{Approve: []policy.Rule{{Tool: "refund", By: "manager", Timeout: time.Hour}}}
	s := &script{driver: newDriver(agent, task, readTool, tool.Spec{Name: "write"}, tool.Spec{Name: "refund"})}
	s.asked = s.ask()
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.out.WriteString(line)
		if verb, rest, _ := strings.Cut(strings.TrimSpace(line), " "); verb != "" && verb != "#" {
			s.happen(verb, rest)
			s.react()
		}
	}
	return s.out.String()
}

func (s *script) happen(verb, rest string) {
	switch verb {
	case "model-calls":
		s.record(s.ModelReturned(&s.world, s.asked, calls(strings.Split(rest, ",")...), nil, 0)...)
	case "model-says":
		s.record(s.ModelReturned(&s.world, s.asked, says(rest), nil, 0)...)
	case "returns":
		s.show(s.ToolReturned(&s.world, rest, tool.Text("ok"), nil, 0)...)
	case "becomes-a-task":
		s.show(s.ToolReturned(&s.world, rest, &tool.Result{Pending: &tool.Pending{After: time.Second, Repeatable: true}}, nil, 0)...)
	case "breaks":
		s.show(s.ToolReturned(&s.world, rest, nil, errors.New("the connection closed"), 0)...)
	case "approve", "deny", "timeout":
		s.decide(rest, journal.Decision(verb))
	case "crash":
		s.State = *s.fold()
		s.show(&journal.RunResumed{})
	case "cancel":
		s.world.Cancel = true
	default:
		panic("no such command: " + verb)
	}
}

// decide answers the latest wait of a call, whether or not it is still open.
func (s *script) decide(call string, decision journal.Decision) {
	for _, w := range slices.Backward(s.waits) {
		if w.Call == call {
			s.show(s.Answered(&s.world, &journal.WaitClosed{ID: w.ID, Decision: decision})...)
			return
		}
	}
	panic("call " + call + " never waited")
}

func (s *script) react() {
	for {
		switch action := s.Next(&s.world).(type) {
		case Record:
			s.show(action.Body)
		case CallTool:
			s.show(action.Started)
		case AskModel:
			s.asked = action
			s.say("ask the model")
			return
		case Idle:
			s.say("idle")
			return
		case Done:
			s.say("done")
			return
		}
	}
}

func (s *script) show(bodies ...journal.Body) {
	for _, body := range bodies {
		switch b := body.(type) {
		case *journal.ToolStarted:
			s.say(b.Type(), b.Call, b.Tool)
		case *journal.ToolInterrupted:
			s.say(b.Type(), b.Call)
		case *journal.ToolFinished:
			firstSentence, _, _ := strings.Cut(model.TextOf(b.Content), ".")
			s.say(b.Type(), b.Call, b.Outcome, "("+firstSentence+")")
		case *journal.WaitOpened:
			s.waits = append(s.waits, b)
			s.say(b.Type(), b.Call, strings.TrimSuffix(string(b.Kind)+" ("+b.Reason+")", " ()"))
		case *journal.WaitClosed:
			s.say(b.Type(), s.Wait(b.ID).Call, b.Decision)
		case *journal.RunEnded:
			s.say(b.Type(), b.Status)
		default:
			s.say(b.Type())
		}
		s.record(body)
	}
}

func (s *script) say(words ...any) { s.out.WriteString("    " + fmt.Sprintln(words...)) }
