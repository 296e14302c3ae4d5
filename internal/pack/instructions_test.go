package pack

import (
	"path/filepath"
	"testing"
)

func TestPromptFilesComeInOrderBeforeTheInstructions(t *testing.T) {
	p := files{
		"troupe.yaml": "agents: {a: {model: fixed, instructions: Last., prompt: [AGENTS.md, '${NONE:-}', b.md]}}",
		"AGENTS.md":   "\ufeffFirst.\r\n", "b.md": "Second.\n\n",
	}.load(t, with())
	if got := p.Agents["a"].Instructions; got != "First.\n\nSecond.\n\nLast." {
		t.Errorf("got %q", got)
	}
}

func TestASubagentsSkillsAreFoundByName(t *testing.T) {
	p := files{
		"troupe.yaml":                 "version: 1",
		"agents/a.md":                 "---\nmodel: fixed\nskills: pdf, elsewhere\n---\nHelp.",
		".claude/skills/pdf/SKILL.md": "",
	}.load(t, with())
	if got := p.Agents["a"].Skills; len(got) != 1 || got[0].Value != filepath.Join(p.Dir, ".claude", "skills", "pdf") {
		t.Errorf("got %v", got)
	}
	says(t, p.Warnings, `"elsewhere" is not in`)
}

func TestASandboxThatWouldNotMeanWhatItSaysIsRefused(t *testing.T) {
	for server, want := range map[string]string{
		"url: 'http://localhost:1', sandbox: {}": "only a command",
		"builtin: team-fs, sandbox: {}":          "only a command",
		"command: x, sandbox: ":                  "say what the sandbox allows",
		"command: x, sandbox: true":              "must be a map",
		"command: x, sandbox: {write: ['']}":     "under write is empty",
	} {
		_, err := Load(files{"troupe.yaml": "servers: {s: {" + server + "}}"}.write(t), with())
		says(t, err, want)
	}
}
