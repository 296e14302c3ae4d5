package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestInitHidesNoOtherPack(t *testing.T) {
	u := newUser(t)
	u.write("agent.package.json", "{}")
	u.troupe(2, "init").says("agent.package.json already exists")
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
