package pack

import "testing"

func subagent(front string) files {
	return files{
		"troupe.yaml":      "models: {sonnet: {provider: fixed}}\nservers: {a: {command: c}}",
		"agents/helper.md": "---\n" + front + "\n---\nHelp.",
	}
}

func toolsOf(a *Agent) (tools []string) {
	for _, tool := range a.Tools {
		tools = append(tools, tool.Value)
	}
	return tools
}

func TestAClaudeCodeSubagentIsRead(t *testing.T) {
	p := subagent(`name: helper
description: Use it when: the user asks for "help"
tools: a__x, mcp__a__y, a__z
disallowedTools: mcp__a__z, Bash
model: sonnet
maxTurns: 5
color: blue`).load(t, with())
	a := p.Agents["helper"]
	same(t, []any{a.Description, a.Model, a.Limits.Turns}, []any{`Use it when: the user asks for "help"`, "sonnet", 5})
	same(t, toolsOf(a), []string{"a__x", "a__y"})
	same(t, p.Warnings, nil)

	const examples = "Reviews. Examples:\n\n<example>\nContext: new code\nuser: \"look\"\n</example>"
	p = subagent("name: other\ndescription: "+examples+"\nmodel: inherit\npermissionMode: plan\nskills: [s]").load(t, with())
	a = p.Agents["helper"]
	same(t, []any{a.Description, a.Model, a.ReadOnly, len(a.Tools)}, []any{examples, "sonnet", true, 0})
	says(t, p.Warnings, `helper.md:11:10: the skill "s" is not in skills/`)
	says(t, p.Warnings, "takes its name from its file")
}

func TestASubagentStillFailsOnWhatThePackLacks(t *testing.T) {
	for front, want := range map[string]string{
		"model: opus":                         `unknown model "opus"`,
		"tools: mcp__b":                       `unknown server "b"`,
		"description: a: b\naprove: writes":   `helper.md:3:1: unknown key "aprove"`,
		"description: a: <example>\ntools: x": "mapping values are not allowed",
	} {
		_, err := Load(subagent(front).write(t), with())
		says(t, err, want)
	}
}

func TestASubagentWhoseHookGuardedItsCallsAsksBeforeWrites(t *testing.T) {
	p := subagent("tools: a__x\nhooks: {PreToolUse: [{matcher: mcp__a__x}]}").load(t, with())
	own := subagent("tools: a__x\napprove: writes").load(t, with())
	same(t, len(p.Agents["helper"].Approve.Rules), 1)
	same(t, p.Agents["helper"].Approve.Rules[0].Tool, own.Agents["helper"].Approve.Rules[0].Tool)
	says(t, p.Warnings, "every write asks")
}
