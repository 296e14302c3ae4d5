package pack

import (
	"path"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/frontmatter"
)

// An agent in Markdown may be a subagent of Claude Code. This file rewrites what that spells another way.

// parseFrontMatter also reads a description that is not YAML. Claude Code writes it without
// quotes, whatever it holds.
func parseFrontMatter(file, front string) (*node, Problems) {
	agent, problems := strictyaml.Parse(file, front)
	if agent == nil {
		return strictyaml.Parse(file, frontmatter.QuoteDescription(front))
	}
	return agent, problems
}

// fromSubagent turns Claude Code's keys into ours. root is the pack's main file.
func (l *loader) fromSubagent(agent, root *node) {
	if model := agent.Get("model"); model != nil && model.Text == "inherit" && root.Get("models").Get("inherit") == nil {
		agent.Take("model")
	}
	if turns := agent.Take("maxTurns"); turns != nil {
		agent.Set("limits", strictyaml.Merge(turns.Under("turns"), agent.Get("limits")))
	}
	if tools := agent.Get("tools"); tools != nil {
		agent.Set("tools", subagentTools(tools, root))
	}
	if refused := agent.Take("disallowedTools"); !refused.Absent() {
		disallow(agent, subagentTools(refused, root))
	}
	if mode := agent.Get("permissionMode"); mode != nil && mode.Text == "plan" {
		agent.Take("permissionMode")
		agent.Set("read_only", &node{Kind: strictyaml.Scalar, Position: mode.Position, Text: "true", Plain: true})
	}
	// Such a hook is how a subagent's calls are guarded. It is not run here, so a person stands in for it.
	if hook := agent.Get("hooks").Get("PreToolUse"); hook != nil && agent.Get("approve").Absent() {
		agent.Set("approve", strictyaml.NewText(hook.Position, "writes"))
		l.Warnings.Add(hook.Position, "this hook is not run, so every write asks; set approve or deny in its place")
	}
	if skills := agent.Get("skills"); !skills.Absent() {
		agent.Set("skills", l.subagentSkills(skills))
	}
	agent.Take("color")
	for _, key := range []string{
		"permissionMode", "mcpServers", "hooks", "memory", "background", "effort", "isolation", "initialPrompt",
	} {
		if value := agent.Take(key); value != nil {
			l.Warnings.Add(value.Position, "%q is Claude Code's setting, and is ignored", key)
		}
	}
}

// subagentTools reads names parted by commas as a list, and mcp__SERVER__TOOL as SERVER__TOOL.
func subagentTools(tools, root *node) *node {
	if tools.Kind == strictyaml.Scalar {
		tools = splitAtCommas(tools)
	}
	for _, item := range tools.Items {
		name, prefixed := strings.CutPrefix(item.Text, "mcp__")
		if !prefixed || root.Get("servers").Get("mcp") != nil {
			continue
		}
		if !strings.Contains(name, "__") {
			name += "__*" // a whole server
		}
		item.Text = name
	}
	return tools
}

func splitAtCommas(n *node) *node {
	return listOfWords(n, strings.FieldsFunc(n.Text, func(r rune) bool { return r == ',' || r == ' ' }))
}

// subagentSkills turns the names of skills into their folders. Claude Code also looks outside
// the project, so a name that is not found is no error.
func (l *loader) subagentSkills(skills *node) *node {
	if skills.Kind == strictyaml.Scalar {
		skills = splitAtCommas(skills)
	}
	skills.Items = slices.DeleteFunc(skills.Items, func(item *node) bool {
		if item.Kind != strictyaml.Scalar || strings.ContainsAny(item.Text, `/\$`) {
			return false
		}
		for _, above := range []string{".", "skills", ".agents/skills", ".claude/skills"} {
			if folder := path.Join(above, item.Text); isFolder(l.Resolve(folder)) {
				item.Text = folder
				return false
			}
		}
		l.Warnings.Add(item.Position,
			"the skill %q is not in skills/, .agents/skills/ or .claude/skills/, and is left out", item.Text)
		return true
	})
	return skills
}

// disallow takes tools off the agent's list, and denies those that one of its globs would still allow.
func disallow(agent, refused *node) {
	tools := agent.Get("tools")
	if tools == nil {
		return
	}
	matches := func(glob, name *node) bool {
		ok, _ := path.Match(glob.Text, name.Text) // a bad glob is reported where it is used
		return ok
	}
	deny := strictyaml.NewList(refused.Position)
	for _, name := range refused.Items {
		tools.Items = slices.DeleteFunc(tools.Items, func(tool *node) bool { return matches(name, tool) })
		isClaudes := name.Text != strings.ToLower(name.Text) && !strings.Contains(name.Text, "__") // such as Bash
		hasGlob := slices.ContainsFunc(tools.Items, func(tool *node) bool { return strings.ContainsAny(tool.Text, "*?[") })
		if hasGlob && !isClaudes {
			deny.Append(name)
		}
	}
	if deny.Items == nil {
		return
	}
	if own := agent.Get("deny"); own.Is(strictyaml.List) {
		deny.Append(own.Items...)
	} else if !own.Absent() {
		deny.Append(own)
	}
	agent.Set("deny", deny)
}
