package troupe

import (
	"context"
	"strings"

	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// Message is something to tell a run that has not ended.
type Message struct {
	Text  string
	Media []model.Part
	// Withdraw takes back the run's calls that have not begun, with their approvals. Text may then be empty.
	Withdraw bool
	// Untrusted is as in [Input].
	Untrusted bool
	// Key, if set, makes it safe to send the message again: the run gets it once.
	Key string
}

// Send gives a run a message, and returns once that is stored. The model reads it at its next turn.
// A run that waits answers at once, in [Result.Reply], when [Runtime.Resume] or [Runtime.Work] takes it.
// Send fails with store.ErrEnded if the run has ended first.
func (rt *Runtime) Send(ctx context.Context, id string, m Message) error {
	steering := service.Steering{Parts: m.Media, Withdraw: m.Withdraw, Untrusted: m.Untrusted, IdempotencyKey: m.Key}
	if strings.TrimSpace(m.Text) != "" {
		steering.Parts = append([]model.Part{model.Text(m.Text)}, m.Media...)
	}
	_, err := rt.service.Send(ctx, program, id, steering)
	return err
}
