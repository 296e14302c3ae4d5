//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/tests/testenv"
)

const apartPack = `version: 1
name: apart
users:
  shop: {token: shop-token, acts_for: true}
  carol: {token: carol-token}
  dave: {token: dave-token}
servers:
  mem: {builtin: mem-mcp}
  fs: {builtin: team-fs}
  sh: {builtin: tools, env: {SHELL_WORKDIR: work, SHELL_ALLOWLIST: "mkdir ls", SHELL_ALLOW_UNCONFINED: "true"}}
  web: {url: %q, protocol: "2025-11-25"}
  crm: {url: %q, oauth: {per_user: true}}
  proc: {command: %q, args: [%q, "{{user_dir}}/note"], env: {FASTMCP_CHECK_FOR_UPDATES: "off"}}
  graph: {command: %q}
  browser: {command: %q, args: [--headless, --config, browser.json], timeout: 3m}
teams:
  plant-team: {entry: plant-workspace, members: [plant-workspace], builtins: [team-fs], workspace: files, public: true}
  seek-team: {entry: seek-workspace, members: [seek-workspace], builtins: [team-fs], workspace: files, public: true}
`

// place is somewhere that keeps state: the call that leaves the run's input there, and the calls that read it back.
type place struct {
	name, plant string
	seek        []string
}

func placesAt(page string) []place {
	const (
		keep      = `__keep, arguments: {text: "{{ input }}"}`
		writeFile = `fs__write, arguments: {path: note, content: "{{ input }}"}`
		readFile  = `fs__read, arguments: {path: note}`
	)
	return []place{
		{"memory", `mem__add, arguments: {text: "{{ input }}"}`, []string{"mem__list_recent"}},
		{"files", writeFile, []string{readFile}},
		{"workspace", writeFile, []string{readFile}},
		{"shell", `sh__run_shell_safe, arguments: {command: "mkdir {{ input }}"}`,
			[]string{`sh__run_shell_safe, arguments: {command: "ls -R"}`}},
		{"session", "web" + keep, []string{"web__recall"}},
		{"account", "crm" + keep, []string{"crm__recall"}},
		{"process", "proc" + keep, []string{"proc__recall"}},
		{"disk", "proc" + keep, []string{"proc__read"}},
		{"graph", `graph__create_entities, arguments: {entities: [{name: "{{ input }}", entityType: note, observations: []}]}`,
			[]string{"graph__read_graph"}},
		{"browser", `browser__browser_navigate, arguments: {url: "` + page + `/?keep={{ input }}"}`,
			[]string{`browser__browser_navigate, arguments: {url: "` + page + `/"}`}},
	}
}

// cookiePage keeps ?keep= in a lasting cookie, and has that for its title.
func cookiePage(w http.ResponseWriter, r *http.Request) {
	kept := &http.Cookie{Name: "kept", Value: r.FormValue("keep"), MaxAge: 3600}
	if kept.Value != "" {
		http.SetCookie(w, kept)
	} else if sent, err := r.Cookie("kept"); err == nil {
		kept = sent
	}
	fmt.Fprintf(w, "<!doctype html><title>cookie: %[1]s</title><p>cookie: %[1]s", kept.Value)
}

