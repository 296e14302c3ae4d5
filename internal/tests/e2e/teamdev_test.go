package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestTeamDevPlaysTheSevenStepsOffline(t *testing.T) {
	u := newUser(t).set("TROUPE_DATA_DIR=")
	want := regexp.MustCompile(`^\[step 1\] drafter writes design/review.md → \{"ok":true,"path":"design/review.md"\}
\[step 2\] drafter publishes design/review.md for review
\[step 3\] drafter asks the reviewer → appr-\w+
\[step 4\] reviewer verdict recorded → "approve"
\[step 5\] summarizer reads design/review.md \(36 bytes\)
\[step 6\] summarizer stores a memory of the approved doc
\[step 7\] agent-facing dispatch → related-task \{"taskId":"(\w+)"\}
✓ doc-review flow complete — 4 hosting task\(s\) torn down cleanly.
$`)
	for range 2 { // what the first leaves behind is in nobody's way
		p := u.troupe(0, "team", "dev")
		match := want.FindStringSubmatch(p.stdout.String())
		if match == nil {
			t.Fatal(p)
		}
		u.troupe(0, "runs", "show", match[1], "--events", "--data-dir", "team-mcp-data").says("doc-review-team/summarizer", `"tool":"mem__add"`)
	}
	contains(t, u.read("team-mcp-data/review/design/review.md"), "# Q3 Launch Plan")
}

// writeTeamPackage writes a team whose members are in the data folder, with more keys.
func (u *user) writeTeamPackage(more string, members ...string) string {
	var refs []string
	for _, name := range members {
		refs = append(refs, fmt.Sprintf(`{"kind":"range","name":%q,"range":"^1","component_type":"agent"}`, name))
		u.write("team-mcp-data/"+name+".json", fmt.Sprintf(`{"name":%[1]q,"version":"1.0.0","instructions":"You are the %[1]s.","max_tokens":100,
			"max_iterations":2,"connectors":[],"llm":{"slot":{"type":"llm_provider","name":"llm","tested_value":"fixed"}}}`, name))
	}
	return u.set("TROUPE_DATA_DIR=").write("desk.json", `{"name":"desk","version":"1.0.0","entry_point":`+refs[0]+`,"members":[{"agent":`+strings.Join(refs, `},{"agent":`)+`}],
		"limits":{"max_team_depth":2,"max_team_total_tokens":50000,"max_team_wall_clock_seconds":600}`+more+`}`)
}

func TestTeamDevPlaysTheStepsThatAPackageHasServersFor(t *testing.T) {
	for _, c := range []struct {
		more    string
		members []string
		steps   string
		tasks   int
	}{
		{"", []string{"solo"}, "", 0},
		{"", []string{"editor", "checker"}, "7", 1},
		{`,"human_roles":[{"role":"Release Manager"}],"built_in_servers":[{"kind":"range","name":"team-fs","range":"^1"}]`, []string{"solo"}, "12345", 2},
	} {
		u := newUser(t)
		p := u.troupe(0, "team", "dev", "--package", u.writeTeamPackage(c.more, c.members...)).says(fmt.Sprintf("— %d hosting task(s)", c.tasks))
		var steps string
		for _, match := range regexp.MustCompile(`\[step (\d)\]`).FindAllStringSubmatch(p.stdout.String(), -1) {
			steps += match[1]
		}
		if steps != c.steps {
			t.Errorf("want the steps %q:\n%s", c.steps, p)
		}
	}
}

func TestTeamDevGivesMembersTheModelOfLLM(t *testing.T) {
	var asked output
	llm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&asked, r.Header.Get("Authorization"))
		_, _ = io.Copy(&asked, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"All done."},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	defer llm.Close()
	u := newUser(t).set("DESK_KEY=key-of-the-desk")
	dev := []string{"team", "dev", "--llm", llm.URL, "--model", "tiny", "--llm-api-key-env"}
	u.troupe(2, append(dev, "NO_SUCH_KEY")...).says("NO_SUCH_KEY")
	u.troupe(0, append(dev, "DESK_KEY")...).says("[step 7]")
	contains(t, asked.String(), "Bearer key-of-the-desk", `"model":"tiny"`, "You summarize", "Q3 Launch Plan")

	u.troupe(0, append(dev, "DESK_KEY", "--package", u.writeTeamPackage("", "editor", "checker"), "Fix it")...).says("All done.", "— 1 hosting task(s)")
	contains(t, asked.String(), "You are the editor.", "Fix it", "team_mcp__checker__1")
}

func TestTeamDevServesTeamMCPAtTheAddressThatItPrints(t *testing.T) {
	p := newUser(t).start("team", "dev", "--serve", "--port", "0")
	session := teamOverHTTP(t, p.prints(`Serving team-mcp over HTTP at (http://127\.0\.0\.1:\d+)\n`), nil)
	contains(t, callTeamTool(t, session, "team_mcp__summarizer", `{"message":"hi"}`, nil).text, "acknowledged")
	p.signal(syscall.SIGTERM)
	p.exits(0)
}

func TestTeamDevRefusesFlagsThatItWouldIgnore(t *testing.T) {
	u := newUser(t)
	u.troupe(2, "team", "dev", "--model", "qwen").says("go with --llm")
	u.troupe(2, "team", "dev", "--serve", "Hello").says("takes no MESSAGE")
	u.troupe(2, "team", "dev", "--json").says("leave out --json")
}
