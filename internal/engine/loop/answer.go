package loop

import (
	"fmt"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

const (
	maxRepairs          = 2
	contractInstruction = "Your final answer must be one JSON value that meets this JSON Schema, with no other text:\n"
)

// judge decides what a reply without calls amounts to.
func (s *State) judge(w *World) journal.Body {
	text := model.TextOf(s.answer.Parts)
	var end *journal.RunEnded
	switch stop := s.answer.Stop; stop {
	case model.StopEnd:
		if tools := s.shownTools(s.frame(w)); len(tools) > 0 && lost(s.answer.Reply) {
			return s.askAgain(tools)
		}
		output, err := w.Agent.Output.Conform(text)
		switch {
		case err == nil:
			return &journal.RunEnded{Status: journal.Completed, Output: output}
		case s.repairs < maxRepairs:
			return &journal.AnswerRejected{Problem: err.Error()}
		}
		end = failure("contract", fmt.Sprintf("the answer missed its contract %d times: %v", maxRepairs+1, err))
	case model.StopLength:
		end = limitReached("output_tokens")
	case model.StopRefusal:
		if fallbacks := s.fallbacks(w.Agent); len(fallbacks) > 0 {
			return &journal.ModelSwitched{From: s.answer.Model, To: fallbacks[0].Name}
		}
		end = failure("refusal", "the model refused to answer")
	case model.StopFiltered:
		end = failure("content_filter", "the provider's content filter stopped the reply")
	default:
		end = failure("unknown_stop", fmt.Sprintf("the reply ended for a reason that troupe does not know: %q", stop))
	}
	if end.Error != nil && s.answer.StopDetail != "" {
		end.Error.Message += ": " + s.answer.StopDetail
	}
	end.RawOutput = text
	return end
}

func (s *State) rejected(b *journal.AnswerRejected) {
	s.answer = nil
	if b.Empty {
		s.lostReplies++
		s.window.AddNote(b.Problem)
		return
	}
	s.repairs++
	s.window.AddNote("That answer was not accepted: " + b.Problem + "\nAnswer again, with only the corrected JSON.")
}