// writeApartPack gives each place the agents plant-NAME and seek-NAME, which answer with what their last call returned.
func writeApartPack(t *testing.T, u *user, places []place) {
	sessions := serveSite(t, notesHandler(func(req *mcp.CallToolRequest) string { return req.Session.ID() }))
	pack := fmt.Sprintf(apartPack, sessions, serveAccounts(t),
		testenv.Python(t), filepath.Join(checkout, "internal", "tests", "e2e", "testdata", "apart", "notes.py"),
		testenv.NodeProgram(t, "mcp-server-memory"), testenv.NodeProgram(t, "playwright-mcp"))
	models, agents := "models:\n", "agents:\n"
	add := func(name string, calls ...string) {
		var replies, tools []string
		for _, call := range calls {
			tool, _, _ := strings.Cut(call, ",")
			replies, tools = append(replies, "{call: {tool: "+call+"}}"), append(tools, tool)
		}
		models += fmt.Sprintf("  %s: {provider: script, replies: [%s, \"found {{ last }}\"]}\n", name, strings.Join(replies, ", "))
		agents += fmt.Sprintf("  %s: {model: %[1]s, tools: [%s], approve: none, public: true}\n", name, strings.Join(tools, ", "))
	}
	for _, p := range places {
		add("plant-"+p.name, p.plant)
		add("seek-"+p.name, p.seek...)
	}
	add("sign-in", "crm__troupe_sign_in")
	u.write("troupe.yaml", pack+models+agents)
	u.write("work/README", "the operator's")

	options, _ := json.Marshal(map[string]any{
		"executablePath":  testenv.Program(t, "chromium", "install Debian's chromium"),
		"chromiumSandbox": os.Geteuid() != 0,
		"args":            strings.Fields("--disable-gpu --disable-quic --disable-background-networking --disable-component-update"),
	})
	u.write("browser.json", `{"browser": {"browserName": "chromium", "launchOptions": `+string(options)+`}}`)
}

func agentFor(verb string, p place) string {
	if p.name == "workspace" {
		return verb + "-team"
	}
	return verb + "-" + p.name
}

// agentRoutes is every way to have an agent work on the thread "t". Each returns all that its caller is told.
var agentRoutes = map[string]func(v patron, agent string) string{
	"HTTP": func(v patron, agent string) string { return v.run(agent, "t", "look").Text() },
	"gateway": func(v patron, agent string) string {
		_, body := v.send("POST", "/v1/chat/completions",
			fmt.Sprintf(`{"model": %q, "messages": [{"role": "user", "content": "look"}]}`, "agent/"+agent))
		return body
	},
	"AG-UI": func(v patron, agent string) string {
		_, body := v.send("POST", "/ag-ui/"+agent,
			fmt.Sprintf(`{"threadId": "t", "runId": "r", "messages": [{"id": %q, "role": "user", "content": "look"}]}`, agent))
		return body
	},
	"MCP": func(v patron, agent string) string {
		transport := &mcp.StreamableClientTransport{Endpoint: v.url + "/mcp", HTTPClient: &http.Client{Transport: v}}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(v.t.Context(), transport, nil)
		if err != nil {
			v.t.Fatal(err)
		}
		defer session.Close()
		arguments := map[string]string{"message": "look", "thread": "t"}
		result, err := session.CallTool(v.t.Context(), &mcp.CallToolParams{Name: agent, Arguments: arguments})
		told, _ := json.Marshal(result)
		return fmt.Sprint(string(told), err)
	},
}

