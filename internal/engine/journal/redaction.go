package journal

// Redaction is part of each event whose text a model reads or writes. It tells troupe's marker
// from the same words in a user's data.
type Redaction struct {
	// Redacted says that a secret was hidden in the event. It also stores a mark: see RunStarted.Marks.
	Redacted bool `json:"redacted,omitempty"`
}

// RedactionOf returns an event's Redaction, or nil if it has none.
func RedactionOf(body Body) *Redaction {
	if b, ok := body.(interface{ redaction() *Redaction }); ok {
		return b.redaction()
	}
	return nil
}

func (r *Redaction) redaction() *Redaction { return r }

func (r *Redaction) marks() []Mark {
	if r.Redacted {
		return []Mark{{Kind: SecretHidden}}
	}
	return nil
}
