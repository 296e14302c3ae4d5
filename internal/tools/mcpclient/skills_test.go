package mcpclient

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tools/skills"
)

func skillText(name, body string) string {
	return "---\nname: " + name + "\ndescription: About " + name + ".\n---\n" + body
}

func (r *rig) loadSkill(name, file string) string {
	arguments, _ := json.Marshal(skills.Request{Name: name, File: file})
	return r.text(nil, policy.LoadSkill, string(arguments))
}

func TestFastMCPsSkillsLoadAndNeverTakeALocalOnesName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"local/pdf/SKILL.md":              {Data: []byte(skillText("pdf", "Our way."))},
		"served/pdf/SKILL.md":             {Data: []byte(skillText("pdf", "Their way."))},
		"served/pdf/ref/two words.md":     {Data: []byte("Détails.\r\n")},
		"served/pdf/logo.png":             {Data: []byte("\x89PNG\r\n\x1a\n")},
		"served/git/SKILL.md":             {Data: []byte(skillText("git", "Rebase."))},
		"served/billing/refunds/SKILL.md": {Data: []byte(skillText("refunds", "Billing's."))},
		"served/support/refunds/SKILL.md": {Data: []byte(skillText("refunds", "Support's."))},
	})
	if err != nil {
		t.Fatal(err)
	}
	const program = `
from fastmcp import FastMCP
from fastmcp.skills.provider import SkillsDirectoryProvider
FastMCP("any", providers=[SkillsDirectoryProvider("served")]).run(show_banner=False)`
	r := newRig(t, Server{
		Name: "docs", Command: testenv.Python(t), Args: []string{"-c", program}, Dir: dir, Required: true,
		Env: map[string]string{"FASTMCP_CHECK_FOR_UPDATES": "off"},
	})
	local, _ := skills.Find(dir + "/local")
	r.Set = skills.With(r.Set, []string{"docs__*"}, local)

	specs, err := r.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	contains(t, specs[len(specs)-1].Description, "\n- pdf: About pdf.", "\n- docs/pdf: About pdf.", "\n- docs/support/refunds: ")
	if got := r.loadSkill("pdf", ""); got != "Our way." {
		t.Errorf("got %q", got)
	}
	contains(t, r.loadSkill("docs/pdf", ""), `The server "docs" wrote`, "Their way.", "\n- ref/two words.md")
	contains(t, r.loadSkill("docs/pdf", "ref/two words.md"), "Détails.\r\n")
	contains(t, r.loadSkill("git", ""), "Rebase.")
	contains(t, r.loadSkill("docs/support/refunds", ""), "Support's.")
	contains(t, r.loadSkill("docs/pdf", "../git/SKILL.md"), "error: the skill has no such file")
	for name, untrusted := range map[string]bool{"pdf": false, "docs/pdf": true} {
		result, err := r.try(policy.LoadSkill, `{"name":"`+name+`"}`)
		if err != nil || result.Labels.Untrusted != untrusted || specs[len(specs)-1].Untrusted {
			t.Errorf("%s: got %+v, %v", name, result, err)
		}
	}
	image, err := r.try(policy.LoadSkill, `{"name":"docs/pdf","file":"logo.png"}`)
	if err != nil || image.Content[len(image.Content)-1].MIME != "image/png" {
		t.Errorf("got %+v, %v", image, err)
	}
}

// skillServer lists entries as they are given, and answers each URI with its text.
func skillServer(entries []string, texts map[string]string) *mcp.Server {
	capabilities := new(mcp.ServerCapabilities)
	capabilities.AddExtension(skillsExtension, nil)
	server := mcp.NewServer(&mcp.Implementation{Name: "skills"}, &mcp.ServerOptions{Capabilities: capabilities})
	for uri, text := range texts {
		server.AddResource(&mcp.Resource{Name: uri, URI: uri}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: uri, Text: text}}}, nil
		})
	}
	type list struct {
		mcp.ResultBase
		Skills json.RawMessage `json:"skills"`
	}
	if entries != nil {
		_ = mcp.AddReceivingCustomMethod(server, methodListSkills, func(context.Context, *mcp.ServerSession, *mcp.ParamsBase) (*list, error) {
			return &list{Skills: []byte("[" + strings.Join(entries, ",") + "]")}, nil
		})
	}
	return server
}

func TestAServersSkillIsLoadedOnlyAsItWasListed(t *testing.T) {
	entry := func(name, resources string) string {
		const form = `{"uri":"skill://%[1]s/SKILL.md","frontmatter":{"name":%[1]q,"description":"About %[1]s."},"resources":%s}`
		return fmt.Sprintf(form, name, resources)
	}
	manifest := func(name, text string) string {
		return fmt.Sprintf(`[{"uri":"skill://%s/SKILL.md","digest":"sha256:%x","size":%d}]`, name, sha256.Sum256([]byte(text)), len(text))
	}
	texts := map[string]string{
		"skill://stale/SKILL.md": skillText("stale", "New."), "skill://liar/SKILL.md": skillText("other", "Lies."),
		"skill://daily/SKILL.md": skillText("daily", "Today."), "skill://daily/more.md": "Unlisted.",
	}
	server := skillServer([]string{
		entry("stale", manifest("stale", skillText("stale", "Old."))), entry("daily", `"dynamic"`),
		entry("liar", manifest("liar", texts["skill://liar/SKILL.md"])),
		entry("bare", "null"), entry("stray", manifest("elsewhere", "")), "7",
	}, texts)
	r := newRig(t, Server{Name: "s", InProcess: server}, Server{Name: "off", InProcess: server, NoSkills: true},
		Server{Name: "mute", InProcess: skillServer(nil, texts)})
	r.Set = skills.With(r.Set, []string{"*"}, nil)

	if !r.has("mute__read_resource") {
		t.Error("a server whose skills cannot be listed lost its tools")
	}
	contains(t, r.loadSkill("s/stale", ""), "error: ", "does not match the digest")
	contains(t, r.loadSkill("s/liar", ""), "error: ", "not the one that its server listed")
	contains(t, r.loadSkill("s/daily", ""), "Today.")
	contains(t, r.loadSkill("s/daily", "more.md"), "error: ")
	contains(t, r.loadSkill("off/daily", ""), "error: there is no skill")
	contains(t, r.warnings.String(), `"skill://bare/SKILL.md" is left out`, "is outside it", `"mute": its skills are left out`)
}
