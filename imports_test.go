package troupe_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/troupe/troupe"

// group is a part of the tree, and what it may import from this module. A name stands for a folder
// and all below it. Folders under internal/ go without that prefix, and the module's root is ".".
type group struct {
	folder string
	may    []string
}

// everywhere is what any group may import: the three seams, and the small helpers.
var everywhere = []string{"model", "tool", "store", "text", "ctxtime", "version"}

// shared is the part of the engine that knows nothing of runs.
var shared = []string{"engine/contract", "engine/policy", "engine/redact"}

// groups is an allow-list. A package belongs to the first group that holds it, and may import
// the rest of that group. A package in no group fails the test.
var groups = []group{
	{"model", nil},
	{"tool", nil},
	{"store", nil},
	{"text", nil},
	{"ctxtime", nil},
	{"version", nil},
	{"mcpwire", nil},

	{"engine", nil},
	{"models", shared},
	{"tools", append([]string{"mcpwire"}, shared...)},
	{"stores", nil},
	{"pack", append([]string{"models/provider"}, shared...)},

	{"app", []string{"engine", "models", "tools", "stores", "pack"}},
	{"service", []string{"engine", "app", "pack"}},
	{"replay", []string{"engine", "app", "pack", "models", "stores"}},
	{"eval", []string{"engine", "app", "pack", "service", "replay"}},

	// A front end reaches runs only through the service.
	{"front/web", frontEnd()},
	{"front/httpapi", frontEnd()},
	{"front/gateway", frontEnd()},
	{"front/agui", frontEnd()},
	{"front/library", []string{"service"}},
	{"front/mcphost", frontEnd()},
	{"front/hooks", frontEnd()},
	{"front/slackapp", []string{"service", "engine/journal", "pack"}},

	// These put a process together from the parts.
	{"front/daemon", composer},
	{"front/pmcp", composer},
	{"front/cli", composer},
	{".", composer},
	{"troupetest", composer},
	{"troupehttp", []string{".", "service", "front"}},
	{"cmd", []string{"front/cli"}},

	{"tests", append([]string{"."}, composer...)},
	{"bench", []string{".", "tests", "pack", "replay", "eval"}},
	{"examples", []string{".", "troupehttp"}},
}

var composer = []string{"engine", "models", "tools", "stores", "mcpwire", "pack", "app", "service", "replay", "eval", "front"}

func frontEnd() []string { return []string{"service", "engine/journal", "mcpwire", "front/web"} }

func holds(folder, pkg string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

func shortName(importPath string) string {
	if importPath == module {
		return "."
	}
	return strings.TrimPrefix(strings.TrimPrefix(importPath, module+"/"), "internal/")
}

// imports returns what each package of the module imports, tests apart.
func imports(t *testing.T) map[string][]string {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		all[shortName(fields[0])] = fields[1:]
	}
	return all
}

func TestEachPackageImportsOnlyWhatItsGroupMay(t *testing.T) {
	for pkg, imported := range imports(t) {
		i := slices.IndexFunc(groups, func(g group) bool { return holds(g.folder, pkg) })
		if i < 0 {
			t.Errorf("%s is in no group: move it into one, or add a group here and in docs/architecture.md", pkg)
			continue
		}
		allowed := slices.Concat(everywhere, groups[i].may, []string{groups[i].folder})
		for _, path := range imported {
			other := shortName(path)
			if holds(module, path) && !slices.ContainsFunc(allowed, func(folder string) bool { return holds(folder, other) }) {
				t.Errorf("%s imports %s, which the group %s may not", pkg, other, groups[i].folder)
			}
		}
	}
}

func TestThePackagesThatDecideDoNoIO(t *testing.T) {
	all := imports(t)
	for _, pure := range []string{"engine/loop", "engine/window", "engine/policy", "engine/budget"} {
		if len(all[pure]) == 0 {
			t.Errorf("%s was not found", pure)
		}
		for _, pkg := range all[pure] {
			top, _, _ := strings.Cut(pkg, "/")
			if slices.Contains([]string{"os", "net", "io", "sync", "context", "log", "syscall"}, top) || strings.Contains(pkg, "rand") {
				t.Errorf("%s imports %s", pure, pkg)
			}
		}
	}
}

// What a package links, it initialises at every start.
func TestTheLibraryLinksNothingThatOnlyServingNeeds(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range strings.Fields(string(out)) {
		for _, heavy := range []string{"front/httpapi", "service/telemetry", "github.com/yuin/goldmark", "go.opentelemetry.io", "github.com/slack-go"} {
			if holds(heavy, shortName(path)) {
				t.Errorf("package troupe links %s", path)
			}
		}
	}
}

func TestAFileToolLinksNoHTTPServer(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "./internal/tools/builtin/teamfs").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range strings.Fields(string(out)) {
		if pkg := shortName(path); holds("net/http", pkg) || holds("front", pkg) || holds("engine/runner", pkg) {
			t.Errorf("tools/builtin/teamfs links %s", pkg)
		}
	}
}
