package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/wiretest"
	troupeversion "github.com/troupe/troupe/internal/version"
)

// readOnlyCopy copies a folder, and checks at the end of the test that nothing in it has changed.
func readOnlyCopy(t testing.TB, from string) string {
	dir := filepath.Join(t.TempDir(), "pack")
	if err := os.CopyFS(dir, os.DirFS(from)); err != nil {
		t.Fatal(err)
	}
	setMode := func(mode fs.FileMode) (state string) {
		err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			state += fmt.Sprintln(path, info.ModTime())
			return os.Chmod(path, mode)
		})
		if err != nil {
			t.Error(err)
		}
		return state
	}
	before := setMode(0o555)
	t.Cleanup(func() {
		if after := setMode(0o755); after != before { // root could write there all the same
			t.Errorf("the pack was written to:\n%s", after)
		}
	})
	return dir
}

func TestPortablePackRunsUneditedUnderTwoStations(t *testing.T) {
	search := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"results": [{"title": "Tides", "url": "https://example.org/tides", "content": "The moon pulls."}]}`)
	}))
	defer search.Close()
	answer := func(body []byte) wiretest.Answer {
		switch {
		case bytes.Contains(body, []byte("Review the work")):
			return wiretest.Answer{Text: `{"approved": true, "problems": []}`}
		case !bytes.Contains(body, []byte("The moon pulls.")):
			return wiretest.Answer{Calls: []wiretest.Call{{ID: "c1", Name: "tools__search_web", Arguments: `{"query": "tides"}`}}}
		}
		return wiretest.Answer{Text: `{"summary": "The moon.", "sources": ["https://example.org/tides"]}`}
	}
	ollama := wiretest.NewServer(t, wiretest.Ollama, answer)
	newUserAt := func(station string) *user {
		return newUser(t).set("TROUPE_PACK="+readOnlyCopy(t, example("portable")), "TROUPE_STATION="+station,
			"OLLAMA_URL="+ollama.URL, "OLLAMA_MODEL=test", "SEARCH_PROVIDER=searxng", "SEARCH_BASE_URL="+search.URL)
	}

	laptop := newUserAt("laptop")
	laptop.troupe(0, "check").says("stdio", "ANTHROPIC_API_KEY", "tools__search_web")
	laptop.troupe(0, "run", "-a", "researcher", "Why tides?").says(`{"summary":"The moon."`)
	laptop.troupe(0, "run", "-a", "reviewer", "Some work").says(`"approved":true`)
	review := string(ollama.Requests()[len(ollama.Requests())-1])
	if !strings.Contains(review, `"temperature":0`) || strings.Contains(review, `"tools"`) {
		t.Errorf("the reviewer should run at temperature 0 with no tools: %s", review)
	}

	// In production the first provider gives out in the middle of the run.
	anthropic := wiretest.NewServer(t, wiretest.Anthropic, wiretest.InOrder(answer(nil), wiretest.Answer{Status: 402, Body: `{"error": {"message": "no credit"}}`}))
	gemini := wiretest.NewServer(t, wiretest.Gemini, answer)
	const token = "tools-server-token"
	tools := newUser(t).set("TROUPE_TRANSPORT=http", "TROUPE_TOKEN="+token, "SEARCH_PROVIDER=searxng", "SEARCH_BASE_URL="+search.URL).
		start("tools", "serve", "tools", "--addr", "127.0.0.1:0")
	production := newUserAt("production").set("TOOLS_URL="+tools.prints(`http://\S+/mcp`), "TOOLS_TOKEN="+token,
		"ANTHROPIC_BASE_URL="+anthropic.URL, "ANTHROPIC_API_KEY=anthropic-key", "GEMINI_BASE_URL="+gemini.URL, "GEMINI_API_KEY=gemini-key")
	production.troupe(0, "check").says("main > gemini > local", "http")
	production.troupe(0, "run", "-a", "researcher", "Why tides?").says("falling back from main to gemini", `{"summary":"The moon."`)
}