func TestWhatOneUserLeavesAnywhereNoOtherFindsByAnyRoute(t *testing.T) {
	const marker = "marker-7f3a"
	home := t.TempDir()
	u := newUser(t).set("TROUPE_TOKEN=admin-token", "HOME="+home)
	places := placesAt(serveSite(t, http.HandlerFunc(cookiePage)))
	writeApartPack(t, u, places)
	server, url := u.serve()
	t.Cleanup(func() { server.signal(syscall.SIGTERM); server.wait() }) // which closes the browsers

	// A customer and a pack's user plant. Another of each, and the operator, seek.
	planters := []patron{{token: "shop-token", customer: "ann"}, {token: "carol-token"}}
	seekers := []patron{{token: "shop-token", customer: "carol"}, {token: "dave-token"}}
	admin := patron{t: t, url: url, token: "admin-token"}
	signIn := func(v *patron) {
		v.t, v.url = t, url
		run := v.run("sign-in", "", "go")
		newLinkBrowser(t).expect("POST", linkOf(t, run), http.StatusOK, "Signed in")
		v.outcome(run.ID)
	}
	var runs, seeking []string
	for i := range planters {
		v := &planters[i]
		signIn(v)
		for _, p := range places {
			runs = append(runs, v.withKey(p.name).run(agentFor("plant", p), "t", marker).ID)
			found := v.run(agentFor("seek", p), "t", "look")
			if !strings.Contains(found.Text(), marker) {
				t.Fatalf("the marker is not in the %s even for its own user: %s %+v\n%s", p.name, found.Text(), found.Error, server)
			}
			seeking = append(seeking, found.ID)
		}
	}
	clean := func(v patron, where, told string) {
		t.Helper()
		if strings.Contains(told, marker) {
			t.Errorf("%s %s finds it in %s: %.1000s", v.token, v.customer, where, told)
		}
	}

	for _, v := range seekers {
		signIn(&v)
		for _, p := range places {
			for name, route := range agentRoutes {
				told := route(v, agentFor("seek", p))
				clean(v, "the "+p.name+" by "+name, told)
				if !strings.Contains(told, "found ") || strings.Contains(told, "call was not") {
					t.Errorf("%s %s did not get to look in the %s by %s: %.1000s", v.token, v.customer, p.name, name, told)
				}
			}
		}
		// The same key with another body would be refused, or get the other's run.
		clean(v, "an idempotency key", v.withKey("memory").run("seek-memory", "t", "look").Text())
		_, snapshot := v.send("POST", "/ag-ui/seek-memory", `{"threadId": "t", "runId": "r"}`)
		contains(t, snapshot, "MESSAGES_SNAPSHOT")
		clean(v, "a snapshot of the thread", snapshot)
		for _, path := range []string{"/v1/runs", "/v1/runs?thread=t", "/v1/approvals", "/v1/threads", "/v1/threads/t"} {
			_, told := v.send("GET", path, "")
			clean(v, path, told)
			for _, id := range runs {
				clean(v, path, strings.ReplaceAll(told, id, marker))
			}
		}
		for _, id := range runs {
			for _, request := range []string{"GET ", "GET /events", "GET /test", "POST /fork", "POST /resume", "POST /cancel"} {
				method, path, _ := strings.Cut(request, " ")
				body := map[string]string{"/fork": `{"at": 1}`}[path]
				status, told := v.send(method, "/v1/runs/"+id+path, body)
				if clean(v, request, told); status != http.StatusNotFound && status != http.StatusForbidden {
					t.Errorf("%s %s got %d for %s of another's run", v.token, v.customer, status, request)
				}
			}
		}
	}

	// An admin may read any run, but a fork of one works with the admin's own sessions, logins and folders.
	signIn(&admin)
	for i, p := range places {
		clean(admin, "the "+p.name, agentRoutes["HTTP"](admin, agentFor("seek", p)))
		if p.name == "files" {
			continue // a thread's files are part of the history that a fork copies
		}
		status, body := admin.send("POST", "/v1/runs/"+seeking[i]+"/fork", `{"at": 1}`)
		if status != http.StatusAccepted {
			t.Fatalf("%d: %s", status, body)
		}
		clean(admin, "the "+p.name+" by a fork", admin.outcome(decode[struct{ ID string }](t, body).ID))
	}

	expectClean := func(dir, except string) {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if path == except {
				return fs.SkipDir
			}
			data, _ := os.ReadFile(path) // a folder has none
			clean(admin, path, path+string(data))
			return nil
		})
	}
	// Nothing is left where every user's process looks.
	expectClean(home, "")
	expectClean(u.dir, filepath.Join(u.dir, "files", "users"))

	// Forgetting the two leaves nothing in the users' folders or the server's sessions, and signs them out.
	u.troupe(0, "users", "forget", "via:shop:ann", "--yes")
	u.troupe(0, "users", "forget", "carol", "--yes")
	for _, dir := range []string{filepath.Join(u.dir, "files"), filepath.Join(u.dataDir, "workspaces", "users")} {
		expectClean(dir, "")
	}
	for _, agent := range []string{"seek-session", "seek-process", "seek-browser"} {
		eventually(t, "the end of the session of "+agent, func() bool {
			return !strings.Contains(planters[0].run(agent, "", "look").Text(), marker)
		})
	}
	linkOf(t, planters[0].run("sign-in", "", "go"))
}
