package loop

import (
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// A run that has used up its turns ends with an account of where it stands. That is a summary, asked for
// after the last turn. Were the model warned before that turn, only its wording would tell an account from
// an answer, and a weak model or an output contract would have unfinished work pass for done.

// account is the latest attempt at one.
type account struct {
	after int    // how many turns
	text  string // empty if it failed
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
	if s.account.after == s.Turns {
		end.RawOutput = s.account.text
	}
	return end
}
