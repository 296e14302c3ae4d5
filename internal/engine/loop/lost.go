package loop

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

const (
	// silenceTokens is more than a model spends on saying nothing, and less than any call takes.
	silenceTokens  = 8
	maxLostReplies = 3 // in a row
	maxNamedTools  = 20
)

// lost reports whether the model wrote a reply of which nothing arrived. Ollama drops a call of a tool
// that it was not told of, and a model that thinks may leave its call among its thoughts.
func lost(reply model.Reply) bool {
	return reply.Usage.OutputTokens > silenceTokens && !slices.ContainsFunc(reply.Parts, func(p model.Part) bool {
		return p.Type == model.MediaPart || p.Type == model.TextPart && strings.TrimSpace(p.Text) != ""
	})
}

// askAgain follows a lost reply. Taking it for an answer would report work as done that never began.
func (s *State) askAgain(tools []model.Tool) journal.Body {
	if s.lostReplies+1 >= maxLostReplies {
		return failure("empty_reply", fmt.Sprintf("%d replies in a row arrived empty: "+
			"the model's server may be dropping calls that it cannot read, so try another model", maxLostReplies))
	}
	note := "Your reply arrived empty. If you have finished, give your answer. If it was a call, make it again with a tool's exact name"
	if len(tools) <= maxNamedTools {
		names := make([]string, len(tools))
		for i, t := range tools {
			names[i] = t.Name
		}
		note += ": " + strings.Join(names, ", ")
	}
	return &journal.AnswerRejected{Problem: note + ".", Empty: true}
}
