package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Wait is an open wait, as those who may answer it see it. Agent is the one that waits.
type Wait struct {
	journal.WaitOpened
	Run    string    `json:"run"`
	Root   string    `json:"root"`
	Owner  string    `json:"owner,omitempty"`
	Opened time.Time `json:"opened"`

	bytes int
}

func (x *execution) waitOf(at time.Time, b *journal.WaitOpened) Wait {
	w := Wait{WaitOpened: *b, Run: x.row.ID, Root: x.row.Root, Owner: x.row.Owner, Opened: at}
	w.Agent = x.row.Agent
	return w
}

func (w *Wait) expired() bool { return !w.Deadline.IsZero() && !time.Now().Before(w.Deadline) }

func decodeWait(stored store.Wait) Wait {
	w := Wait{bytes: len(stored.Data)}
	if err := json.Unmarshal(stored.Data, &w); err != nil {
		w.Message = "this wait is damaged: " + err.Error()
	}
	w.ID, w.Kind, w.Role, w.Run, w.Root = stored.ID, journal.WaitKind(stored.Kind), stored.Role, stored.Run, stored.Root
	return w
}

// Decision is a person's answer.
type Decision struct {
	Approve bool
	Note    string
	// Content meets the question's schema, or is one of its options as a JSON string (by default the first).
	Content json.RawMessage
	// Arguments, with Approve, makes the decision an edit: the call is to have these in place of all its own.
	Arguments json.RawMessage
}

const maxDecisionBytes = 1 << 20

// Decide records the answer of the person named by, and queues the run. Whether it is theirs to give is for
// the service to say. It fails with store.ErrAnswered if the answer comes second or too late.
func (r *Runner) Decide(ctx context.Context, w Wait, by string, d Decision) error {
	if w.expired() {
		return r.tooLate(ctx, w)
	}
	answer, err := r.answerFor(ctx, w, d)
	if err != nil {
		return err
	}
	answer.By = by
	err = r.answer(ctx, answer)
	if errors.Is(err, store.ErrAnswered) {
		err = r.tooLate(ctx, w)
	}
	return err
}

// answerFor checks a decision against its wait, and returns it as the run's inbox holds it.
func (r *Runner) answerFor(ctx context.Context, w Wait, d Decision) (answer *journal.WaitClosed, err error) {
	if len(d.Note)+len(d.Content)+len(d.Arguments) > maxDecisionBytes {
		return nil, explain(ErrInvalid, "an answer and its note may be up to %d bytes", maxDecisionBytes)
	}
	answer = &journal.WaitClosed{ID: w.ID, Decision: journal.Deny, Note: d.Note}
	if !d.Approve {
		if d.Arguments != nil {
			return nil, explain(ErrInvalid, "a denial takes no arguments: approve with them, or leave them out")
		}
		return answer, nil
	}
	answer.Decision = journal.Approve
	answer.Content, err = w.Accept(d.Content)
	if err != nil {
		return nil, explain(ErrInvalid, "the answer does not fit %s: %v", w.ID, err)
	}
	if _, hasSecret := r.Redactor.JSON(answer.Content); hasSecret {
		return nil, explain(ErrInvalid, "the answer holds one of the pack's secrets, which a journal may not keep")
	}
	if d.Arguments != nil {
		answer.Decision = journal.Edit
		answer.Arguments, err = r.checkEdit(ctx, w, d.Arguments)
	}
	return answer, err
}

