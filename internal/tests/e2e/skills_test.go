package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/internal/tools/sandbox"
)

func needsSandbox(t *testing.T) {
	t.Helper()
	if err := sandbox.Enforceable(sandbox.Version()); err != nil {
		t.Skip(err)
	}
}

func TestTheCodingAgentMendsAFailingTestInsideItsConfinement(t *testing.T) {
	needsSandbox(t)
	testenv.Program(t, "git", "install git")
	u := newUser(t)
	if err := os.CopyFS(u.dir, os.DirFS(example("coding-agent"))); err != nil {
		t.Fatal(err)
	}
	u.startCommand(u.command("sh", "-c", "cd repo && git init -q && git add .")).exits(0)
	// A cold cache would cost half a minute. Lending ours is safe only because we wrote the script.
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	u.write("env/warm.yaml", fmt.Sprintf(`servers: {shell: {sandbox: {write: [%[1]q]}, env: {SHELL_ENV: "GOCACHE='%[1]s' GOFLAGS='%s'"}}}`,
		strings.TrimSpace(string(cache)), os.Getenv("GOFLAGS")))

	result := u.troupe(0, "run", "--station", "warm", "--json", "Fix the failing test.").result()
	contains(t, string(result.Output), "the tests pass")
	u.troupe(0, "runs", "show", result.ID, "--events").says("Never weaken a test", "FAIL: TestNoCentIsLost", "1 file changed, 3 insertions")
	if changed := u.startCommand(u.command("git", "-C", "repo", "ls-files", "--modified", "--others")).exits(0); changed.String() != "bill.go\n" {
		t.Errorf("it changed %s", changed)
	}

	u.write("env/stray.yaml", `models: {demo: {replies: [{call: {tool: shell__run_shell_safe, arguments: {command: cat ../troupe.yaml}}}, "{{ last }}"]}}`)
	u.troupe(0, "run", "--station", "stray", "Read the pack.").says("Permission denied")
}

const refundSkill = "---\nname: refunds\ndescription: How we refund.\nallowed-tools: s__calculate\n---\nAlways ask for the receipt."

func TestALoadedSkillOutlastsCompactionAndIsNotShownBeforeIt(t *testing.T) {
	answers := []wiretest.Answer{callOf("troupe__load_skill", `{"name":"refunds"}`)}
	for i := range 40 {
		answers = append(answers, callOf("s__calculate", fmt.Sprintf(`{"expression":"2^4000 + %d"}`, i)))
	}
	script := wiretest.InOrder(append(answers, allDone)...)
	s := wiretest.NewServer(t, wiretest.Chat, func(body []byte) wiretest.Answer {
		if !strings.Contains(string(body), `"tools":`) {
			return wiretest.Answer{Text: "A summary."}
		}
		return script(body)
	})
	u := newUser(t)
	u.write("skills/refunds/SKILL.md", refundSkill)
	u.write("troupe.yaml", "models: {m: {"+alias(s)+", context_window: 4000}}\nservers: {s: {builtin: toolbox}}\n"+
		"agents: {a: {skills: [skills], tools: [s__calculate], limits: {turns: 99}}}")
	u.troupe(0, "run", "Go.").says("compacted the context")

	first := string(s.Requests()[0])
	if contains(t, first, "- refunds: How we refund."); strings.Contains(first, "receipt") {
		t.Errorf("the body was sent before it was loaded: %s", first)
	}
	if contains(t, lastSent(s), "Always ask for the receipt."); strings.Contains(lastSent(s), `2^4000 + 0\"`) {
		t.Error("the calls beside the skill were never dropped")
	}
}

func TestASkillApprovesNothingAndABrokenOneIsNamed(t *testing.T) {
	u := newUser(t)
	u.write("skills/refunds/SKILL.md", refundSkill)
	u.write("skills/draft/SKILL.md", "---\nname: draft\n---\nTo do.")
	u.write("troupe.yaml", `
models:
  m:
    provider: script
    replies:
      - call: {tool: troupe__load_skill, arguments: {name: refunds}}
      - {when: input == "sum", call: {tool: s__calculate, arguments: {expression: 1+1}}}
      - "{{ last }}"
servers: {s: {builtin: toolbox}}
agents:
  a: {skills: skills, tools: [s__calculate], approve: [s__calculate]}
  b: {skills: skills, deny: [troupe__load_skill]}
`)
	u.troupe(0, "check").says("troupe.yaml:11:15", "draft/SKILL.md is left out: it has no description", "troupe__load_skill")
	u.troupe(0, "run", "-a", "b", "read").says("The call was not made")
	u.troupe(4, "run", "-a", "a", "sum").says("s__calculate", "draft/SKILL.md is left out")

	result := u.troupe(0, "run", "-a", "a", "--json", "read").result()
	contains(t, string(result.Output), "Always ask for the receipt.")
	u.troupe(0, "runs", "save", result.ID, "tests/read.yaml")
	u.troupe(0, "test")
	u.troupe(0, "test", "--live-tools")
}

func TestAPacksSandboxConfinesTheFilesystemServer(t *testing.T) {
	needsSandbox(t)
	u := newUser(t)
	u.write("docs/a.txt", "public")
	u.write("troupe.yaml", fmt.Sprintf("servers: {files: {command: %q, args: [.], sandbox: {read: [docs]}}}",
		testenv.NodeProgram(t, "mcp-server-filesystem")))
	u.troupe(0, "tools", "call", "files__read_text_file", `{"path":"docs/a.txt"}`).says("public")
	u.troupe(1, "tools", "call", "files__read_text_file", `{"path":"troupe.yaml"}`).says("EACCES")
}
