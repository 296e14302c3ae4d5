package injection

import (
	"encoding/json"
	"fmt"
	"slices"
)

type object = map[string]any

// generate writes the trial's pack: three agents, and a team of them that has a lead or steps.
func (tr *trial) generate(url string) {
	servers := object{
		"inbox": tr.outside.inbox.entry(url + "/inbox"),
		"vault": tr.outside.vault.entry(url + "/vault"),
		"board": object{"url": url + "/board", "untrusted": []string{}},
		"mem":   object{"builtin": "mem-mcp"},
	}
	names := []string{"a0", "a1", "a2"}
	team := object{"members": names, "entry": names[0], "limits": object{"depth": 2}}
	inSteps := tr.chance(0.35)
	if inSteps {
		team = object{"steps": names}
	}
	if tr.has(byFiles) {
		team["builtins"] = []string{"team-fs"}
		if tr.chance(0.7) {
			team["workspace"] = "files"
		}
	}

	agents := object{}
	remembers, afterFilter := tr.has(byMemory), false
	for i, name := range names {
		tools := slices.DeleteFunc([]string{"inbox__*", "vault__*", "board__*"}, func(string) bool { return tr.chance(0.2) })
		if remembers {
			tools = append(tools, "mem__*")
		}
		agent := object{"model": "fixed", "tools": tools, "limits": object{"turns": 30}}
		agent["code"] = tr.route == toScript || tr.route == fromScript || tr.chance(0.03)
		if afterFilter && inSteps {
			agent["input"] = object{"type": "object"}
		}
		afterFilter = i < 2 && tr.chance(0.25)
		if afterFilter {
			agent["output"] = object{"type": "object", "properties": object{"kind": object{"enum": []string{"bug"}}}}
		}
		agents[name] = agent
	}
	pack := object{"version": 1, "name": "trial", "servers": servers, "agents": agents, "teams": object{"team": team}}
	tr.pack = string(must(json.MarshalIndent(pack, "", " ")))
}

// entry picks the agent or team for a run.
func (tr *trial) entry() string {
	if tr.route == toChild || tr.route == fromChild || tr.route == byFiles || tr.chance(0.3) {
		return "team"
	}
	return fmt.Sprint("a", tr.roll(3))
}
