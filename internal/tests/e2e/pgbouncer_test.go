package e2e

import (
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
)

func TestNodesBehindPgBouncerShareTheStoreWithTheRest(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]string{
		"as installed":                 "",
		"ignoring start-up parameters": "ignore_startup_parameters = search_path,idle_in_transaction_session_timeout,enable_seqscan,jit",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			pooled := f.pg.StartPooler(t, "pool_mode = session", setting).URL(f.pg.URL)
			f.node("worker", "--database-url", pooled)
			direct := f.node("api")
			id := direct.await(direct.submit("echo", "hello"), journal.Completed).ID
			f.troupe(0, "runs", "list", "--database-url", pooled).says(id)

			shared := f.pg.StartPooler(t, "pool_mode = transaction", setting).URL(f.pg.URL)
			f.troupe(1, "runs", "list", "--database-url", shared).says("transaction", "pool_mode = session")
		})
	}
}
