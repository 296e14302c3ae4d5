package steps

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
)

// errDue stops a walk at a dispatch that has no result yet.
var errDue = errors.New("a dispatch is due")

// The codes of the errors that end a run.
const (
	stepFailed  = "step_failed"
	notAccepted = "not_accepted"
)

func failure(code, format string, args ...any) error {
	return &model.Error{Fault: model.Permanent, Code: code, Message: fmt.Sprintf(format, args...)}
}

// walk is one pass over the steps.
type walk struct {
	task    task
	results map[string]*model.Message // by place, until the walk has taken them
	due     []model.Part
}

// recall reads the current task and its results. Each call carries its place in the steps
// as opaque data, since the loop may change a call's ID.
func recall(messages []*model.Message) (*walk, error) {
	w := &walk{results: map[string]*model.Message{}}
	places := map[string]string{}
	var media bool
	for _, m := range messages {
		switch m.Role {
		case model.User:
			w.task.text = model.TextOf(m.Parts)
			media = slices.ContainsFunc(m.Parts, func(p model.Part) bool { return p.Type == model.MediaPart })
			clear(w.results)
		case model.ToolResult:
			w.results[places[m.CallID]] = m
		case model.Assistant:
			for _, p := range m.Parts {
				if p.Type == model.TextPart {
					w.task.lastAnswer = p.Text
				}
				places[p.ID] = string(p.Opaque)
			}
		}
	}
	if media {
		return nil, failure(stepFailed,
			"only text can be handed to a step: leave out the image or file, or run the agent alone")
	}
	return w, nil
}

func (w *walk) step(s Step, place string, h handover) ([]work, error) {
	if s.Parallel != nil {
		return w.sideBySide(s.Parallel, place, h)
	}
	result, err := w.dispatch(s.Member, place, func() string { return h.to(s.Member) })
	if err == nil && s.Review != nil {
		result, err = w.review(s, place, h, result)
	}
	return []work{result}, err
}

// sideBySide moves every branch on, unless one has failed.
func (w *walk) sideBySide(branches []Step, place string, h handover) (all []work, due error) {
	for i, branch := range branches {
		results, err := w.step(branch, fmt.Sprintf("%s.%d", place, i+1), h)
		if errors.Is(err, errDue) {
			due = err
		} else if err != nil {
			return nil, err
		}
		all = append(all, results...)
	}
	return all, due
}

func (w *walk) review(s Step, place string, h handover, draft work) (work, error) {
	for round := 1; ; round++ {
		at := fmt.Sprintf("%s, round %d", place, round)
		review, err := w.dispatch(s.Review.by, at+" of review", func() string { return h.toReview(s.Review.by, draft) })
		if err != nil {
			return work{}, err
		}
		accepted, err := s.Review.holds(review)
		switch {
		case err != nil:
			return work{}, failure(stepFailed, "step %s: %v", place, err)
		case accepted:
			return draft, nil
		case round >= s.Review.rounds:
			return work{}, failure(notAccepted,
				"step %s: %s had not accepted the work of %s by round %d, the last. The review was: %.2000s",
				place, review.by, draft.by, round, review.text)
		}
		draft, err = w.dispatch(s.Member, at+" of revision", func() string { return h.toRevise(draft, review) })
		if err != nil {
			return work{}, err
		}
	}
}

func (r *Review) holds(review work) (bool, error) {
	var output any
	if json.Unmarshal([]byte(review.text), &output) != nil {
		output = review.text
	}
	holds, err := r.until.Holds(output)
	if err != nil {
		return false, fmt.Errorf(
			"`%s` cannot be evaluated on the answer of %s (%w): give that agent an output contract that fits",
			r.until, review.by, err)
	}
	return holds, nil
}

// dispatch returns what a member did at a place in the steps, or else asks for it.
func (w *walk) dispatch(to Member, place string, message func() string) (work, error) {
	key := plainjson.Of(map[string]string{"step": place, "agent": to.Name})
	result := w.results[string(key)]
	delete(w.results, string(key))
	switch {
	case result == nil:
		arguments := plainjson.Of(map[string]string{"message": message()})
		w.due = append(w.due, model.Part{Type: model.CallPart, Name: to.Tool, Arguments: arguments, Opaque: key})
		return work{}, errDue
	case result.IsError:
		return work{}, failure(stepFailed, "step %s: %s", place, model.TextOf(result.Parts))
	}
	return work{to.Name, cmp.Or(model.TextOf(result.Parts), "(no output)")}, nil
}

// ask returns the dispatches that are due. A result that the walk has not come to is that of
// a step which an edit has moved, and which would be done again in its new place.
func (w *walk) ask() (*model.Reply, error) {
	if len(w.results) > 0 {
		return nil, failure(stepFailed,
			"the pack has changed steps that this run had done, so going on could repeat them: start a new run")
	}
	return &model.Reply{Parts: w.due, Stop: model.StopEnd}, nil
}
