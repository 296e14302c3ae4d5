package window

import (
	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/model"
)

// Tokens estimates the input tokens of the next request, and errs high. What the provider has
// already counted is taken at its word, so a long conversation is not guessed at afresh.
func (w *Window) Tokens(f Frame, req *model.Request) int {
	g := w.gauge
	if g.LastTokens*maxBytesPerToken < g.LastBytes || g.LastTokens == 0 || g.LastMessages > len(w.messages) {
		return budget.RequestTokens(req)
	}
	added, bytes := w.withNotice(f, w.messages[g.LastMessages:]), g.LastBytes
	for _, m := range added {
		bytes += sizeOf(m)
	}
	if bytes != w.Bytes(f) { // the tools, the instructions or the history have changed since
		return budget.RequestTokens(req)
	}
	tokens := g.LastTokens + budget.MessageTokens(added)
	if len(added) > 0 && added[0].Role == model.Assistant {
		// The reply may come back with reasoning that its text does not show.
		tokens += max(0, g.LastOutput-budget.PartTokens(added[0].Parts))
	}
	return tokens
}
