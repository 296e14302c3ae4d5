package tool

// Labels say what a text may hold. A run that has read both kinds needs an approval for a tool that Sends.
type Labels struct {
	Untrusted bool `json:"untrusted,omitempty"` // words that a stranger may have written
	Private   bool `json:"private,omitempty"`   // data that must not get out
}

// Or returns the labels of two texts together.
func (l Labels) Or(other Labels) Labels {
	return Labels{Untrusted: l.Untrusted || other.Untrusted, Private: l.Private || other.Private}
}
