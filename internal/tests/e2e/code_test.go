//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/tests/wiretest"
)

// withScripts gives the user an agent with the ledger's tools, that runs each script and then repeats the last result.
func (u *user) withScripts(scripts ...string) *user {
	var replies []string
	for _, code := range scripts {
		replies = append(replies, fmt.Sprintf("{call: {tool: troupe__run_code, arguments: {code: %q}}}", code))
	}
	u.withLedger("[" + strings.Join(replies, ", ") + `, "I got: {{ last }}"]`)
	u.changePack("{tools: [l__*]}", "{tools: [l__*], code: true}")
	return u
}

func TestAScriptWaitsForApprovalsInOtherProcessesAndIsSavedAsATest(t *testing.T) {
	u := newUser(t).withScripts(`
		const id = Date.now() + "/" + Math.random()
		await tools.l__write({text: id})
		await tools.l__pay({text: id})
		await tools.l__pay({text: String(1 + 1)}).catch((e) => console.log(e.message))
		return (await tools.l__write({text: id})).text === id`)
	u.troupe(4, "run", "go").says("a#code", "l__write", "l__pay")
	u.troupe(4, "approvals", "approve", "last", "--resume")
	u.troupe(0, "approvals", "deny", "last", "--note", "not that", "--resume").says("Note: not that\ntrue")
	lines := strings.Fields(u.read("ledger.txt"))
	if len(lines) != 3 || lines[0] != lines[1] || lines[0] != lines[2] {
		t.Fatalf("the ledger has %q", lines)
	}

	u.troupe(0, "runs", "save", "last", "tests/script.yaml")
	u.troupe(0, "test")
	saved := u.read("tests/script.yaml")
	u.write("tests/script.yaml", strings.Replace(saved, "1 + 1", "1 + 2", 1))
	u.troupe(1, "test").says("the script now makes other calls")
	u.write("tests/script.yaml", saved)
	u.changePack("code: true", "code: true, allow: [l__pay]")
	u.troupe(1, "test").says("l__pay: an approval is no longer asked")
	if got := strings.Fields(u.read("ledger.txt")); len(got) != 3 {
		t.Errorf("after the tests the ledger has %q", got)
	}

	child := u.troupe(0, "runs", "show", "last", "--events").prints(`"child":"(\w+)"`)
	u.troupe(2, "runs", "fork", child, "--at", "1").says("a script runs only for the model that wrote it")
}

func TestAScriptThatWaitsIsSteeredThroughItsAgent(t *testing.T) {
	waiting := func(t *testing.T) *user {
		t.Parallel()
		u := newUser(t).withScripts(`await tools.l__write({text: "noted"}); await tools.l__pay({text: "paid"}); return "all done"`)
		u.changePack(`"I got:`, `{when: waiting, repeat: 9, text: Not yet.}, "I got:`)
		u.troupe(4, "run", "go")
		return u
	}
	ends := func(u *user, ledger string) {
		u.t.Helper()
		if got := u.read("ledger.txt"); got != ledger {
			u.t.Errorf("the ledger has %q", got)
		}
		u.troupe(0, "runs", "save", "last", "tests/steered.yaml")
		u.troupe(0, "test")
	}
	t.Run("any news", func(t *testing.T) {
		u := waiting(t)
		u.troupe(4, "runs", "send", "last", "Any news?", "--resume").says("Not yet.", "needs an approval")
		child := u.troupe(0, "runs", "show", "last", "--events").prints(`"child":"(\w+)"`)
		u.troupe(1, "runs", "send", child, "Any news?").says("is a script", "send it to run")
		u.troupe(0, "approvals", "approve", "last", "--resume").says("I got: all done")
		ends(u, "noted\npaid\n")
	})
	t.Run("a message beside the approval", func(t *testing.T) {
		u := waiting(t)
		u.troupe(0, "approvals", "approve", "last")
		u.troupe(0, "runs", "send", "last", "Thank you.")
		u.troupe(0, "runs", "resume", "last").says("Thank you.", "I got: all done")
		ends(u, "noted\npaid\n")
	})
	t.Run("a withdrawal", func(t *testing.T) {
		u := waiting(t)
		u.troupe(0, "runs", "send", "last", "--withdraw", "--resume").says("are not undone: 1 of l__write.")
		u.troupe(0, "approvals", "list").says("Nothing is waiting")
		ends(u, "noted\n")
	})
	t.Run("a withdrawal just after the approval", func(t *testing.T) {
		u := waiting(t)
		u.troupe(0, "approvals", "approve", "last")
		u.troupe(0, "runs", "send", "last", "--withdraw", "--resume").says("are not undone: 1 of l__write.")
		ends(u, "noted\n")
	})
}

