package steps

import (
	"encoding/json"
	"strings"

	"github.com/troupe/troupe/internal/text/plainjson"
)

// task is what the team was asked.
type task struct {
	text       string
	lastAnswer string // the team's, earlier in the thread
}

// work is what a member answered.
type work struct{ by, text string }

// handover is what a step is given.
type handover struct {
	task         task
	done, latest []work // of all the steps so far, and of the one just before
}

func (h handover) to(m Member) string {
	switch {
	case len(h.done) == 0 && (m.TakesJSON || h.task.lastAnswer == ""):
		return h.task.text
	case m.TakesJSON:
		return asJSON(h.latest)
	}
	return h.with()
}

func (h handover) toReview(reviewer Member, draft work) string {
	if reviewer.TakesJSON {
		return draft.text
	}
	return h.with(section("The work to review, from "+draft.by, draft.text))
}

func (h handover) toRevise(draft, review work) string {
	return h.with(
		section("Your last version", draft.text),
		section("The review, from "+review.by, review.text),
		"Answer with the whole of a new version that meets the review.",
	)
}

// with returns the task, what came before, and more.
func (h handover) with(more ...string) string {
	var parts []string
	if h.task.lastAnswer != "" {
		parts = append(parts, section("The team's answer to the task before this", h.task.lastAnswer))
	}
	parts = append(parts, section("The task", h.task.text))
	if len(h.done) > 0 {
		parts = append(parts, sections(h.done))
	}
	return strings.Join(append(parts, more...), "\n\n")
}

func section(title, text string) string { return "# " + title + "\n\n" + text }

func sections(all []work) string {
	parts := make([]string, len(all))
	for i, w := range all {
		parts[i] = section("From "+w.by, w.text)
	}
	return strings.Join(parts, "\n\n")
}

// asJSON returns one result as it is, and several as an array.
func asJSON(all []work) string {
	if len(all) == 1 {
		return all[0].text
	}
	values := make([]json.RawMessage, len(all))
	for i, w := range all {
		values[i] = json.RawMessage(w.text)
		if !json.Valid(values[i]) {
			values[i] = plainjson.Of(w.text)
		}
	}
	return string(plainjson.Of(values))
}
