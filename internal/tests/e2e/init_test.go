package e2e

import (
	"cmp"
	"slices"
	"strings"
	"testing"
)

func TestInitHidesNoOtherPack(t *testing.T) {
	u := newUser(t)
	u.write("agent.package.json", "{}")
	u.troupe(2, "init").says("agent.package.json already exists")
}

func TestInitKeepsSecretsOutOfGitAndLosesNoLine(t *testing.T) {
	for _, c := range []struct{ before, dataDir, want string }{
		{"", "", ".env\n"},
		{"dist", "", "dist\n.env\n"},
		{".env.local\n", "", ".env.local\n.env\n"},
		{"/.env\r\ndist", "", "/.env\r\ndist"},
		{"!.env\n", "", "!.env\n"},
		{"", "hello/state", ".env\n/state/\n"},
		{"", "runs[1]", ".env\n/runs\\[1]/\n"},
		{"", "hello", ".env\n"},
		{"", "../state", ".env\n"},
	} {
		u := newUser(t)
		if c.before != "" {
			u.write("hello/.gitignore", c.before)
		}
		u.troupe(0, "init", "hello", "--data-dir", cmp.Or(c.dataDir, t.TempDir()))
		if got := u.read("hello/.gitignore"); got != c.want {
			t.Errorf("%#v gave %q", c, got)
		}
	}
}

func TestCommandsThatWriteAPackListItsFilesAsJSON(t *testing.T) {
	for args, file := range map[string]string{"init hello": "troupe.yaml", "agent new hello": "agent.package.json"} {
		wrote := decode[struct {
			Dir   string
			Files []string
		}](t, newUser(t).troupe(0, append(strings.Fields(args), "--json")...).stdout.String())
		if wrote.Dir != "hello" || !slices.Contains(wrote.Files, file) {
			t.Errorf("%s gave %+v", args, wrote)
		}
	}
}
