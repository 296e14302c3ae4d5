package pack

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/text/naming"
)

const editor = `{"name": "editor", "version": "1.2.0", "instructions": "You fix ${prose}.\nWell.", "future": 1,
"llm": {"slot": {"type": "llm_provider", "name": "main-llm", "tested_value": "small"}},
"max_tokens": 2048, "max_iterations": 6, "output_schema": {"type": "object"}, "tool_selection": {"word-list": ["look"]},
"connectors": [{"kind": "range", "name": "word-list", "range": "^1", "component_type": "server"}]}`

const (
	editorRef = `{"kind": "range", "name": "editor", "range": "1", "component_type": "agent"}`
	desk      = `{"name": "desk", "version": "1.0.0", "entry_point": ` + editorRef + `,
"members": [{"agent": ` + editorRef + `, "role": "entry_point"}],
"human_roles": [{"role": "chief", "description": "Signs off", "responsibilities": [], "channel_hints": []}],
"limits": {"max_team_depth": 2, "max_team_total_tokens": 50000, "max_team_wall_clock_seconds": 600, "poll_interval_ms": 500},
"built_in_servers": [{"kind": "range", "name": "team-fs", "range": "*", "component_type": "server"}],
"finalizer_agents": [], "budget_defaults": [], "config_slots": [{"slot": {"type": "secret", "name": "crm"}}]}`
)

func TestAnAgentPackageIsAPack(t *testing.T) {
	fs := files{"agent.package.json": editor}
	p := fs.load(t, with())
	a, m := p.Agents[p.Main], p.Models["main-llm"]
	same(t, []string{a.Description, a.Instructions, a.Model, a.Tools[0].Value, string(a.Output)},
		[]string{"You fix ${prose}.", "You fix ${prose}.\nWell.", "main-llm", "word-list__look", `{"type":"object"}`})
	same(t, a.Limits, Limits{Turns: 6, OutputTokens: 2048})
	same(t, []string{m.Provider, m.Model, m.BaseURL}, []string{"openai-compat", "small", "http://localhost:11434/v1"})
	says(t, p.Servers["word-list"].Unset, "agent.package.json:4:16: no endpoint configured for connector 'word-list'; set WORD_LIST_ENDPOINT")

	for environ, want := range map[string]string{
		"MAIN_LLM=org/big MAIN_LLM_ENDPOINT=http://localhost:1 PMCP_TEAM_MEMBER_LLM_KEY=k": "openai-compat org/big http://localhost:1 k",
		"MAIN_LLM=anthropic MAIN_LLM_MODEL=big":                                            "anthropic big  ",
		"MAIN_LLM=gemini/big":                                                              "gemini big  ",
		"MAIN_LLM=fixed":                                                                   "fixed   ",
	} {
		p := fs.load(t, with(strings.Fields(environ)...))
		m := p.Models["main-llm"]
		same(t, strings.Join([]string{m.Provider, m.Model, m.BaseURL, m.APIKey}, " "), want)
		says(t, p.Warnings, `MAIN_LLM differs from "small"`)
	}
}

func TestATeamPackageIsAPack(t *testing.T) {
	fs := files{"team.package.json": desk, "editor.json": editor}
	team := fs.load(t, with()).Teams["desk"]
	same(t, []string{team.Lead, naming.Slug(team.Members[0].ID), team.Humans[0].Description, team.Builtins[0]}, []string{"editor", "editor__1", "Signs off", "team-fs"})
	same(t, memberIDs(team), []string{"editor@^1"})
	same(t, team.Limits, Limits{Depth: 2, Tokens: 50000, Time: 10 * time.Minute})
	says(t, team.Unset, "required slot 'crm' is not available; set CRM")

	opts := with("CRM=slot-value")
	opts.DataDir = files{"editor.json": strings.Replace(editor, "You fix", "You mend", 1)}.write(t)
	p := fs.load(t, opts)
	same(t, p.Agents["editor"].Description, "You mend ${prose}.")
	same(t, p.Secrets(), []string{"slot-value"})
}

func TestMembersMustMeetTheirReferences(t *testing.T) {
	const canonical = `{"budget_defaults":[],"connectors":[{"component_type":"server","kind":"range","name":"word-list","range":"^1"}],` +
		`"instructions":"You fix ${prose}.` + "\n" + `Well.","llm":{"slot":{"name":"main-llm","tested_value":"small","type":"llm_provider"}},` +
		`"max_iterations":6,"max_tokens":2048,"name":"editor","output_schema":{"type":"object"},"tool_selection":{"word-list":["look"]},"version":"1.2.0"}`
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(canonical)))
	team := func(ref string) files {
		return files{"team.package.json": strings.ReplaceAll(desk, editorRef, ref), "editor.json": editor}
	}
	pin := `{"kind": "pinned", "name": "editor", "version": %q, "digest": %q}`
	same(t, memberIDs(team(fmt.Sprintf(pin, "1.2.0", digest)).load(t, with()).Teams["desk"]), []string{"editor@1.2.0"})
	for ref, want := range map[string]string{
		fmt.Sprintf(pin, "1.2.0", "sha256:00"):                  "its digest is " + digest,
		fmt.Sprintf(pin, "1.3.0", digest):                       "has version 1.2.0, which does not meet editor@1.3.0",
		`{"kind": "range", "name": "editor", "range": "^2"}`:    "does not meet editor@^2",
		`{"kind": "range", "name": "editor", "range": "new"}`:   "range must be like",
		`{"kind": "range", "name": "gone", "range": "^1"}`:      "agent package not found for reference: gone",
		`{"kind": "range", "name": "../editor", "range": "^1"}`: "a name cannot be a path",
	} {
		_, err := Load(team(ref).write(t), with())
		says(t, err, want)
	}
}

func TestEndpointAndAuthModeSlotsAreRead(t *testing.T) {
	const slots = `{"type": "endpoint", "name": "backend.base_url", "tested_value": "http://localhost:1"}},
		{"config_key": "backend.auth.type", "slot": {"type": "auth_mode", "name": "backend.auth", "tested_value": "api_key"}`
	team := strings.Replace(desk, `{"type": "secret", "name": "crm"}`, slots, 1)
	p := files{"team.package.json": team, "editor.json": editor}.load(t, with("BACKEND_AUTH=bearer"))
	same(t, p.Teams["desk"].Unset, nil)
	says(t, p.Warnings, `BACKEND_AUTH differs from "api_key"`)
}
