package store

import (
	"time"

	"github.com/troupe/troupe/model"
)

// State says who may act on a run.
type State string

// The states.
const (
	Ready   State = "ready"   // any worker may take it
	Running State = "running" // one process holds it
	Parked  State = "parked"  // it needs an answer, or its WakeAt
	Ended   State = "ended"
)

// Run is the index row of a journal: enough to list and schedule a run without reading it.
type Run struct {
	ID    string
	Pack  string
	Agent string
	Team  string // if Agent is a team's member, the team, which pays even where the member runs alone
	Owner string // the user who started it; may be empty

	// A thread is named by Pack, Owner and Thread together.
	Thread   string
	Previous string // the run before it in the thread

	Parent string // empty for a top-level run
	Root   string // its own ID for a top-level run

	Original string // for a fork, the run that it was made from and still reads

	// Unqueued keeps the run from the Queue, so that it is claimed only by a process that is asked for it by ID.
	Unqueued bool

	State     State
	Status    string // as the last Change gave it; for display and filtering
	Orphaned  bool   // Running, but its owner is dead or its lease has run out
	Cancel    bool   // Store.Cancel has asked it to stop
	WakeAt    time.Time
	Seq       int64
	Turns     int
	ToolCalls int
	Usage     model.Usage // its own and its descendants'
	Summary   []byte
	Created   time.Time // of its first event
	Updated   time.Time // of its last event
}

// Change is one atomic step of a run.
type Change struct {
	Events []Event // may be empty; each Seq goes on from the last, or is zero to be numbered

	State     State
	Status    string
	WakeAt    time.Time // for Parked; zero is never
	Turns     int
	ToolCalls int
	Summary   []byte // nil keeps the last
	Snapshot  []byte // if set, takes the place of any that a run of its thread has; ignored outside a thread
	Unqueue   bool   // makes the run Unqueued from now on

	Charges []Charge // booked in the ledger, and added to the Usage of the run and of each ancestor
	Release []string // its own holds that are over

	Open    []Wait   // new waits; the store sets their Run, Root, Pack and Owner
	Close   []string // its own waits that are over, applied after Open
	Answers []Answer // given as by Store.Answer, to other runs; one that comes too late is dropped
	Records []Record // new records

	Taken    []string // the messages of its inbox that Events has journaled, each once
	CaughtUp bool     // the change is made only if no other message is in the inbox
}

// Filter selects runs. Zero fields select all.
type Filter struct {
	Pack     string
	Agent    string
	Owner    *string
	Thread   string
	Root     string // the whole tree under this top-level run, itself included
	TopLevel bool
	IDPrefix string
	States   []State
	Statuses []string
	Busy     *Busy  // only the runs of trees that are busy
	Before   string // created before this run, for paging; none if there is no such run
	Limit    int
	MaxBytes int // the list stops at the row that brings their summaries to this size
}

// Busy says which trees are busy: those with a run that is Ready, Running, or Parked past its WakeAt.
type Busy struct {
	// Status also counts a run that is Parked with this status, and with a WakeAt that is yet to come.
	Status string
}

// Wait is something that a run is waiting for. It is kept after it closes, so that a
// late answer can be told from a wrong ID.
type Wait struct {
	ID    string
	Run   string
	Root  string
	Pack  string
	Owner string
	Kind  string
	Role  string
	Data  []byte

	Opened time.Time
	Answer []byte // nil until answered; dropped when the wait closes
	Closed bool
}

// WaitFilter selects waits. Zero fields select all.
type WaitFilter struct {
	Pack     string
	Root     string
	IDPrefix string
	Kinds    []string
	Pending  bool // neither answered nor closed
	// For, if set, selects only waits that this user owns or that name one of their roles.
	For    *User
	Before string // opened before this wait, for paging
	Limit  int
	// MaxBytes stops the list at the wait that brings their Data to this size.
	MaxBytes int
}

// User is someone who may see waits.
type User struct {
	Name  string
	Roles []string
}