func TestAKilledScriptRepeatsNoWriteAndItsUnknownOutcomeReachesTheAgent(t *testing.T) {
	u := newUser(t).withScripts(`
		await tools.l__write({text: "first"})
		await tools.l__write({text: "second", linger: 600000})`, `await tools.l__write({text: "again"})`)
	p := u.start("run", "go")
	eventually(t, p, func() bool { return strings.Contains(u.read("ledger.txt"), "second") })
	p.kill()
	u.troupe(4, "runs", "resume", "last").says("at line 3", "may have taken effect")
	if got := u.read("ledger.txt"); got != "first\nsecond\n" {
		t.Errorf("the ledger has %q", got)
	}
}

func TestARunawayScriptCostsOnlyItsOwnCall(t *testing.T) {
	for code, want := range map[string]string{
		"let n = 0\nwhile (n >= 0) n++":                      "at or after line 2: it computed for more than 10s",
		"Array.prototype.indexOf.call({length: 2 ** 50}, 1)": "it computed for more than 10s, inside one call",
		"\nreturn 'x'.repeat(1e9)":                           "at line 2: InternalError: out of memory",
		"\n\nreturn 1 +* 2":                                  "at line 3: SyntaxError",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			u := newUser(t).withScripts(code, `return (await tools.l__write({text: "after"})).text`)
			u.troupe(0, "run", "go").says("I got: after")
			u.troupe(0, "runs", "show", "last", "--events").says("The script did not finish: " + want)
		})
	}
}

func TestAScriptsProcessHasNoEnvironmentAndDiesWithTroupe(t *testing.T) {
	if _, err := os.Stat("/proc/self/environ"); err != nil {
		t.Skip("it reads /proc")
	}
	u := newUser(t).set("API_KEY=a-secret-of-the-pack").withScripts(
		`await tools.l__write({text: "begun"}); Array.prototype.indexOf.call({length: 2 ** 50}, 1)`)
	p := u.inMidWrite()
	var child string
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.cmd.Process.Pid))
	for _, list := range lists {
		for _, pid := range strings.Fields(procFile(list)) {
			if strings.Contains(procFile("/proc", pid, "cmdline"), "--troupe-script") {
				child = pid
			}
		}
	}
	if got := procFile("/proc", child, "environ"); child == "" || got != "TZ=UTC\x00GOMAXPROCS=2\x00" {
		t.Fatalf("process %q has the environment %q", child, got)
	}
	contains(t, strings.Join(strings.Fields(procFile("/proc", child, "limits")), " "), "Max open files 0 0")
	p.kill()
	eventually(t, "the script's process ends", func() bool { return procFile("/proc", child, "cmdline") == "" })
}

func procFile(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...)) // that of a process which has ended is empty
	return string(data)
}

func TestAScriptHandsWorkToMembersAtTheAgentsOwnDepth(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", `version: 1
models:
  leading:
    provider: script
    replies:
      - call:
          tool: troupe__run_code
          arguments:
            code: |
              const answers = await Promise.all(["a", "bb"].map((message) => tools.team_mcp__counter({message})))
              await tools.team_mcp__lead({message: "me"}).catch((e) => console.log(e.message))
              return answers[0].n + answers[1].n
      - "I got: {{ last }}"
  counting: {provider: script, replies: ['{"n": {{ len(input) }}}']}
agents:
  lead: {model: leading, code: true, limits: {depth: 1}}
  counter: {model: counting, output: {type: object}}
teams:
  t: {entry: lead, members: [lead, counter]}
`)
	u.troupe(0, "check", "--offline")
	u.troupe(0, "run", "go").says("self-call rejected: member lead cannot dispatch to itself\n3")
	u.troupe(0, "runs", "save", "last", "tests/team.yaml")
	u.troupe(0, "test")
}

func runCode(code string) wiretest.Answer {
	arguments, _ := json.Marshal(map[string]string{"code": code})
	return callOf("troupe__run_code", string(arguments))
}

func TestSignaturesAreShownOrAmongManyToolsAreSearched(t *testing.T) {
	const signature = "tools.s__t7(object): any"
	for tools, first := range map[int]bool{10: true, 500: false} {
		server := webServer(t, listsTools(tools, 10), returnsText("handled"))
		s := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(searchFor("case 7"), runCode("return tools.s__t7()"), allDone))
		u := newUser(t).standInPack(alias(s), server)
		u.changePack("tools: [s__*]", "tools: [s__*], code: true")
		u.troupe(0, "run", "Go.")
		opening := string(s.Requests()[0])
		if contains(t, opening, "troupe__run_code"); strings.Contains(opening, signature) != first {
			t.Errorf("with %d tools the first request is %.3000s", tools, opening)
		}
		contains(t, lastSent(s), signature)
		contains(t, gjson.Get(lastSent(s), "messages.@reverse.0").Raw, "handled")
	}
}
