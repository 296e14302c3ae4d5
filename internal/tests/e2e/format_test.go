package e2e

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
)

// The folder holds what the first release stored: a team's finished run on the thread "t",
// with a memory; another whose child waits for an approval; their journals as that release
// printed them; and a saved test. No later version may change it.
func TestFirstFormatOpensWhole(t *testing.T) {
	fixture := filepath.Join(checkout, "internal", "tests", "e2e", "testdata", "format1")
	u := newUser(t).set("TROUPE_PACK=" + filepath.Join(fixture, "pack"))
	if err := os.WriteFile(filepath.Join(u.dataDir, "troupe.db"), gunzip(t, filepath.Join(fixture, "troupe.db.gz")), 0o600); err != nil {
		t.Fatal(err)
	}

	var events []map[string]any
	for _, run := range decode[[]runner.Result](t, u.troupe(0, "runs", "list", "--children", "--json").stdout.String()) {
		for line := range strings.Lines(u.troupe(0, "runs", "show", run.ID, "--events").stdout.String()) {
			events = append(events, decode[map[string]any](t, line))
		}
	}
	stored := strings.Split(strings.TrimSpace(string(gunzip(t, filepath.Join(fixture, "events.jsonl.gz")))), "\n")
	if len(events) != len(stored) {
		t.Fatalf("%d of %d events are there", len(events), len(stored))
	}
	for i, line := range stored {
		if !holds(events[i], decode[map[string]any](t, line)) {
			t.Errorf("an event reads as %v, and was %s", events[i], line)
		}
	}

	var tokens int
	for _, run := range decode[[]runner.Result](t, u.troupe(0, "runs", "list", "--json").stdout.String()) {
		tokens += run.Usage.InputTokens + run.Usage.OutputTokens
	}
	spent := decode[service.Spending](t, u.troupe(0, "spending", "--since", "2026-01-01", "--json").stdout.String()).Total
	if spent.Runs != 2 || tokens == 0 || spent.Usage.InputTokens+spent.Usage.OutputTokens != tokens {
		t.Errorf("the ledger has %+v, and the two runs used %d tokens", spent, tokens)
	}

	u.troupe(0, "approvals", "approve", "last", "--resume").says("It is 42.")
	u.troupe(0, "run", "--thread", "t", "recall").says("Buy oat milk")
	u.troupe(0, "test").says("1 passed")
}

// holds reports whether a JSON value has all that another has. It may have gained fields.
func holds(now, then any) bool {
	switch then := then.(type) {
	case map[string]any:
		fields, ok := now.(map[string]any)
		for name, value := range then {
			ok = ok && holds(fields[name], value)
		}
		return ok
	case []any:
		items, ok := now.([]any)
		ok = ok && len(items) == len(then)
		for i := range then {
			ok = ok && holds(items[i], then[i])
		}
		return ok
	}
	return now == then
}

func gunzip(t *testing.T, path string) []byte {
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	r, err := gzip.NewReader(f)
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
