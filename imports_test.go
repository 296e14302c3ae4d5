package troupe_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/troupe/troupe"

// layers lists folders from the inside out. A package may import its own layer and those before it.
var layers = [][]string{
	{"model", "tool", "store"},
	{"internal/journal", "internal/suggest"},
	{"internal/loop"},
	{"internal/contract", "internal/redact", "internal/textfile", "internal/terminal"},
	{"internal/runner"},
	nil, // every other package: the implementations of the seams, and what reads a runner
	{"internal/app"},
	{"internal/replay", "internal/teamserve", "internal/walkthrough", "troupetest", "."},
	{"internal/cli", "cmd", "bench", "examples", "internal/e2e"},
}

func layerOf(pkg string) int {
	dir := strings.TrimPrefix(strings.TrimPrefix(pkg, module), "/")
	for i, folders := range layers {
		if slices.ContainsFunc(folders, func(f string) bool { return strings.HasPrefix(dir+"/", f+"/") || f == "." && dir == "" }) {
			return i
		}
	}
	return slices.IndexFunc(layers, func(folders []string) bool { return folders == nil })
}

func imports(t *testing.T) map[string][]string {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		all[fields[0]] = fields[1:]
	}
	return all
}

func TestImportsPointInward(t *testing.T) {
	for pkg, imported := range imports(t) {
		for _, other := range imported {
			if strings.HasPrefix(other, module) && layerOf(other) > layerOf(pkg) {
				t.Errorf("%s imports %s, which lies further out", pkg, other)
			}
		}
	}
}

func TestLoopCanReachNothingOutside(t *testing.T) {
	imported := imports(t)[module+"/internal/loop"]
	for _, pkg := range imported {
		top, _, _ := strings.Cut(pkg, "/")
		if slices.Contains([]string{"os", "net", "io", "sync", "context", "log", "syscall"}, top) || strings.Contains(pkg, "rand") {
			t.Errorf("the loop imports %s", pkg)
		}
	}
	if len(imported) == 0 {
		t.Error("the loop was not found")
	}
}
