package e2e

import (
	"testing"

	"github.com/troupe/troupe/internal/tests/wiretest"
)

func TestAnEmptyReplyEndsTheTurnWithAWarning(t *testing.T) {
	server := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(wiretest.Answer{}))
	newUser(t).troupe(0, "run", "--model", "m", "--endpoint", server.URL, "hi").says("an empty reply")
}
