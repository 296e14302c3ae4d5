package store

import "context"

// MaxMessageBytes bounds a message of a Broadcaster.
const MaxMessageBytes = 7000

// Broadcaster is a Store that can pass messages between the processes that share it, without keeping them.
// It is optional: without one, a reply is streamed only by the process that works on its run.
type Broadcaster interface {
	// Broadcast offers messages, each a line of UTF-8 text, to every other process that listens now.
	// Any may be lost. Only those who can read the store can hear them, and no Append waits for them.
	Broadcast(ctx context.Context, messages []string) error
	// Listen calls hear, which must not block, with each message that arrives, until stop is called.
	Listen(hear func(message string)) (stop func())
}
