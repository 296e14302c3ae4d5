// Package store is the seam between a run and its durable record.
//
// A store keeps each run's journal, an index row that summarises it, the waits that
// are open, a ledger of spending, and a few records that belong to no run.
// It never looks inside an event.
// Package storetest holds the suite that every implementation must pass.
package store

import (
	"context"
	"errors"
	"time"
)

// Errors that callers act on. Implementations may wrap them.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	ErrOwned    = errors.New("another process is running it")
	ErrLost     = errors.New("this process no longer owns the run")
	ErrAnswered = errors.New("already answered")
	ErrThread   = errors.New("the thread has another run")
	ErrNoRoom   = errors.New("a limit leaves no room")
	ErrInUse    = errors.New("still in use")
	ErrTooLarge = errors.New("too large")
	ErrEnded    = errors.New("the run has ended")
	ErrUnread   = errors.New("the run has an unread message")
)

// Store keeps runs. It must be safe for concurrent use, and a write that returned is durable.
// A write that has begun is finished even if its context ends. Any string may hold any bytes.
type Store interface {
	Queue
	Records
	Ledger

	// Create stores a new run with its first change, and returns its Writer if the change
	// leaves it Running. Of run it reads the fields above State. It fails with ErrExists
	// if the ID is taken, and with ErrThread unless run.Previous is the thread's latest
	// run (empty for a new thread) and has Ended. A child's Parent must exist; it takes
	// its Root, Unqueued and Cancel from it. So must a fork's Original. For wake, see Claim.
	Create(ctx context.Context, run Run, first Change, wake func()) (Writer, error)

	// Claim makes the caller the run's one writer, and its state Running. It fails with
	// ErrOwned while a live process holds the run, and with ErrEnded once that has Ended:
	// a worker that comes late must not make it look busy. The store keeps the lease alive until
	// the Writer gives the run up. Until then it calls wake, which must not block,
	// whenever Writer.Inbox may have news; what was there before the claim is not news.
	Claim(ctx context.Context, id string, wake func()) (Writer, error)
	// Reopen is Claim that also takes a run which has Ended, unless its thread has a later
	// run. It then fails with ErrThread.
	Reopen(ctx context.Context, id string, wake func()) (Writer, error)

	// Get returns a run's index row.
	Get(ctx context.Context, id string) (Run, error)
	// List returns index rows, the latest created first.
	List(ctx context.Context, f Filter) ([]Run, error)
	// Events returns up to limit events with Seq above after, in order. Zero is no limit.
	// Under a limit, it also stops at the event that brings their Data to EventPageBytes.
	Events(ctx context.Context, id string, after int64, limit int) ([]Event, error)
	// Snapshot returns what Change.Snapshot last stored with a run, or fails with ErrNotFound. It is only
	// a cache, so a store may drop it at any time, and must when it deletes the run.
	Snapshot(ctx context.Context, id string) ([]byte, error)
	// Watch calls changed, which must not block, soon after any process creates or changes
	// a run in the tree under root. Calls may be merged or spurious.
	Watch(root string, changed func()) (stop func())

	// Waits returns waits, the latest opened first.
	Waits(ctx context.Context, f WaitFilter) ([]Wait, error)
	// Answer leaves an answer in the inbox of the wait's run, and makes the run Ready if it
	// is Parked. The first answer stands: a later one, or one to a closed wait, gets ErrAnswered.
	Answer(ctx context.Context, waitID string, answer []byte) error
	// Send leaves a message in a run's inbox, and makes the run Ready if it is Parked. If the store has
	// had the same ID and Data before, for any run, it does nothing and reports a repeat. It fails with
	// ErrExists if only the ID is the same, with ErrNoRoom once the run has had MaxMessages, and with ErrEnded
	// if the run has been asked to stop, or its latest change was to Ended (though it has been claimed since).
	Send(ctx context.Context, id string, m Message) (repeat bool, err error)
	// Cancel asks every run in the subtree under id that has not Ended to stop, and makes
	// the Parked ones Ready. The request stands until the run has Ended.
	Cancel(ctx context.Context, id string) error

	// Delete removes top-level runs, their descendants, waits and messages, all or nothing. It takes
	// the rows that Get or List returned, and checks them in the transaction that removes them.
	// It fails with ErrInUse if a run in those trees has not Ended, if a row's Seq or Created is
	// no longer the stored one, if part of a thread would stay, or if a fork would lose its Original.
	Delete(ctx context.Context, runs ...Run) error

	// Close releases the store. Runs still held count as having a dead owner.
	Close() error
}

