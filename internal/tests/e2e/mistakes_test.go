package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestCheckWarnsOfAModelThatItsServerDoesNotList(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"id":"gpt-4o"}]}`)
	}))
	defer server.Close()
	u := newUser(t)
	u.write("mcp.json", `{"mcpServers": {"s": {"command": "x", "disabled": true, "autoApprove": []}}}`)
	u.troupe(0, "check", "--model", "openai/gpt-4oo", "--endpoint", server.URL, "--mcp-config", "mcp.json").
		says(`model openai/gpt-4oo is unlisted`, `did you mean "gpt-4o"?`, `"autoApprove" is another host's setting`)
}

func TestABuiltinsSettingsAreCheckedAndItsFolderIsThePacks(t *testing.T) {
	u := newUser(t)
	u.write("work/beside-the-shell", "")
	u.write("pack/work/in-the-pack", "")
	u.write("pack/troupe.yaml", "servers: {t: {builtin: tools, env: {SHELL_WORKDIR: work, SHELL_ALLOW_UNCONFINED: true}}}")
	u.write("pack/env/slip.yaml", "servers: {t: {env: {SHELL_ALLOW_LIST: ls}}}")
	u.troupe(0, "tools", "call", "-f", "pack", "run_shell_safe", `{"command": "ls"}`).says("in-the-pack")
	u.troupe(2, "check", "-f", "pack", "--station", "slip").says(`did you mean "SHELL_ALLOWLIST"?`)
}

func TestInitHidesNoOtherPack(t *testing.T) {
	u := newUser(t)
	u.write("agent.package.json", "{}")
	u.troupe(2, "init").says("agent.package.json already exists")
}

func TestAFlagsFaultIsInPlainWords(t *testing.T) {
	u := newUser(t)
	u.troupe(2, "run", "-model", "fixed").says("did you mean --model?")
	u.troupe(2, "run", "- milk\n- eggs").says("put -- before")
	u.troupe(2, "runs", "list", "--limit", "turns=3").says(`--limit takes a whole number, not "turns=3"`)
}

func TestARunSaysWhenItsCostIsNotCounted(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	newUser(t).troupe(1, "run", "--model", "openai/unheard-of", "--endpoint", server.URL, "hi").says("The price of openai/unheard-of is not known")
}

func TestALimitThatStepsIgnoreGivesAWarning(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", "agents: {a: {model: fixed}}\nteams: {t: {steps: [a], limits: {turns: 2}}}")
	u.troupe(0, "check").says("do not reach a team's steps")
}

func TestAModelsErrorIsPrintedOnce(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "out of luck", http.StatusBadRequest)
	}))
	defer server.Close()
	run := newUser(t).troupe(1, "run", "--model", "openai-compat/m", "--endpoint", server.URL, "hi")
	if strings.Count(run.String(), "out of luck") != 1 {
		t.Errorf("got:\n%s", run)
	}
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