// tooLate says what became of a wait that can no longer be decided.
func (r *Runner) tooLate(ctx context.Context, w Wait) error {
	var first *journal.WaitClosed
	if found, _ := r.store.Waits(ctx, store.WaitFilter{IDPrefix: w.ID, Limit: 1}); len(found) > 0 {
		first, _ = r.Runs.AnswerTo(ctx, found[0]) // a fault costs only the detail
	}
	switch {
	case first != nil && (first.Decision == journal.Approve || first.Decision == journal.Edit):
		return explain(store.ErrAnswered, "%s has already been approved by %s", w.ID, cmp.Or(first.By, "someone else"))
	case first != nil && first.Decision == journal.Deny:
		return explain(store.ErrAnswered, "%s has already been denied by %s", w.ID, cmp.Or(first.By, "someone else"))
	case w.expired():
		return explain(store.ErrAnswered, "%s timed out at %s", w.ID, w.Deadline.Format(time.RFC3339))
	}
	return explain(store.ErrAnswered, "%s has been withdrawn: run %s no longer waits for it", w.ID, w.Root)
}

// Accept checks the content of an answer, and supplies the default.
func (w *Wait) Accept(content json.RawMessage) (json.RawMessage, error) {
	if string(content) == "null" || len(content) == 0 {
		content = nil
	} else if !json.Valid(content) {
		return nil, errors.New("it is not valid JSON")
	}
	switch {
	case len(w.Options) > 0:
		choice := w.Options[0]
		if content != nil && (json.Unmarshal(content, &choice) != nil || !slices.Contains(w.Options, choice)) {
			return nil, fmt.Errorf("decision %s is not in the option set: %s", content, strings.Join(w.Options, ", "))
		}
		return plainjson.Marshal(choice)
	case w.Schema != nil:
		if content == nil {
			content = json.RawMessage("{}")
		}
		schema, err := contract.Compile(w.Schema)
		if err != nil {
			return nil, fmt.Errorf("the server's schema cannot be used, so the question can only be denied: %w", err)
		}
		if schema.Check(content) == nil {
			return content, nil
		}
		return content, schema.Check(withoutNulls(content))
	case content != nil && w.Kind == journal.Approval:
		return nil, errors.New("an approval takes no content: to change the call, give it other arguments")
	}
	return content, nil
}

// withoutNulls leaves out the fields that a person has cleared, so as not to get their defaults.
func withoutNulls(content json.RawMessage) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(content, &fields) != nil {
		return content
	}
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	kept, _ := plainjson.Marshal(fields) // it has just been decoded
	return kept
}

func (r *Runner) answer(ctx context.Context, answer *journal.WaitClosed) error {
	answer.Decided = now()
	data, _, err := r.marshalRedacted(answer)
	if err != nil {
		return err
	}
	return r.store.Answer(ctx, answer.ID, data)
}

// OwedRequest derives the request that a Completion wait is for.
func (r *Runner) OwedRequest(ctx context.Context, w Wait) (*model.Request, error) {
	row, err := r.Runs.Get(ctx, w.Run)
	if err != nil {
		return nil, err
	}
	agent, err := r.agent(row.Agent)
	if err != nil {
		return nil, err
	}
	loaded, err := r.load(ctx, row)
	if err != nil {
		return nil, err
	}
	defer r.states.put(loaded)
	state := loaded.state
	if state.Wait(w.ID) == nil {
		return nil, store.ErrAnswered
	}
	tools, err := r.Toolset(tool.WithUser(ctx, state.Started.User()), agent)
	if err != nil {
		return nil, err
	}
	req := state.Request(&loop.World{Agent: &agent.Agent, Tools: tools})
	req.MaxTokens = cmp.Or(w.Cap, req.MaxTokens)
	return req, nil
}

// Supply closes a Completion wait with the caller's reply, or with why there is none.
func (r *Runner) Supply(ctx context.Context, w Wait, reply *model.Reply, failure error) error {
	if failure != nil {
		return r.answer(ctx, &journal.WaitClosed{ID: w.ID, Decision: journal.Deny, Note: failure.Error()})
	}
	content, err := plainjson.Marshal(loop.Tidy(*reply, nil))
	if err != nil {
		return err
	}
	return r.answer(ctx, &journal.WaitClosed{ID: w.ID, Decision: journal.Approve, Content: content})
}
