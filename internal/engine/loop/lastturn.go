package loop

import (
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// A model is told when its next turn is its last, so that it can say where the work stands. Such an
// account is no answer: the run still ends at its limit, and can be resumed. The model tells the two
// apart by a word at the start of its reply.

const (
	unfinishedWord = "UNFINISHED"
	lastTurnNotice = "[This is your last turn, so call no more tools. If any of the work is left to do, begin " +
		"your reply with \"" + unfinishedWord + ":\", and say what is done and what remains. " +
		"Otherwise give your answer as usual.]"
	moreTurnsNotice = "[You have been given more turns. Go on with the work.]"
)

// lastTurn is what a run knows of its last allowed turn.
type lastTurn struct {
	number  int    // zero until the model has been told
	account string // the text of its reply
}

// turnsNotice returns what the model must be told before its next turn, or nil.
// Without tools any reply is an answer, and a script cannot act on a notice.
func (s *State) turnsNotice(w *World) *journal.ModelTold {
	next, limit := s.Turns+1, s.Limits(w.Agent).Turns
	switch {
	case s.lastTurn.number == limit:
	case next == limit && !s.frame(w).Model.Scripted && len(s.shownTools(w)) > 0:
		return &journal.ModelTold{Text: lastTurnNotice, LastTurn: true}
	case s.lastTurn.number > 0:
		return &journal.ModelTold{Text: moreTurnsNotice}
	}
	return nil
}

func (s *State) told(b *journal.ModelTold) {
	s.lastTurn = lastTurn{}
	if b.LastTurn {
		s.lastTurn.number = s.Turns + 1
	}
	s.window.AddNote(b.Text)
}

// takeAccount keeps the text of a reply to the notice, and reports whether it says that work is left.
func (s *State) takeAccount(b *journal.ModelReplied) (unfinished bool) {
	if s.Turns != s.lastTurn.number {
		return false
	}
	s.lastTurn.account = strings.TrimSpace(model.TextOf(b.Parts))
	start := strings.TrimLeft(s.lastTurn.account, "*_#>[\"` ")
	unfinished = len(start) >= len(unfinishedWord) && strings.EqualFold(start[:len(unfinishedWord)], unfinishedWord)
	if !unfinished && b.Stop == model.StopEnd && !hasPart(b, model.CallPart) {
		s.warn(b.Model, "it answered after it was told that this was its last turn")
	}
	return unfinished
}

func (s *State) outOfTurns() *journal.RunEnded {
	end := limitReached("turns")
	end.RawOutput = s.lastTurn.account
	return end
}
