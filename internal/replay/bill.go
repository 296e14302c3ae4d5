package replay

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
)

// bill has the pack pay for the real model calls of one playing, as it does for an evaluation's.
// The runs and their own limits stay in memory, and the budgets are those of the pack's ledger.
type bill struct {
	ledger store.Ledger

	mu      sync.Mutex
	holds   map[string]billedHold // those that are open in the ledger
	refusal string                // of the budget that has stopped a run, if one has
}

type billedHold struct {
	store.Hold
	payer store.Payer
}

// paidRunner returns a runner whose calls go on the playback's bill.
func (pb *playback) paidRunner(config runner.Config) *runner.Runner {
	config.Budgets = pb.suite.app.Budgets()
	config.Store = billedStore{config.Store, pb.bill}
	r := runner.New(config)
	r.Observe("", runner.Observer{Event: pb.bill.observe})
	return r
}

func (b *bill) observe(e journal.Event) {
	if end, ok := e.Body.(*journal.RunEnded); ok && end.Budget != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.refusal = end.Error.Message
	}
}

// close charges in full each call that was cut off, and returns the refusal of a budget, if there was one.
func (b *bill) close(ctx context.Context) (refusal string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, hold := range b.holds {
		hold.Usage.Estimated = true
		err = errors.Join(err, b.ledger.Settle(context.WithoutCancel(ctx), hold.payer, id, hold.Charge))
	}
	clear(b.holds)
	return b.refusal, err
}

// billedStore is a store in memory whose accounts over time are the pack's.
type billedStore struct {
	store.Store
	bill *bill
}

func (s billedStore) Balances(ctx context.Context, accounts []store.Account) (balances []store.Balance, err error) {
	for _, account := range accounts {
		ledger := s.bill.ledger
		if account.Run != "" {
			ledger = s.Store
		}
		balance, err := ledger.Balances(ctx, []store.Account{account})
		if err != nil {
			return nil, err
		}
		balances = append(balances, balance...)
	}
	return balances, nil
}

func (s billedStore) Create(ctx context.Context, run store.Run, first store.Change, wake func()) (store.Writer, error) {
	w, err := s.Store.Create(ctx, run, first, wake)
	if w == nil || err != nil {
		return w, err
	}
	return s.billed(ctx, w)
}

func (s billedStore) Claim(ctx context.Context, id string, wake func()) (store.Writer, error) {
	w, err := s.Store.Claim(ctx, id, wake)
	if err != nil {
		return nil, err
	}
	return s.billed(ctx, w)
}

func (s billedStore) billed(ctx context.Context, w store.Writer) (store.Writer, error) {
	top, err := s.Get(ctx, w.Run().Root)
	return billedWriter{w, s, store.PayerOf(top)}, err
}

type billedWriter struct {
	store.Writer
	store billedStore
	payer store.Payer
}

func (w billedWriter) Reserve(ctx context.Context, hold store.Hold, limits []store.Limit) error {
	b := w.store.bill
	b.mu.Lock()
	defer b.mu.Unlock()
	own := slices.DeleteFunc(slices.Clone(limits), func(l store.Limit) bool { return l.Run == "" })
	budgets := slices.DeleteFunc(slices.Clone(limits), func(l store.Limit) bool { return l.Run != "" })
	if err := w.Writer.Reserve(ctx, hold, own); err != nil {
		return err
	}
	if err := b.ledger.Reserve(ctx, w.payer, hold, budgets); err != nil {
		return errors.Join(err, w.store.Settle(ctx, w.payer, hold.ID, store.Charge{}))
	}
	b.holds[hold.ID] = billedHold{hold, w.payer}
	return nil
}

// Append books the charges before it releases their holds, so that their room is never free in between.
func (w billedWriter) Append(ctx context.Context, c store.Change) error {
	b := w.store.bill
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := w.Writer.Append(ctx, c); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	for _, charge := range c.Charges {
		if err := b.ledger.Settle(ctx, w.payer, "", charge); err != nil {
			return err
		}
	}
	for _, id := range c.Release {
		if err := b.ledger.Settle(ctx, w.payer, id, store.Charge{}); err != nil {
			return err
		}
		delete(b.holds, id)
	}
	return nil
}
