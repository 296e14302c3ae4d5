package anthropic

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/models/provider/wire"
)

const leastBudget = 1024

// Each generation of models takes other values of the field "thinking". The name gives a first guess,
// and these concessions correct it.
const (
	adaptiveThinking = "adaptive_thinking"
	thinkingBudget   = "thinking_budget"
	thinkingDisplay  = "thinking_display"
	thinkingOff      = "thinking_off" // the Item is the value of "type" that was refused
)

func thinkingRemedies() []wire.Remedy {
	off := []string{"thinking.type", "between_tools", "disabled"}
	return []wire.Remedy{
		{
			What: thinkingOff, Item: "disabled", Change: "with another way to turn thinking off",
			Signs: off,
		},
		{
			What: thinkingOff, Item: "between_tools", Change: "with thinking on",
			Signs: off,
			Loss:  "the model cannot stop thinking, so it is asked for little",
		},
		{
			What: thinkingDisplay, Change: "without asking to see its thinking",
			Signs: []string{"display"},
		},
		{
			What: thinkingBudget, Change: "with adaptive thinking in place of a budget",
			Signs: []string{"thinking.type.enabled"},
		},
		{
			What: adaptiveThinking, Change: "with a budget for thinking in place of adaptive thinking",
			Signs: []string{"adaptive", "effort parameter"},
		},
	}
}

// thinking returns the request's field of that name, which may be nil, and the effort that goes with it.
func (f Format) thinking(t wire.Turn) (thinking wire.Object, effort string) {
	effort = t.Effort(f.ReasoningEffort)
	switch {
	case effort == "none":
		return f.noThinking()
	case t.Controls != nil && t.Controls.MustCall: // refused beside thinking that was asked for
		return nil, ""
	case effort == "" && t.Temperature == nil && f.thinksUnasked() && !f.thinksOnBudget():
		return f.adaptive(), "" // as it would anyway, but with text
	case effort == "":
		return nil, ""
	case !f.thinksOnBudget() && effort == "minimal": // other providers' lowest level
		return f.adaptive(), "low"
	case !f.thinksOnBudget():
		return f.adaptive(), effort
	case t.MaxTokens > leastBudget:
		return wire.Object{"type": "enabled", "budget_tokens": budget(effort, t.MaxTokens)}, ""
	}
	return nil, ""
}

// adaptive asks for a summary, without which recent models send thinking that has no text.
func (f Format) adaptive() wire.Object {
	if f.conceded.Has(thinkingDisplay) {
		return wire.Object{"type": "adaptive"}
	}
	return wire.Object{"type": "adaptive", "display": "summarized"}
}

// noThinking returns the least thinking that the model has not refused.
func (f Format) noThinking() (thinking wire.Object, effort string) {
	if f.thinksOnBudget() {
		return nil, ""
	}
	for _, off := range []string{"disabled", "between_tools"} {
		if !f.conceded.HasItem(thinkingOff, off) {
			return wire.Object{"type": off}, ""
		}
	}
	return f.adaptive(), "low"
}

// thinksOnBudget reports whether the model is from before adaptive thinking.
func (f Format) thinksOnBudget() bool {
	if f.conceded.Has(adaptiveThinking) || f.conceded.Has(thinkingBudget) {
		return f.conceded.Has(adaptiveThinking)
	}
	versions := []string{"claude-3-", "claude-4-", "-4-0", "-4-1", "-4-2025", "-4@2025", "-4-5"}
	return slices.ContainsFunc(versions, func(version string) bool { return strings.Contains(f.Model, version) })
}

var fifthOrLater = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`claude-[a-z]+-[5-9]\b`) })

// thinksUnasked reports whether the model thinks when the request does not say.
func (f Format) thinksUnasked() bool { return fifthOrLater().MatchString(f.Model) }

// budget gives thinking a share of the output cap.
func budget(effort string, maxTokens int) int {
	quarters := cmp.Or(map[string]int{"minimal": 1, "low": 1, "medium": 2}[effort], 3)
	return max(maxTokens/4*quarters, leastBudget)
}
