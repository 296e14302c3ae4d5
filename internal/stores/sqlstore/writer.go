package sqlstore

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// writer owns its run while the row has its epoch and a holder.
type writer struct {
	store     *Store
	row       store.Run
	n         int64
	epoch     int64
	ancestors []int64  // parent first
	lineage   []string // its own ID, and then theirs
	payer     store.Payer
	unwatch   func()
	gone      bool

	// The row as of the last commit.
	seq     int64
	status  string
	updated time.Time
}

func (w *writer) begin(c conn, r runRow) {
	w.row = r.Run
	w.n = r.n
	w.seq = r.Seq
	w.status = r.Status
	w.updated = r.Updated
	w.ancestors = nil
	w.lineage = []string{r.ID}
	top := r.Run
	for id := r.Parent; id != ""; {
		var n int64
		var parent string
		// The last agent and team that this reads are the top-level run's.
		if !c.query(`SELECT n, parent, agent, team FROM runs WHERE id = $1`, id).first(&n, &parent, &top.Agent, &top.Team) {
			break
		}
		w.ancestors = append(w.ancestors, n)
		w.lineage = append(w.lineage, id)
		id = parent
	}
	w.payer = store.PayerOf(top)
}

func (w *writer) advance(c store.Change) {
	w.seq = w.seq + int64(len(c.Events))
	w.status = c.Status
	w.updated = w.updatedBy(c)
}

func (w *writer) updatedBy(c store.Change) time.Time {
	if len(c.Events) == 0 {
		return w.updated
	}
	return storekit.Stamp(c.Events[len(c.Events)-1].Time)
}

func (w *writer) leave() {
	w.gone = true
	w.unwatch()
}

func (w *writer) lost() bool { return w.gone || w.store.closed() }

func (w *writer) Run() store.Run { return w.row }

func (w *writer) Append(ctx context.Context, c store.Change) error {
	if w.lost() {
		return store.ErrLost
	}
	if err := storekit.Check(c, w.seq); err != nil {
		return err
	}
	if err := w.store.write(ctx, appendTimeout, func(t *tx) error { return w.apply(t, c) }); err != nil {
		return err
	}
	w.advance(c)
	if c.State != store.Running {
		w.leave()
	}
	return nil
}

const addUsage = `input_tokens = input_tokens + $2, cached_input_tokens = cached_input_tokens + $3,
	cache_write_tokens = cache_write_tokens + $4, output_tokens = output_tokens + $5, cost_usd = cost_usd + $6,
	estimated = estimated OR $7, unpriced = unpriced OR $8`

func (w *writer) apply(t *tx, c store.Change) error {
	u := storekit.Spent(c)
	// The epoch and the length of the journal fence off a writer that has lost the run.
	updated := t.exec(`UPDATE runs SET `+addUsage+`,
		seq = $9, turns = $10, tool_calls = $11, updated = $12, summary = coalesce($13, summary),
		unread = unread - $16, sealed = $17
		WHERE n = $1 AND epoch = $14 AND seq = $15 AND holder <> '' AND (unread <= $16 OR NOT $18)`,
		w.n, u.InputTokens, u.CachedInputTokens, u.CacheWriteTokens, u.OutputTokens, u.CostUSD, u.Estimated, u.Unpriced,
		w.seq+int64(len(c.Events)), c.Turns, c.ToolCalls, w.updatedBy(c).UnixMicro(), c.Summary, w.epoch, w.seq,
		int64(len(c.Taken)), c.State == store.Ended, storekit.MustCatchUp(c))
	if updated == 0 {
		return w.whyRefused(t)
	}
	takeMessages(t, c.Taken)
	t.roots = append(t.roots, w.row.Root)
	insertEvents(t, w.n, w.seq, c.Events)
	if u != (model.Usage{}) {
		for _, n := range w.ancestors {
			t.send(`UPDATE runs SET `+addUsage+` WHERE n = $1`,
				n, u.InputTokens, u.CachedInputTokens, u.CacheWriteTokens, u.OutputTokens, u.CostUSD, u.Estimated, u.Unpriced)
		}
	}
	putSnapshot(t, w.row, c.Snapshot)
	if err := w.applyWaits(t, c); err != nil {
		return err
	}
	for _, r := range c.Records {
		r.Version = 0
		if _, err := putRecord(t, r); err != nil {
			return err
		}
	}
	w.settle(t, c)
	releaseHolds(t, c.Release...)
	// Many runs share a line of the ledger, so its lock is taken last.
	for _, charge := range c.Charges {
		w.store.charge(t, w.payer, w.n, charge)
	}
	return nil
}

