package store

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/troupe/troupe/model"
)

// Slot is the ledger's unit of time. An hour, a day or a month begins with a slot in every time zone.
const Slot = 15 * time.Minute

// Ledger keeps what model calls have used, and what those in flight may yet use. Deleting a run
// takes nothing out of it, and no read grows with the number of runs.
//
// A run reserves and settles through its Writer. Reserve and Settle are for calls that have no run.
type Ledger interface {
	// Balances returns the balance of each account, in order.
	Balances(ctx context.Context, accounts []Account) ([]Balance, error)
	// Reserve stores a hold if, with it, no account has spent and held more than its limit.
	// Otherwise it fails with ErrNoRoom. Reservations from all processes take turns.
	Reserve(ctx context.Context, payer Payer, hold Hold, limits []Limit) error
	// Settle releases a hold, if one is named, and makes a charge, both or neither.
	Settle(ctx context.Context, payer Payer, holdID string, charge Charge) error
	// Spending returns what an account over time has spent before until, with one entry
	// for each user, agent and model, in that order. Lost holds count as estimated usage.
	Spending(ctx context.Context, account Account, until time.Time) ([]Entry, error)
	// RenameUser books all of a user's charges and holds in a pack to a name that has none, all or nothing.
	RenameUser(ctx context.Context, pack, from, to string) error
}

// Payer is whom a charge is booked to. For a run, [PayerOf] says who that is.
type Payer struct {
	Pack  string
	User  string
	Agent string
}

// EvaluationSuffix follows a pack's name in the runs of its evaluations. No worker or webhook of the pack
// meets those, and its admins only read them, so none goes on under another model, or with writes allowed.
const EvaluationSuffix = "/eval"

// PayerOf returns who pays for a top-level run and its descendants: its pack, owner, and team or agent.
// An evaluation spends its pack's budgets, but not those of the users whom its cases name.
func PayerOf(top Run) Payer {
	agent := cmp.Or(top.Team, top.Agent)
	if pack, isEvaluation := strings.CutSuffix(top.Pack, EvaluationSuffix); isEvaluation {
		return Payer{Pack: pack, Agent: agent}
	}
	return Payer{Pack: top.Pack, User: top.Owner, Agent: agent}
}

// Charge is what one model call used.
type Charge struct {
	Time  time.Time // the present, give or take a few minutes
	Model string
	Usage model.Usage
}

// Hold is the most that a model call in flight may use.
//
// A hold is lost once nobody is left to settle it: its process has died, or its run is Orphaned
// or Ended. The call may have used all of it, so a lost hold counts as spent at its Time.
type Hold struct {
	ID string
	Charge
}

// Account selects charges and holds: those of a run and its descendants, or those of a pack over time.
type Account struct {
	Run string // if set, the other fields are ignored

	Pack  string    // empty is all packs
	User  *string   // nil is all users
	Agent *string   // nil is all agents
	Since time.Time // counts from the start of its Slot
}

// Amount is what a limit bounds.
type Amount struct {
	Tokens  int // input and output
	CostUSD float64
}

// AmountOf returns what a usage counts for.
func AmountOf(u model.Usage) Amount { return Amount{u.InputTokens + u.OutputTokens, u.CostUSD} }

// Add returns the sum of two amounts.
func (a Amount) Add(b Amount) Amount { return Amount{a.Tokens + b.Tokens, a.CostUSD + b.CostUSD} }

// Balance is where an account stands. Spent never falls, but for a lost hold that is settled for less.
type Balance struct {
	Spent Amount // lost holds included
	Held  Amount // by calls in flight, whenever they began
}

// Limit bounds an account. A zero field of Max is no bound.
type Limit struct {
	Account
	Max Amount
}

// Entry is a line of a report on spending.
type Entry struct {
	User  string
	Agent string
	Model string // empty on the line that counts Runs
	Runs  int    // top-level runs begun
	Usage model.Usage
}
