package loop

import (
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
)

// The life of a last turn:
//
//  1. Its request ends with a notice (window/notice.go), which follows from the turns used and the limit.
//  2. An answer completes the run and calls are made, as at any turn, so no wording has a say in the status.
//     What the model says beside its calls is its account.
//  3. A run that is out of turns and has no account asks for one, as it does for a summary.

// account is the latest attempt to say where a run stands.
type account struct {
	after       int    // how many turns
	text        string // empty if it failed
	beforeCalls bool   // it was written beside calls, and knows nothing of their results
}

// owesNotice reports whether the next turn is the last, for a model that can make use of knowing it.
// Without tools any reply is an answer, and an aside's turns are not the task's.
func (s *State) owesNotice(w *World, f window.Frame) bool {
	if w.Agent.Program || f.Model.Scripted || s.steering.held != nil {
		return false
	}
	return s.Turns+1 == s.Limits(w.Agent).Turns && len(s.shownTools(f)) > 0
}

// keepAccount takes the account that a reply gives beside its calls, if it gives one.
func (s *State) keepAccount(b *journal.ModelReplied) {
	if b.Program || s.steering.held != nil {
		return
	}
	if text := window.AccountIn(b.Parts); text != "" {
		s.account = account{after: s.Turns, text: text, beforeCalls: true}
	}
}

// askForAccount returns the call for the account that is to come before an end, if one is.
func (s *State) askForAccount(w *World, end *journal.RunEnded) (AskModel, bool) {
	due := end.Limit == "turns" && s.ToolCalls > 0 && s.account.after != s.Turns
	if !due || w.Agent.Program || s.steering.held != nil {
		return AskModel{}, false
	}
	return s.askWriter(w, func(writer model.Info) *model.Request {
		return s.window.AccountRequest(s.frame(w), writer)
	})
}

func (s *State) outOfTurns() *journal.RunEnded {
	end := limitReached("turns")
	if s.account.after != s.Turns {
		return end
	}
	end.RawOutput = s.account.text
	if s.account.beforeCalls {
		end.RawOutput += "\n\nAfter writing this, it called: " + s.window.LastCalls() + "."
	}
	return end
}