// whyRefused tells the two reasons apart for which apply can match no row.
func (w *writer) whyRefused(c conn) error {
	const held = `SELECT n FROM runs WHERE n = $1 AND epoch = $2 AND seq = $3 AND holder <> ''`
	if c.query(held, w.n, w.epoch, w.seq).first(new(int64)) {
		return store.ErrUnread
	}
	return store.ErrLost
}

func (w *writer) applyWaits(t *tx, c store.Change) error {
	for _, wait := range c.Open {
		wait.Run = w.row.ID
		wait.Root = w.row.Root
		wait.Pack = w.row.Pack
		wait.Owner = w.row.Owner
		wait.Answer = nil
		wait.Closed = false
		if !insertWait(t, wait) {
			return fmt.Errorf("wait %q: %w", wait.ID, store.ErrExists)
		}
	}
	for _, id := range c.Close {
		t.send(`UPDATE waits SET state = 'closed', answer = NULL WHERE id = $1 AND run = $2`, id, w.row.ID)
	}
	for _, a := range c.Answers {
		_ = t.answer(a.Wait, a.Data) // a late answer is dropped
	}
	return nil
}

// settle writes the indexed columns, and only if the change moves them.
func (w *writer) settle(t *tx, c store.Change) {
	if c.Unqueue {
		t.send(`UPDATE runs SET unqueued = TRUE WHERE n = $1`, w.n)
	}
	if c.State == store.Running {
		if c.Status != w.status {
			t.send(`UPDATE runs SET status = $2 WHERE n = $1`, w.n, c.Status)
		}
		return
	}
	var due int64
	switch {
	case c.State == store.Ready, c.State == store.Parked && w.hasInbox(t):
		c.State = store.Ready
		due = t.queue(w.row)
	case c.State == store.Parked && !c.WakeAt.IsZero():
		due = max(c.WakeAt.UnixMicro(), 1)
		t.due = true
	}
	t.send(`UPDATE runs SET state = $2, status = $3, due = $4, cancel = cancel AND $5, holder = '' WHERE n = $1`,
		w.n, string(c.State), c.Status, due, c.State != store.Ended)
}

func (w *writer) hasInbox(c conn) (has bool) {
	c.query(`SELECT cancel OR unread > 0 OR EXISTS (SELECT 1 FROM waits WHERE run = runs.id AND state = 'answered')
		FROM runs WHERE n = $1`, w.n).first(&has)
	return has
}

func (w *writer) Inbox(ctx context.Context) (in store.Inbox, err error) {
	if w.lost() {
		return in, store.ErrLost
	}
	err = w.store.db.read(ctx, appendTimeout, func(c conn) error {
		in = store.Inbox{}
		var unread int64
		const held = `SELECT cancel, unread FROM runs WHERE n = $1 AND epoch = $2 AND holder <> ''`
		if !c.query(held, w.n, w.epoch).first(&in.Cancel, &unread) {
			return store.ErrLost
		}
		if unread > 0 {
			in.Messages = unreadMessages(c, w.row.ID)
		}
		for scan := range c.query(`SELECT id, answer FROM waits WHERE run = $1 AND state = 'answered' ORDER BY n`, w.row.ID) {
			var a store.Answer
			scan(&a.Wait, &a.Data)
			in.Answers = append(in.Answers, a)
		}
		return nil
	})
	return in, err
}

// Abandon keeps trying in the background if it cannot write, since nobody else may take
// a run from a process that is alive.
func (w *writer) Abandon() {
	if w.lost() {
		return
	}
	w.leave()
	w.store.keepTrying(func(t *tx) { t.orphan(`n = $1 AND epoch = $2`, w.n, w.epoch) })
}
