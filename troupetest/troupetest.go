// Package troupetest runs a pack's saved tests from go test.
package troupetest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/replay"
)

// Run replays each test in the tests folder of the pack at path, as a parallel subtest named
// after its file. Like troupe test, it needs no key, server or network. A pack without tests fails.
//
//	func TestAgents(t *testing.T) { troupetest.Run(t, "./agents") }
func Run(t *testing.T, path string) {
	t.Helper()
	suite, err := replay.Open(replay.Options{App: app.Options{Path: path, Warn: func(message string) { t.Log(message) }}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(suite.Close)
	files, err := replay.Find(suite.Dir())
	if err != nil {
		t.Fatal(err)
	}
	if len(files) == 0 {
		t.Fatalf("%s has no tests: troupe runs save writes one", suite.Dir())
	}
	for _, file := range files {
		name := strings.TrimPrefix(file, suite.Dir()+string(filepath.Separator))
		t.Run(filepath.ToSlash(strings.TrimSuffix(name, filepath.Ext(name))), func(t *testing.T) {
			t.Parallel()
			result := suite.Run(t.Context(), file)
			for _, note := range result.Notes {
				t.Log(note)
			}
			if !result.Passed {
				t.Error("\n" + result.Explain())
			}
		})
	}
}
