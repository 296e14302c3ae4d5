package loop

import (
	"fmt"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
)

// frame tells the window what shares the next request with the conversation.
func (s *State) frame(w *World) window.Frame {
	f := window.Frame{
		Model:       w.Agent.Models[s.CurrentModel(w.Agent)],
		FixedBytes:  len(s.instructions) + len(s.servers.notes),
		ReplyTokens: s.Limits(w.Agent).OutputTokens,
		ResultBytes: w.Agent.ResultBytes,
	}
	if w.Agent.Output != nil {
		f.FixedBytes += len(w.Agent.Output.Schema())
	}
	if w.Tools != nil { // a result can arrive before the tools are listed
		f.Tools = w.Tools.shown
	}
	return f
}

// compactAhead returns the compaction that the next request needs, or nil.
func (s *State) compactAhead(w *World) *journal.ContextCompacted {
	if w.Agent.NoCompaction {
		return nil
	}
	return s.window.Plan(s.frame(w))
}

// compactAfterOverflow returns a compaction that shortens the request, or nil if there is none.
func (s *State) compactAfterOverflow(w *World) *journal.ContextCompacted {
	if w.Agent.NoCompaction {
		return nil
	}
	return s.window.PlanAfterOverflow(s.frame(w))
}

// promptCut returns the overflow that a reply amounts to if its server cut the request, and otherwise nil.
// Such a reply answers a question that nobody asked, so none of it is used.
func (s *State) promptCut(w *World, ask AskModel, usage model.Usage) *journal.ModelFailed {
	f := s.frame(w)
	if !s.window.WasCut(f, usage) {
		return nil
	}
	return &journal.ModelFailed{
		Fault: model.Overflow, CutTo: usage.InputTokens, Usage: usage,
		Message: fmt.Sprintf("its server cut the prompt: it counted %d tokens for %d bytes, so raise the server's context length",
			usage.InputTokens, ask.bytes),
	}
}

// inputOverflowed reports whether the model has not taken the run's input, whatever was compacted for it.
func (s *State) inputOverflowed() bool {
	return s.Turns == 0 && s.attempts.last != nil && s.attempts.last.Fault == model.Overflow && !s.Started.Continues
}

// undoRun keeps one input that is too large from costing a thread its history.
func (s *State) undoRun() { s.window.Rewind(s.inherited) }
