package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/stores/sqlstore"
	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/store"
)

// threadRig is a server with threads to prune, and a view of its store.
type threadRig struct {
	*user
	server *node
	store  store.Store
}

const (
	prunedThreads     = 8
	messagesPerThread = 12
)

func onBothDatabases(t *testing.T, test func(*testing.T, *threadRig)) {
	for _, database := range []string{"SQLite", "Postgres"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			r := &threadRig{user: newUser(t).set("TROUPE_TOKEN=" + soakToken)}
			r.write("troupe.yaml", `{version: 1, name: chat, agents: {echo: {model: echo}},
				models: {echo: {provider: script, replies: [{text: done, repeat: 1000}]}}}`)
			var err error
			if database == "Postgres" {
				url := pgtest.Start(t).URL
				r.set("TROUPE_DATABASE_URL=" + url)
				r.store, err = sqlstore.OpenPostgres(t.Context(), url)
			} else {
				r.store, err = sqlstore.OpenSQLite(t.Context(), r.dataDir)
			}
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = r.store.Close() })
			r.server = listening(r.start("serve", "--addr", "127.0.0.1:0"))
			test(t, r)
		})
	}
}

// message sends one message to a thread, which must be answered.
func (r *threadRig) message(thread int) {
	body := fmt.Sprintf(`{"agent": "echo", "input": "hello", "thread": "t%d"}`, thread)
	status, answer := request(r.t, "POST", r.server.url+"/run", soakToken, body)
	if status != 200 || decode[runner.Result](r.t, answer).Status != journal.Completed {
		r.t.Errorf("a message to thread %d gave %d: %s", thread, status, answer)
	}
}

func (r *threadRig) fillThreads() {
	var wg sync.WaitGroup
	for thread := range prunedThreads {
		wg.Go(func() {
			for range messagesPerThread {
				r.message(thread)
			}
		})
	}
	wg.Wait()
}

func (r *threadRig) runs(thread string) []store.Run {
	runs, err := r.store.List(r.t.Context(), store.Filter{Thread: thread})
	if err != nil {
		r.t.Fatal(err)
	}
	return runs
}

// startPrune returns once the prune has deleted something.
func (r *threadRig) startPrune() *process {
	before := len(r.runs(""))
	prune := r.start("runs", "prune", "--older-than", "0", "--yes")
	for len(r.runs("")) == before {
		if strings.Contains(prune.stderr.String(), "error") {
			r.t.Fatal(prune)
		}
	}
	return prune
}

func TestPruneBesideALiveServerDamagesNoThread(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(_ *testing.T, r *threadRig) {
		for range 3 {
			r.fillThreads()
			prune := r.startPrune()
			r.fillThreads()
			prune.exits(0)
		}
	})
}

func TestAKilledPruneLeavesEachThreadWholeOrGone(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, r *threadRig) {
		r.fillThreads()
		r.startPrune().kill()
		for thread := range prunedThreads {
			if left := len(r.runs(fmt.Sprint("t", thread))); left != 0 && left != messagesPerThread {
				t.Errorf("thread %d has %d of its %d runs", thread, left, messagesPerThread)
			}
			r.message(thread)
		}
	})
}
