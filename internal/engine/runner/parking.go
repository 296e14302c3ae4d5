package runner

import (
	"errors"

	"github.com/troupe/troupe/tool"
)

var errSecretInState = errors.New("the call cannot wait, since the state that its server wants back " +
	"holds a secret, which no journal may keep")

// checkParkable refuses a state that the journal would redact, and that would so go back to its server altered.
func (r *Runner) checkParkable(result *tool.Result) error {
	if result == nil || result.Pending == nil {
		return nil
	}
	if _, hasSecret := r.Redactor.JSON(result.Pending.State); hasSecret {
		return errSecretInState
	}
	return nil
}
