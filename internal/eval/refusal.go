package eval

import (
	"context"
	"net/http"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/store"
)

// refused returns a run of a case's tree that failed because its provider would have refused any
// case, or nil. Such a tree says nothing of the agent, even if its lead has made do without a member.
func (v *Variant) refused(ctx context.Context, root string) (*service.Result, error) {
	runs := v.App.Runner.Runs
	failed, err := runs.List(ctx, store.Filter{Root: root}, journal.Failed)
	if err != nil {
		return nil, err
	}
	for _, run := range failed {
		if run.Error == nil || run.Error.Code != "model_error" {
			continue
		}
		var last journal.ModelFailed
		err := runs.Events(ctx, run.ID, 0, func(e journal.Event) error {
			if failure, ok := e.Body.(*journal.ModelFailed); ok {
				last = *failure
			}
			return nil
		})
		if err != nil || refusesAnyCase(last) {
			return run, err
		}
	}
	return nil, nil
}

// refusesAnyCase tells a refusal of the key, the account or the model's name from one of what was asked.
func refusesAnyCase(f journal.ModelFailed) bool {
	switch f.Status {
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusNotFound,
		http.StatusMethodNotAllowed, http.StatusTooManyRequests:
		return true
	case http.StatusBadRequest: // Gemini's status for a wrong key, and Anthropic's for an empty account
		said := strings.ToLower(f.Message)
		return strings.Contains(said, "api key") || strings.Contains(said, "credit balance")
	}
	return false
}
