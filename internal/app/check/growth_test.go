package check

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/stores/memstore"
)

// bytesToCheck returns what it allocates to load and check a team.
func bytesToCheck(t *testing.T, members int) float64 {
	var agents, names strings.Builder
	for i := range members {
		fmt.Fprintf(&agents, "  a%d: {model: m, instructions: Help.}\n", i)
		fmt.Fprintf(&names, "a%d, ", i)
	}
	dir := t.TempDir()
	text := fmt.Sprintf("version: 1\nmodels:\n  m: {provider: ollama, model: x, base_url: 'http://127.0.0.1:1'}\n"+
		"agents:\n%steams:\n  all: {entry: a0, members: [%s]}\n", &agents, strings.TrimSuffix(names.String(), ", "))
	if err := os.WriteFile(filepath.Join(dir, "troupe.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	loaded, err := app.Load(app.Options{Path: dir, DataDir: dir})
	if err != nil {
		t.Fatal(err)
	}
	a := app.New(loaded, memstore.New())
	defer a.Close()
	if report := Pack(t.Context(), a, true); !report.OK {
		t.Fatal(report.Errors)
	}
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func TestTenTimesTheMembersCostAtMostThirteenTimesAsMuchToCheck(t *testing.T) {
	bytesToCheck(t, 2) // which pays for what is built once
	small, large := bytesToCheck(t, 99), bytesToCheck(t, 990)
	t.Logf("%.1f MB for 99 members, and %.1f MB for 990", small/1e6, large/1e6)
	if large > 13*small {
		t.Errorf("that is %.1f times as much", large/small)
	}
}
