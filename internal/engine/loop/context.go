package loop

import (
	"fmt"
	"slices"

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
		f.NoArchive = s.cannotSearch(w, f.Model)
		f.LastTurn = s.owesNotice(w, f)
	}
	return f
}

// compaction returns the plan that the next request needs, or that shortens one which has overflowed.
// It returns nil if there is none.
func (s *State) compaction(w *World) *window.Plan {
	switch last := s.attempts.last; {
	case w.Agent.NoCompaction:
	case last == nil:
		return s.window.Plan(s.frame(w))
	case last.Fault == model.Overflow && !s.attempts.negotiable:
		return s.window.PlanAfterOverflow(s.frame(w))
	}
	return nil
}

// withoutArchive is the concession of a model that takes no tools, in an agent that has none of its own.
var withoutArchive = model.Concession{
	What: "archive_search", Change: "without the tool " + window.ReadResultTool,
	Loss: "it cannot search what compaction has removed, since it takes no tools",
}

// onlyReadsArchive reports whether tools are those of an agent that has none, once there is an archive.
func onlyReadsArchive(tools []model.Tool) bool {
	return len(tools) == 1 && tools[0].Name == window.ReadResultTool
}

// shownTools returns the tools of the next request.
func (s *State) shownTools(f window.Frame) []model.Tool {
	tools := s.window.Tools(f.Tools)
	if onlyReadsArchive(tools) && f.NoArchive {
		return nil
	}
	return tools
}

// cannotSearch reports whether an agent without tools is better off without the one for the archive too:
// its model refuses it, or would have no turn left to answer in.
func (s *State) cannotSearch(w *World, info model.Info) bool {
	if len(w.Tools.Specs) > 0 {
		return false
	}
	conceded := slices.Concat(s.conceded(info), s.attempts.conceded)
	return slices.Contains(conceded, withoutArchive) || s.Limits(w.Agent).Turns == 1
}

// promptCut returns the overflow that a reply amounts to if its server cut the request, and otherwise nil.
// Such a reply answers a question that nobody asked, so none of it is used.
func (s *State) promptCut(w *World, ask AskModel, usage model.Usage) *journal.ModelFailed {
	cut := s.window.CutOf(s.frame(w), usage)
	if cut == window.Whole {
		return nil
	}
	failed := &journal.ModelFailed{
		Fault: model.Overflow, Usage: usage,
		Message: fmt.Sprintf("its server cut the prompt: it counted %d tokens for %d bytes, so raise the server's context length",
			usage.InputTokens, ask.bytes),
	}
	if cut == window.CutToWindow {
		failed.CutTo = usage.InputTokens
	} else {
		failed.Code = window.DroppedCode
	}
	return failed
}

// inputOverflowed reports whether the model has not taken the run's input, whatever was compacted for it.
func (s *State) inputOverflowed() bool {
	return s.Turns == 0 && s.attempts.last != nil && s.attempts.last.Fault == model.Overflow && !s.Started.Continues
}

// undoRun keeps one input that is too large from costing a thread its history.
func (s *State) undoRun() { s.window.Rewind(s.inherited) }
