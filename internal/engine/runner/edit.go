package runner

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/tool"
)

// JudgeEdit fails if the loop would refuse a call with the arguments that a decision gives it, so that
// its author hears of that while the wait is still open. It starts no server. Where there is no pack
// to judge by it passes the edit, which the loop judges in any case before the call is made.
func (r *Runner) JudgeEdit(ctx context.Context, w Wait, d Decision) error {
	if d.Arguments == nil || w.expired() {
		return nil
	}
	agent, err := r.agent(w.Agent)
	if err != nil {
		return nil // deciding needs no pack
	}
	answer, err := r.answerFor(ctx, w, d)
	if err != nil {
		return err
	}
	world, err := r.worldAsOffered(ctx, w.Run, agent.Agent)
	if err != nil {
		return err
	}
	row, err := r.Runs.Get(ctx, w.Run)
	if err != nil {
		return err
	}
	loaded, err := r.load(ctx, row)
	if err != nil {
		return err
	}
	defer r.states.put(loaded)
	open := loaded.state.Wait(w.ID)
	if open == nil {
		return r.tooLate(ctx, w)
	}
	if why := loaded.state.RefusalOfEdit(world, open, answer.Arguments); why != "" {
		return explain(ErrInvalid, "the edit is refused, and the approval is still open: %s", why)
	}
	return nil
}

// worldAsOffered gives an agent the tools that a run last saw.
func (r *Runner) worldAsOffered(ctx context.Context, run string, agent loop.Agent) (*loop.World, error) {
	specs, err := r.offeredTools(ctx, run)
	if err != nil {
		return nil, err
	}
	// The journal lacks the tools that the agent may not call, and a rule for one of those is not broken.
	agent.Unlisted = func(string) bool { return true }
	tools, err := loop.NewToolset(&agent, specs)
	return &loop.World{Agent: &agent, Tools: tools}, err
}

// checkEdit checks a person's arguments against the tool's schema as the run last saw it, so that
// they hear of a mistake while the wait is still open.
func (r *Runner) checkEdit(ctx context.Context, w Wait, arguments json.RawMessage) (json.RawMessage, error) {
	if !w.Gates() {
		return nil, explain(ErrInvalid, "%s is a question from a call that has begun, so its arguments cannot change", w.ID)
	}
	if !json.Valid(arguments) || !bytes.HasPrefix(bytes.TrimSpace(arguments), []byte("{")) {
		return nil, explain(ErrInvalid, "the arguments must be a JSON object, which replaces all of %s", w.Arguments)
	}
	if _, hasSecret := r.Redactor.JSON(arguments); hasSecret {
		return nil, explain(ErrInvalid, "the arguments hold one of the pack's secrets, which a journal may not keep")
	}
	for _, name := range w.Pinned {
		if !contract.KeepsMember(arguments, w.Arguments, name) {
			return nil, explain(ErrInvalid, "the agent pins %s, so an edit cannot change it: leave it as it is, or out", name)
		}
	}
	schema, err := r.OfferedSchema(ctx, w.Run, w.Tool)
	if w.Pinned != nil { // the loop sets them again, and the model, which is told of the edit, must not see them
		arguments, schema = contract.WithoutMembers(arguments, w.Pinned), contract.Hide(schema, w.Pinned)
	}
	if err != nil || schema == nil {
		return arguments, err
	}
	checked, err := contract.CheckArguments(schema, arguments)
	if err != nil {
		return nil, explain(ErrInvalid, "the edit does not fit %s: %v", w.Tool, err)
	}
	return checked, nil
}

// OfferedSchema returns a tool's input schema from a run's journal, or nil if the tool has gone.
func (r *Runner) OfferedSchema(ctx context.Context, run, name string) (json.RawMessage, error) {
	specs, err := r.offeredTools(ctx, run)
	for _, spec := range specs {
		if spec.Name == name {
			return spec.Input, nil
		}
	}
	return nil, err
}

// offeredTools returns the latest list of tools in a run's journal.
func (r *Runner) offeredTools(ctx context.Context, run string) ([]tool.Spec, error) {
	var latest *journal.ToolsOffered
	err := r.Runs.Events(ctx, run, 0, func(e journal.Event) error {
		if offered, ok := e.Body.(*journal.ToolsOffered); ok {
			latest = offered
		}
		return nil
	})
	if err != nil || latest == nil {
		return nil, err
	}
	return r.Runs.Tools(ctx, latest)
}
