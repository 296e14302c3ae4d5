package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Reader is the read model: it shows runs, journals and waits as the store has them. It needs no agent,
// and changes nothing. It is safe for concurrent use.
type Reader struct {
	store store.Store
	pack  string
	// throttle is nil unless the Reader came from Throttled.
	throttle Throttle
}

// NewReader returns a Reader of one pack's runs, or of all if pack is empty.
func NewReader(s store.Store, pack string) *Reader { return &Reader{store: s, pack: pack} }

// Pack returns the name of the pack whose runs it shows.
func (r *Reader) Pack() string { return r.pack }

// Get returns the index row of one of the pack's runs.
func (r *Reader) Get(ctx context.Context, id string) (store.Run, error) {
	row, err := r.store.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && r.pack != "" && row.Pack != r.pack {
		return store.Run{}, explain(store.ErrNotFound, "there is no run %q", id)
	}
	return row, err
}

// Result returns where a run stands.
func (r *Reader) Result(ctx context.Context, id string) (*Result, error) {
	row, err := r.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return r.ResultOf(ctx, row)
}

// ResultOf is Result for a run whose row has just been read.
func (r *Reader) ResultOf(ctx context.Context, row store.Run) (*Result, error) {
	result, err := r.listed(ctx, row)
	if err != nil {
		return nil, err
	}
	return result, r.addAttachments(ctx, result)
}

// listed returns a run's result as a list shows it, which reads no journal.
func (r *Reader) listed(ctx context.Context, row store.Run) (*Result, error) {
	tree := []store.Run{row}
	if row.State != store.Ended {
		var err error
		tree, err = r.subtree(ctx, row)
		if err != nil {
			return nil, err
		}
	}
	return r.summarise(ctx, tree)
}

// Thread returns the runs whose conversation a run continues, oldest first, and then the run itself.
func (r *Reader) Thread(ctx context.Context, latest string) ([]string, error) {
	return r.threadSince(ctx, latest, func(string, *journal.RunStarted) bool { return false })
}

// threadSince is Thread, but goes back only as far as the latest run of which farEnough holds.
func (r *Reader) threadSince(
	ctx context.Context, latest string, farEnough func(id string, started *journal.RunStarted) bool,
) (runs []string, err error) {
	for id, seen := latest, map[string]bool{}; id != ""; {
		started, err := r.Started(ctx, id)
		if err != nil {
			return nil, err
		}
		if seen[id] {
			return nil, &damageError{id, errors.New("it continues itself")}
		}
		runs, seen[id] = append(runs, id), true
		if farEnough(id, started) {
			break
		}
		id = started.Previous
	}
	slices.Reverse(runs)
	return runs, nil
}

// Started returns a run's first event, which says where its pack is.
func (r *Reader) Started(ctx context.Context, id string) (*journal.RunStarted, error) {
	first, err := r.store.Events(ctx, id, 0, 1)
	if ignore(err, store.ErrNotFound) != nil {
		return nil, err
	}
	if len(first) == 0 {
		return nil, &damageError{id, errors.New("it has no events")}
	}
	event, err := journal.Decode(id, first[0])
	started, ok := event.Body.(*journal.RunStarted)
	if !ok {
		return nil, &damageError{id, errors.Join(errors.New("it does not begin with run.started"), err)}
	}
	return started, nil
}

// InputLabels returns the labels that a run's input came with. Their marks are its second event.
func (r *Reader) InputLabels(ctx context.Context, id string) (tool.Labels, error) {
	second, err := r.store.Events(ctx, id, 1, 1)
	if err != nil || len(second) == 0 || second[0].Type != new(journal.RunMarked).Type() {
		return tool.Labels{}, err
	}
	var marked journal.RunMarked
	if err := json.Unmarshal(second[0].Data, &marked); err != nil {
		return tool.Labels{}, &damageError{id, err}
	}
	fromElsewhere := func(m journal.Mark) bool { return m.Source != journal.FromInput || m.Run != id }
	return journal.LabelsOf(slices.DeleteFunc(marked.Marks, fromElsewhere)), nil
}

// Waits returns what people can still answer, the latest first. f.Kinds may name other kinds.
func (r *Reader) Waits(ctx context.Context, f store.WaitFilter) ([]Wait, error) {
	f.Pack, f.Pending = cmp.Or(r.pack, f.Pack), true
	if f.Kinds == nil {
		f.Kinds = []string{string(journal.Approval), string(journal.Input)}
	}
	waits, size := []Wait{}, 0
	for {
		page, err := r.store.Waits(ctx, f)
		read := 0
		for _, stored := range page {
			read += len(stored.Data)
			w := decodeWait(stored)
			if w.expired() {
				continue
			}
			waits = append(waits, w)
			size += w.Bytes()
			if len(waits) == f.Limit || f.MaxBytes > 0 && size >= f.MaxBytes {
				return waits, nil
			}
		}
		more := f.Limit > 0 && len(page) == f.Limit || f.MaxBytes > 0 && read >= f.MaxBytes
		if err != nil || !more {
			return waits, err
		}
		f.Before = page[len(page)-1].ID
	}
}

// StoredWaits returns the approvals and questions that f selects, the latest first, open or not.
func (r *Reader) StoredWaits(ctx context.Context, f store.WaitFilter) ([]Wait, error) {
	f.Pack = cmp.Or(r.pack, f.Pack)
	f.Kinds = []string{string(journal.Approval), string(journal.Input)}
	stored, err := r.store.Waits(ctx, f)
	waits := make([]Wait, len(stored))
	for i, w := range stored {
		waits[i] = decodeWait(w)
	}
	return waits, err
}

// Wait returns the approval or question with exactly this ID, open or not.
func (r *Reader) Wait(ctx context.Context, id string) (Wait, error) {
	found, err := r.StoredWaits(ctx, store.WaitFilter{IDPrefix: id, Limit: 1})
	if err != nil {
		return Wait{}, err
	}
	if len(found) == 0 || found[0].ID != id {
		return Wait{}, explain(store.ErrNotFound, "there is no approval or question %q", id)
	}
	return found[0], nil
}

// AnswerTo finds a wait's answer in its run's inbox or, once the run has read it, in its journal.
// It returns nil if there is none.
func (r *Reader) AnswerTo(ctx context.Context, wait store.Wait) (answer *journal.WaitClosed, err error) {
	switch {
	case wait.Closed:
		err = r.Events(ctx, wait.Run, 0, func(e journal.Event) error {
			if closed, ok := e.Body.(*journal.WaitClosed); ok && closed.ID == wait.ID {
				answer = closed
			}
			return nil
		})
	case wait.Answer != nil:
		err = json.Unmarshal(wait.Answer, &answer)
	}
	return answer, err
}

// CallOf returns the ID of the call, in its parent, that started a child run. It is empty if that is not known.
func (r *Reader) CallOf(ctx context.Context, child store.Run) (string, error) {
	filter := store.WaitFilter{Root: child.Root, IDPrefix: journal.ChildWait(child.ID), Limit: 1}
	waits, err := r.store.Waits(ctx, filter)
	if len(waits) == 0 {
		return "", err
	}
	return decodeWait(waits[0]).Call, nil
}

// CountPending returns how many waits of a kind have no answer yet, up to most.
func (r *Reader) CountPending(ctx context.Context, kind journal.WaitKind, most int) (int, error) {
	filter := store.WaitFilter{Pack: r.pack, Kinds: []string{string(kind)}, Pending: true, Limit: most}
	waits, err := r.store.Waits(ctx, filter)
	return len(waits), err
}