// Writer is the right to append to one run. It is used by one goroutine at a time.
type Writer interface {
	// Run returns the index row as it was just before the claim, or as created.
	Run() Run
	// Append applies a change atomically, or fails with ErrLost. A change to any state
	// but Running gives the run up. One to Parked leaves the run Ready instead if its
	// inbox is not empty. It fails with ErrExists if a new wait or record is not new, with
	// ErrTooLarge past 128 MiB, and with ErrUnread if it is CaughtUp or to Ended, and would
	// leave a message in the inbox. After those three the Writer still holds the run.
	Append(ctx context.Context, c Change) error
	// Inbox returns what others have left for the run, or fails with ErrLost.
	Inbox(ctx context.Context) (Inbox, error)
	// Reserve is Ledger.Reserve for a call of this run, and fails with ErrLost as Append does.
	Reserve(ctx context.Context, hold Hold, limits []Limit) error
	// Holds returns the run's holds, those of its earlier writers included.
	Holds(ctx context.Context) ([]Hold, error)
	// Abandon gives the run up without a write, as if the process had died. It does
	// nothing once the run is given up.
	Abandon()
}

// Inbox is what a run has been told and has not yet journaled.
type Inbox struct {
	Cancel   bool
	Answers  []Answer  // to its waits that are not closed
	Messages []Message // the oldest first
}

// Message is something that a run has been sent since it started.
type Message struct {
	ID   string
	Data []byte
}

// MaxMessages is how many messages one run may be sent.
const MaxMessages = 100

// Answer is the reply to one wait.
type Answer struct {
	Wait string
	Data []byte
}

// EventPageBytes bounds a page of events, but for the last one in it.
const EventPageBytes = 256 << 10

// Event is one journal entry. Seq counts from 1 with no gaps.
type Event struct {
	Seq  int64
	Time time.Time // kept to the microsecond
	Type string
	Data []byte // kept byte for byte
}

// Records holds what belongs to no run: memories, tokens, unsent webhook events. Scopes do not mix.
type Records interface {
	// Record returns one record.
	Record(ctx context.Context, scope, key string) (Record, error)
	// PutRecord writes r if the stored version is r.Version (zero: there is none yet),
	// and fails with ErrExists otherwise. It returns r with its Ordinal and new Version.
	PutRecord(ctx context.Context, r Record) (Record, error)
	// DeleteRecord removes a record, or fails with ErrNotFound.
	DeleteRecord(ctx context.Context, scope, key string) error
	// FindRecords returns the records of one scope that q selects.
	FindRecords(ctx context.Context, q RecordQuery) ([]Record, error)
	// CountRecords returns how many records a scope holds.
	CountRecords(ctx context.Context, scope string) (int, error)
}

// Record is a value under a key.
type Record struct {
	Scope, Key string
	Value      []byte
	Terms      []string // the words that find it, repeats included; written, never read back
	Version    int64    // 1 when created, and one more for each write
	Ordinal    int64    // its place in the order of creation in its scope, from 1; never reused
}

// RecordQuery selects records.
type RecordQuery struct {
	Scope string
	// Terms, if any, selects records that have one of them, ranked by BM25 (k1 1.2, b 0.75)
	// with the older first on a tie. Otherwise the order is newest first, or Oldest first.
	Terms  []string
	Oldest bool
	Limit  int // zero is no limit
}
