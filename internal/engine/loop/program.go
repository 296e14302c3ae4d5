package loop

import (
	"math"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
)

// A program may take the model's seat: a team's steps do, and so does a script. It is asked for each
// reply as a model is, and derives it from the conversation alone, so any process can go on with the run.
// Its calls are like any others. It differs from a model only in what this file says.

// AsProgram returns the agent for a program in the model's seat. That goes without truncation,
// tool search, compaction and the limit on repeats, which are there for models. Nor does it take messages.
func (a Agent) AsProgram() Agent {
	a.Program = true
	a.ResultBytes, a.SearchToolsOver, a.NoCompaction = math.MaxInt, math.MaxInt, true
	a.Limits.Repeats = math.MaxInt32
	return a
}

// contentOf returns a result as whoever asked for it gets it. A program gets data: the structured
// content if there is any, no media, and no words in place of an empty text.
func (r *round) contentOf(b *journal.ToolFinished) (text string, media []model.Part) {
	switch {
	case !r.ofProgram:
		return window.ContentOf(&b.Result)
	case b.Structured != nil && (!b.IsError || len(b.Content) == 0):
		return string(b.Structured), nil
	}
	return model.TextOf(b.Content), nil
}
