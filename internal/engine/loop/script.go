package loop

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/internal/text/tally"
	"github.com/troupe/troupe/model"
)

// The life of a script:
//
//  1. The model calls troupe__run_code. That call is delegated as a member's is, but runs alone,
//     since the script may write.
//  2. Its child run has the same agent, owner, depth and marks, with the script in the model's seat (program.go).
//  3. Each reply there is the calls that the script waits for. They are admitted and made as any call is.
//  4. Whoever takes the run after a wait or a crash runs the script from the top, with the clock and seed
//     of its first event, and gives it the results that the journal has.
//  5. Its output, or why it failed, is the result of the call. Its marks come back with that.

// scriptRunner stands among an agent's members for its scripts. Its tool is read-only, so that a rule
// for writes judges the calls inside a script, and not the script as well.
var scriptRunner = &Member{Tool: window.RunCodeSpec()}

// ForScripts returns the agent as its scripts run under it. Their limits are those of the run above.
func (a Agent) ForScripts() Agent {
	a.Instructions, a.Output, a.Limits = "", nil, journal.Limits{}
	return a.AsProgram()
}

func (t *toolEntry) runsScript() bool { return t.member == scriptRunner }

func codeOf(arguments json.RawMessage) string {
	var args struct{ Code string }
	if json.Unmarshal(arguments, &args) != nil {
		return ""
	}
	return args.Code
}

func checkCode(arguments json.RawMessage) error {
	if strings.TrimSpace(codeOf(arguments)) == "" {
		return errors.New(`give the body of an async JavaScript function, as {"code": "..."}`)
	}
	return nil
}

// startScript turns the first event of a member's run into that of a script's.
func (s *State) startScript(a *Agent, c *call, child string, started *journal.RunStarted) {
	code := model.Text(codeOf(c.arguments))
	code.Opaque, _ = journal.Marshal(journal.Pinned{Time: c.delegated, Seed: child}) // these always encode
	started.Input = []model.Part{code}
	started.Script = &journal.Script{Input: s.inputText()}
	started.Limits.Turns = s.Limits(a).Turns // for what its servers sample

	// No work has been handed to another agent.
	own := s.Started.Ancestry
	started.Ancestry.Members = slices.Clone(own.Members)
	started.Ancestry.Depth, started.Ancestry.Abreast = own.Depth, own.Abreast
}

// scriptProgress ends a sentence on why a script was stopped, and says how far it had come.
func (s *State) scriptProgress() string {
	text := fmt.Sprintf(" after starting %d of its calls.\n", s.ToolCalls)
	return strings.TrimRight(text+tally.Succeeded(s.window.Messages(model.Info{})), "\n")
}

// inputText returns the input that rules and pins read.
func (s *State) inputText() string {
	if s.Started.Script != nil {
		return s.Started.Script.Input
	}
	return model.TextOf(s.Started.Input)
}
