//go:build unix

package e2e

import (
	"strings"
	"testing"
)

const rememberingPack = `
name: notes
models: {m: {provider: script, replies: [{call: {tool: mem__add, arguments: {text: oat milk}}}, "{{ last }}"]}}
servers: {mem: {builtin: mem-mcp}, fs: {builtin: team-fs}}
agents: {a: {tools: [mem__add, fs__read]}}
teams: {desk: {entry: a, builtins: [mem-mcp, team-fs]}}
`

func TestABuiltInUnderItsOwnNameHasTheDocumentedToolNames(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", rememberingPack)
	if list := u.troupe(0, "tools", "list").says("mem__add", "fs__read").String(); strings.Contains(list, "mem__mem__") {
		t.Error(list)
	}
	u.troupe(0, "check")
	for _, name := range []string{"a", "desk"} { // the team brings the same tools
		if r := u.troupe(0, "run", "-a", name, "--json", "Note it.").result(); r.ToolCalls != 1 {
			t.Errorf("%s: %+v", name, r)
		}
	}
	u.troupe(0, "tools", "call", "mem__search", `{"query": "oat"}`).says("oat milk")
}

func TestASavedTestWithADoubledPrefixStillPasses(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", rememberingPack)
	u.write("tests/old.yaml", `
version: 1
agent: a
input: Note it.
turns:
  - calls: [{tool: mem__mem__add, arguments: {text: oat milk}, result: saved}]
  - text: Done.
expect: {calls: [mem__mem__add]}
tools: [{name: mem__mem__add, idempotent: true}]
`)
	u.troupe(0, "test").says("1 passed")
}
