package troupetest_test

import (
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/troupetest"
)

func TestEveryExampleReplaysItsSavedRuns(t *testing.T) {
	folders, err := filepath.Glob("../examples/*/tests")
	if err != nil || len(folders) == 0 {
		t.Fatalf("no example has tests: %v", err)
	}
	for _, folder := range folders {
		pack := filepath.Dir(folder)
		t.Run(filepath.Base(pack), func(t *testing.T) { troupetest.Run(t, pack) })
	}
}
