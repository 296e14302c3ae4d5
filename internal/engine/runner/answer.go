package runner

import (
	"context"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// addAttachments gives a result the media and citations of its answer. They may be large,
// so they are stored only in the journal, and a list of runs goes without them.
func (r *Reader) addAttachments(ctx context.Context, result *Result) error {
	seq := result.attachedAt
	if seq == 0 || result.Status != journal.Completed {
		return nil
	}
	stored, err := r.store.Events(ctx, result.ID, seq-1, 1)
	if err != nil || len(stored) == 0 {
		return err
	}
	event, err := journal.Decode(result.ID, stored[0])
	if err != nil {
		return &damageError{result.ID, err}
	}
	reply, ok := event.Body.(*journal.ModelReplied)
	if !ok {
		return nil
	}
	result.Citations = reply.Citations
	for _, p := range reply.Parts {
		if p.Type == model.MediaPart {
			result.Media = append(result.Media, model.Part{Type: p.Type, MIME: p.MIME, Name: p.Name, Data: p.Data})
		}
	}
	return nil
}
