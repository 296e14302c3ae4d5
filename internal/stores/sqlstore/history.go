package sqlstore

import (
	"encoding/json"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// bookHistory fills a new ledger from the runs of a store that had none. It is the one place
// where a store looks inside events, and it knows only those of format 1.
func bookHistory(c conn) {
	for after := int64(0); ; {
		roots := scanRuns(c.query(`SELECT `+runColumns+` FROM runs
			WHERE n > $1 AND parent = '' ORDER BY n LIMIT $2`, after, copyPage))
		if len(roots) == 0 {
			return
		}
		for _, root := range roots {
			bookTree(c, root)
			after = root.n
		}
	}
}

func bookTree(c conn, root runRow) {
	payer := store.PayerOf(root.Run)
	book(c, payer, 0, store.Charge{Time: root.Created}, 1)

	tree := scanRuns(c.query(`SELECT `+runColumns+` FROM runs WHERE root = $1`, root.ID))
	own := map[string]int{} // tokens by run, less its descendants'
	for _, r := range tree {
		tokens := store.AmountOf(r.Usage).Tokens
		own[r.ID] += tokens
		own[r.Parent] -= tokens
	}
	for _, r := range tree {
		for _, charge := range chargesOf(c, r, own[r.ID]) {
			book(c, payer, 0, charge, 0)
		}
	}
}

// chargesOf returns a run's model calls from the last back, until they make up the tokens that it paid
// for. Any before those were copied from the run that it is a fork of.
func chargesOf(c conn, r runRow, tokens int) (charges []store.Charge) {
	for scan := range c.query(`SELECT time, data FROM events WHERE key > $1 AND key < $2
		AND type IN ('model.replied', 'model.lent') ORDER BY key DESC`, eventKey(r.n, 0), eventKey(r.n+1, 0)) {
		if tokens <= 0 {
			break
		}
		var at int64
		var data []byte
		scan(&at, &data)
		var event struct {
			Model string
			Usage model.Usage
		}
		_ = json.Unmarshal(data, &event) // a damaged event counts for nothing
		// Format 1 did not tell a free model from one of unknown price.
		event.Usage.Unpriced = event.Usage.CostUSD == 0
		charge := store.Charge{Time: fromMicros(at), Model: event.Model, Usage: event.Usage}
		if storekit.Books(charge) {
			charges = append(charges, charge)
			tokens -= store.AmountOf(event.Usage).Tokens
		}
	}
	return charges
}
