package window

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/model"
)

// lastTurnNotice must not ask a model to wrap up, since any reply without a call is taken for the answer.
// Nor may it ask for a word that means unfinished, which a weak model copies even when it has finished.
var lastTurnNotice = note("[This is your last turn. With any call, say what is done and what remains.]\n" +
	"If the results complete my request, answer me. If not, take the next step.")

// AccountIn returns the text of a reply if that speaks of what remains, as the notice asks.
// A remark such as "Let me look" is no account.
func AccountIn(reply []model.Part) string {
	text := strings.TrimSpace(model.TextOf(reply))
	if !strings.Contains(strings.ToLower(text), "remain") {
		return ""
	}
	return text
}

// hasNotice reports whether the next request ends with the notice. That never joins the history, so it
// is gone once it is no longer true. A paused reply goes back with nothing after it.
func (w *Window) hasNotice(f Frame) bool {
	return f.LastTurn && w.messages[len(w.messages)-1].Role != model.Assistant
}

// withNotice returns messages, followed by the notice if that is due.
func (w *Window) withNotice(f Frame, messages []*model.Message) []*model.Message {
	if !w.hasNotice(f) {
		return messages
	}
	return append(slices.Clip(messages), lastTurnNotice)
}

// Conversation returns the messages of the next request.
func (w *Window) Conversation(f Frame) []*model.Message { return w.withNotice(f, w.Messages(f.Model)) }
