package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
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
	u.write("pack/env/typo.yaml", "servers: {t: {env: {SHELL_ALLOW_LIST: ls}}}")
	u.troupe(0, "tools", "call", "-f", "pack", "run_shell_safe", `{"command": "ls"}`).says("in-the-pack")
	u.troupe(2, "check", "-f", "pack", "--station", "typo").says(`did you mean "SHELL_ALLOWLIST"?`)
}

func TestALimitThatStepsIgnoreGivesAWarning(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", "agents: {a: {model: fixed}}\nteams: {t: {steps: [a], limits: {turns: 2}}}")
	u.troupe(0, "check").says("do not reach a team's steps")
}
