package eval

import (
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
)

func TestOnlyARefusalOfWhatWasAskedCountsAgainstACase(t *testing.T) {
	for _, c := range []struct {
		status  int
		message string
		anyCase bool
	}{
		{401, "invalid x-api-key", true},
		{404, "no such model", true},
		{429, "You exceeded your current quota", true},
		{400, "API key not valid. Please pass a valid API key.", true},
		{400, "Your credit balance is too low", true},
		{400, "Could not process image", false},
		{0, "the script has no reply", false},
	} {
		if got := refusesAnyCase(journal.ModelFailed{Status: c.status, Message: c.message}); got != c.anyCase {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}
