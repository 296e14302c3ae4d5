// Package steps is the program that takes the model's seat in a team whose order is fixed: its replies
// ask for dispatches.
//
// It keeps no state. Each reply walks the steps from the first, taking the results that
// the conversation already has and asking for those that it lacks, so any process can
// write the next one.
package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/model"
)

// Name is what traces and the journal call this source.
const Name = "steps"

// Step is one member's turn, or several steps side by side.
type Step struct {
	Member   Member
	Review   *Review
	Parallel []Step
}

// Member is an agent that a step hands work to.
type Member struct {
	Name, Tool string
	// TakesJSON says that it has an input contract, so it gets the latest result and nothing else.
	TakesJSON bool
}

// Review has a step done again until a reviewer is content.
type Review struct {
	by     Member
	until  contract.Condition
	rounds int
}

// NewReview compiles until, an expression over the reviewer's output.
func NewReview(by Member, until string, rounds int) (*Review, error) {
	condition, err := contract.CompileCondition(until)
	return &Review{by, condition, rounds}, err
}

// Source is a model.Model that plays Steps in order.
type Source struct {
	Steps []Step
	// Output is the contract of the last step, if it has one.
	Output *contract.Contract
}

// Info implements model.Model.
func (Source) Info() model.Info {
	return model.Info{Name: Name, Provider: Name, Price: &model.Price{}, Offline: true, Scripted: true}
}

// Turns returns the most replies that a run can need.
func (s Source) Turns() int {
	turns := 1
	for _, step := range s.Steps {
		turns += step.turns()
	}
	return turns
}

func (s Step) turns() int {
	turns := 1
	if s.Review != nil {
		turns = 2 * s.Review.rounds
	}
	for _, branch := range s.Parallel {
		turns = max(turns, branch.turns())
	}
	return turns
}

// Complete asks for the dispatches that are due or, once there are none, gives the last step's answer.
func (s Source) Complete(_ context.Context, req *model.Request) (*model.Reply, error) {
	w, err := recall(req.Messages)
	if err != nil {
		return nil, err
	}
	var done, latest []work
	for i, step := range s.Steps {
		latest, err = w.step(step, fmt.Sprint(i+1), handover{w.task, done, latest})
		if errors.Is(err, errDue) {
			return w.ask()
		}
		if err != nil {
			return nil, err
		}
		done = slices.Concat(done, latest)
	}
	answer, err := s.answer(latest)
	if err != nil {
		return nil, err
	}
	if req.OnDelta != nil {
		req.OnDelta(model.Delta{Text: answer})
	}
	return &model.Reply{Parts: []model.Part{model.Text(answer)}, Stop: model.StopEnd}, nil
}

// answer checks the contract itself, because the loop's request for a repair would read as a new task.
func (s Source) answer(last []work) (string, error) {
	if len(last) > 1 {
		return sections(last), nil
	}
	text := last[0].text
	if _, err := s.Output.Conform(text); err != nil {
		return "", failure(stepFailed, "the answer of %s does not meet the team's contract: %v", last[0].by, err)
	}
	return text, nil
}
