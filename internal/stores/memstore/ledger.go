package memstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// ledger has a line for each slot, payer and model, in the order of their first charge.
type ledger struct {
	lines []*line
	byKey map[lineKey]*line
	holds []storekit.Hold
}

type lineKey struct {
	store.Payer
	slot  time.Time
	model string
}

type line struct {
	lineKey
	entry store.Entry
}

// book adds a charge, and a count of runs begun, to its line.
func (l *ledger) book(payer store.Payer, charge store.Charge, runs int) {
	key := lineKey{payer, storekit.SlotOf(charge.Time), charge.Model}
	if l.byKey[key] == nil {
		l.byKey[key] = &line{key, store.Entry{User: payer.User, Agent: payer.Agent, Model: charge.Model}}
		l.lines = append(l.lines, l.byKey[key])
	}
	entry := &l.byKey[key].entry
	entry.Runs += runs
	entry.Usage = entry.Usage.Add(charge.Usage)
}

func (l *ledger) release(ids ...string) {
	l.holds = slices.DeleteFunc(l.holds, func(h storekit.Hold) bool { return slices.Contains(ids, h.ID) })
}

// entries returns an account's lines before until, or with the zero time all of them.
func (l *ledger) entries(a store.Account, until time.Time) (entries []store.Entry) {
	for _, line := range l.lines {
		inTime := !line.slot.Before(storekit.SlotOf(a.Since)) && (until.IsZero() || line.slot.Before(until))
		if inTime && storekit.Pays(line.Payer, a) {
			entries = append(entries, line.entry)
		}
	}
	return entries
}

func (s *Store) payerOf(r *run) store.Payer {
	top := r.Run
	if r.Parent != "" {
		top.Agent, top.Team = s.runs[r.Root].Agent, s.runs[r.Root].Team
	}
	return store.PayerOf(top)
}

// holds returns every hold, with those of orphaned and ended runs marked as lost.
func (s *Store) holds() []storekit.Hold {
	holds := slices.Clone(s.ledger.holds)
	for i, h := range holds {
		if len(h.Runs) > 0 {
			r := s.runs[h.Runs[0]]
			holds[i].Lost = r == nil || r.Orphaned || r.State == store.Ended
		}
	}
	return holds
}

// Balances implements store.Ledger.
func (s *Store) Balances(_ context.Context, accounts []store.Account) ([]store.Balance, error) {
	s.mu.Lock()
	defer s.unlock()
	return s.balances(accounts), nil
}

func (s *Store) balances(accounts []store.Account) (balances []store.Balance) {
	holds := s.holds()
	for _, a := range accounts {
		balances = append(balances, storekit.Balance(a, s.charged(a), holds))
	}
	return balances
}

func (s *Store) charged(a store.Account) (sum store.Amount) {
	if a.Run == "" {
		for _, entry := range s.ledger.entries(a, time.Time{}) {
			sum = sum.Add(store.AmountOf(entry.Usage))
		}
	} else if r := s.runs[a.Run]; r != nil {
		sum = store.AmountOf(r.Usage)
	}
	return sum
}

// Reserve implements store.Ledger.
func (s *Store) Reserve(_ context.Context, payer store.Payer, hold store.Hold, limits []store.Limit) error {
	s.mu.Lock()
	defer s.unlock()
	return s.reserve(storekit.Hold{Hold: hold, Payer: payer}, limits)
}

func (s *Store) reserve(hold storekit.Hold, limits []store.Limit) error {
	if err := storekit.CheckRoom(hold.Hold, limits, s.balances(storekit.Accounts(limits))); err != nil {
		return err
	}
	if slices.ContainsFunc(s.ledger.holds, func(h storekit.Hold) bool { return h.ID == hold.ID }) {
		return fmt.Errorf("hold %q: %w", hold.ID, store.ErrExists)
	}
	hold.Time = storekit.Stamp(hold.Time)
	s.ledger.holds = append(s.ledger.holds, hold)
	return nil
}

// Settle implements store.Ledger.
func (s *Store) Settle(_ context.Context, payer store.Payer, holdID string, charge store.Charge) error {
	s.mu.Lock()
	defer s.unlock()
	s.ledger.release(holdID)
	if storekit.Books(charge) {
		s.ledger.book(payer, charge, 0)
	}
	return nil
}

// Spending implements store.Ledger.
func (s *Store) Spending(_ context.Context, a store.Account, until time.Time) ([]store.Entry, error) {
	s.mu.Lock()
	defer s.unlock()
	return storekit.Report(a, until, s.ledger.entries(a, until), s.holds()), nil
}

func (w *writer) Reserve(_ context.Context, hold store.Hold, limits []store.Limit) error {
	s := w.store
	s.mu.Lock()
	defer s.unlock()
	if w.run.writer != w {
		return store.ErrLost
	}
	stored := storekit.Hold{Hold: hold, Payer: s.payerOf(w.run)}
	for up := w.run; up != nil; up = s.runs[up.Parent] {
		stored.Runs = append(stored.Runs, up.ID)
	}
	return s.reserve(stored, limits)
}

func (w *writer) Holds(context.Context) (holds []store.Hold, err error) {
	w.store.mu.Lock()
	defer w.store.unlock()
	for _, h := range w.store.ledger.holds {
		if len(h.Runs) > 0 && h.Runs[0] == w.run.ID {
			holds = append(holds, h.Hold)
		}
	}
	return holds, nil
}

// RenameUser implements store.Ledger.
func (s *Store) RenameUser(_ context.Context, pack, from, to string) error {
	s.mu.Lock()
	defer s.unlock()
	for _, line := range s.ledger.lines {
		if line.Pack == pack && line.User == from {
			delete(s.ledger.byKey, line.lineKey)
			line.User, line.entry.User = to, to
			s.ledger.byKey[line.lineKey] = line
		}
	}
	for i, hold := range s.ledger.holds {
		if hold.Pack == pack && hold.User == from {
			s.ledger.holds[i].User = to
		}
	}
	return nil
}
