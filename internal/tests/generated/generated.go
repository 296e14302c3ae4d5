// Package generated keeps files that are made from the code, such as the manual's reference, in step with it.
package generated

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the files that are generated from the code")

// Notice heads a generated page.
const Notice = "<!-- Generated from the code. To change it, see CONTRIBUTING.md. -->\n\n"

// Check fails the test unless the file at path holds want. With -update it writes the file instead.
func Check(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		dir, _ := os.Getwd()
		t.Errorf("%s is out of date: run go test -run %s -update in %s", filepath.Base(path), t.Name(), dir)
	}
}

// Header returns the start of a Markdown table.
func Header(columns ...string) string {
	return "\n" + Row(columns...) + strings.Repeat("|---", len(columns)) + "|\n"
}

// Row returns a line of a Markdown table.
func Row(cells ...string) string {
	escape := strings.NewReplacer("|", `\|`, "\n", " ")
	line := "|"
	for _, cell := range cells {
		line += " " + escape.Replace(cell) + " |"
	}
	return line + "\n"
}

// Code returns the words as a list of code spans.
func Code(words ...string) string { return "`" + strings.Join(words, "`, `") + "`" }