func TestAgentDevRunsItsDemoWithRealTools(t *testing.T) {
	u := newUser(t)
	server := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(
		wiretest.Answer{Calls: []wiretest.Call{{ID: "c", Name: "toolbox__calculate", Arguments: `{"expression": "6*7"}`}}}, wiretest.Answer{Text: "Done."}))
	u.troupe(2, "agent", "dev", "--endpoint", server.URL, "--api-key-env", "LLM").says("LLM", "unset or empty")
	u.set("LLM=some-long-value").troupe(0, "agent", "dev", "--endpoint", server.URL, "--api-key-env", "LLM").
		says("toolbox__calculate 42", "✓ agent run (openai-compat) finished: Completed")
}

func TestAgentNewRefusesWhatItShould(t *testing.T) {
	u := newUser(t)
	u.write("full/keep.txt", "mine")
	if err := os.Symlink(t.TempDir(), filepath.Join(u.dir, "link")); err != nil {
		t.Skip(err)
	}
	for name, want := range map[string]string{"../up": "cannot name", "9lives": "cannot name", "full": "--force", "link": "symlink"} {
		u.troupe(2, "agent", "new", name).says(want)
	}
	u.troupe(0, "agent", "new", "full", "--force")
	if u.read("full/keep.txt") != "mine" {
		t.Error("--force removed a file that is not its own")
	}
}

func TestAgentNewsNextStepsWork(t *testing.T) {
	needsClone(t)
	u := newUser(t)
	printed := u.troupe(0, "agent", "new", "editor").says("✓ Agent package created successfully!")
	version, _, _ := strings.Cut(u.troupe(0, "--version").prints(`v\S+`), "+")
	u.publish(version, "v0.0.1")

	var steps []string
	for line := range strings.Lines(printed.String()) {
		if strings.HasPrefix(line, "  ") {
			steps = append(steps, line)
		}
	}
	shell := func(script string) *process { return u.startCommand(u.command("sh", "-ec", script)) }
	shell(strings.Join(steps, "")).exits(0).says("finished: Completed", "ok  ", "fixed model")
	shell("cd editor; go get " + troupeversion.Module + "@v0.0.1; go test").exits(1).says("pinned to " + version)
}

// moduleFiles lists what a module proxy would serve of the checkout: no folder that is a module of its own.
func (u *user) moduleFiles() []string {
	list := u.command("git", "-C", checkout, "ls-files", "--cached", "--others", "--exclude-standard")
	all := strings.Fields(u.startCommand(list).exits(0).stdout.String())
	files := slices.Clone(all)
	for _, name := range all {
		if nested, ok := strings.CutSuffix(name, "/go.mod"); ok {
			files = slices.DeleteFunc(files, func(file string) bool { return strings.HasPrefix(file, nested+"/") })
		}
	}
	return files
}

// publish serves the checkout as the given versions from a file proxy, with the module
// cache's downloads behind it. The user's own module cache is a scratch one, so that no
// made-up version outlives the test.
func (u *user) publish(versions ...string) {
	files := u.moduleFiles()
	goMod, _ := os.ReadFile(filepath.Join(checkout, "go.mod"))
	for _, version := range versions {
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		for _, name := range files {
			data, err := os.ReadFile(filepath.Join(checkout, name))
			if err != nil || strings.HasSuffix(name, "_test.go") {
				continue
			}
			f, err := w.Create(troupeversion.Module + "@" + version + "/" + name)
			if err == nil {
				_, err = f.Write(data)
			}
			if err != nil {
				u.t.Fatal(err)
			}
		}
		if err := w.Close(); err != nil {
			u.t.Fatal(err)
		}
		base := "proxy/" + troupeversion.Module + "/@v/" + version
		u.write(base+".zip", archive.String())
		u.write(base+".mod", string(goMod))
		u.write(base+".info", `{"Version": "`+version+`"}`)
	}
	settings := strings.Split(u.startCommand(u.command("go", "env", "GOMODCACHE", "GOPROXY", "GOFLAGS")).exits(0).stdout.String(), "\n")
	u.set("GOPROXY=file://"+filepath.ToSlash(u.dir)+"/proxy,file://"+filepath.ToSlash(settings[0])+"/cache/download,"+settings[1],
		"GONOSUMDB=*", "CGO_ENABLED=0", "GOMODCACHE="+u.t.TempDir(), "GOFLAGS="+settings[2]+" -modcacherw -trimpath")
}
