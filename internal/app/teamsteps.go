package app

import (
	"errors"
	"slices"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/models/steps"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// planSteps plans the lead of a team whose order is fixed. That lead is a program.
func (a *App) planSteps(team *pack.Team) (*plan, error) {
	definition := loop.Agent{Name: team.Name, Digest: a.Pack.Digest, Limits: Limits(team.Limits)}.AsProgram()
	for _, m := range team.Members {
		definition.Members = append(definition.Members, a.Member(team, m))
		if filter := a.Filter(m.Agent); filter != nil {
			definition.Filters = append(definition.Filters, filter)
		}
	}
	order, err := a.steps(team.Steps)
	input, output := a.contracts(team)
	err = errors.Join(err, CompileContracts(&definition, input, output))
	source := steps.Source{Steps: order, Output: definition.Output}
	definition.Limits.Turns = source.Turns()
	return &plan{
		entry: &team.Entry, definition: definition,
		models: func() ([]model.Model, error) { return []model.Model{source}, nil },
		tools:  func() (tool.Set, error) { return tool.Join(), nil },
	}, err
}

// Filter returns an agent's output contract if that holds only enums, booleans and numbers, and otherwise nil.
func (a *App) Filter(agent string) *contract.Contract {
	schema := a.Pack.Agents[agent].Output
	if schema == nil {
		return nil
	}
	output, err := contract.Compile(schema)
	if err != nil || !output.Closed() { // building the agent reports the error
		return nil
	}
	return output
}

// noteIdleLimits warns of the limits that bound a team's lead, where steps stand in for one.
func (l *Loaded) noteIdleLimits() {
	for _, team := range pack.InOrder(l.Pack.Teams) {
		limits := team.Limits
		if len(team.Steps) > 0 && limits.Turns+limits.Repeats+limits.OutputTokens > 0 {
			l.Pack.Warnings.Add(team.At("limits"), "turns, repeats and output_tokens do not reach a team's steps: set them on its agents")
		}
	}
}

func (a *App) steps(listed []pack.Step) (order []steps.Step, err error) {
	member := func(agent string) steps.Member {
		return steps.Member{Name: agent, Tool: pack.Member{ID: agent}.Tool(), TakesJSON: a.Pack.Agents[agent].Input != nil}
	}
	for _, s := range listed {
		var step steps.Step
		if s.Agent != "" {
			step.Member = member(s.Agent)
		}
		switch r := s.Review; {
		case r == nil:
			step.Parallel, err = a.steps(s.Parallel)
		case step.Member.TakesJSON:
			message := s.Agent + " has an input contract, so it could not be shown a review: drop one of the two"
			err = pack.Problems{{Position: s.Position, Message: message}}
		default:
			step.Review, err = steps.NewReview(member(r.By), r.Until, r.Rounds)
		}
		if err != nil {
			return nil, err
		}
		order = append(order, step)
	}
	return order, nil
}

// hasStep reports whether an agent has a place in a fixed order.
func hasStep(order []pack.Step, agent string) bool {
	return slices.ContainsFunc(order, func(s pack.Step) bool {
		return s.Agent == agent || s.Review != nil && s.Review.By == agent || hasStep(s.Parallel, agent)
	})
}
