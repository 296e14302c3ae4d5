package loop

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// The life of a concession:
//
//  1. A model.failed lists what the model could do without.
//  2. A model.conceded says what the next attempt does without, as model.Negotiation decides.
//     These two repeat until a reply comes, or nothing is left to give up.
//  3. A model.replied makes the last model.conceded hold for the rest of the thread. Concessions
//     that led to no reply are forgotten, so that a wrong guess costs nothing later.
//  4. They end when the agent's definition changes, or the alias names another model.

// maxWarnings bounds the warnings of a run, which its result carries.
const maxWarnings = 100

// concessions is what the models of a thread do without.
type concessions struct {
	digest  string // of the agent that they were made for
	byModel map[string][]model.Concession
}

// conceded returns what a model has given up in earlier turns.
func (s *State) conceded(info model.Info) []model.Concession {
	kept := s.concessions.byModel[info.Name]
	if kept == nil || s.concessions.digest != s.digest || s.window.NewTarget(info) != "" {
		return nil
	}
	return slices.Clip(kept)
}

// concede returns the event that has the next attempt go without what the negotiation has reached.
func (s *State) concede(alias string) *journal.ModelConceded {
	n := &s.attempts.negotiation
	return &journal.ModelConceded{Model: alias, Concessions: n.Conceded(), Probe: n.Probing()}
}

// keepConcessions makes those that led to a reply hold from now on, and warns of all that the reply lacks.
func (s *State) keepConcessions(b *journal.ModelReplied) {
	if s.concessions.digest != s.digest {
		s.concessions = concessions{digest: s.digest}
	}
	if b.Target != "" {
		delete(s.concessions.byModel, b.Model)
	}
	for _, c := range s.attempts.conceded {
		if c.What == model.EarlierThinking {
			s.window.Disown(b.Model)
			continue
		}
		if s.concessions.byModel == nil {
			s.concessions.byModel = map[string][]model.Concession{}
		}
		s.concessions.byModel[b.Model] = append(s.concessions.byModel[b.Model], c)
	}
	for _, c := range s.concessions.byModel[b.Model] {
		s.warn(b.Model, c.Loss)
	}
	for _, warning := range b.Warnings {
		s.warn(b.Model, warning)
	}
}

func (s *State) warn(alias, text string) {
	if text != "" {
		s.Warnings = withNew(s.Warnings, []string{fmt.Sprintf("model %s: %s", alias, text)})
	}
}
