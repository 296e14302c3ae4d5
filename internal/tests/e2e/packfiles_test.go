//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCheckReportsUnsetVariablesBesideOtherErrors(t *testing.T) {
	const pack = `
models: {m: {provider: openai-compat, model: "${NO_MODEL}", base_url: "http://127.0.0.1:1", api_key: "${NO_KEY}"}}
servers:
  s: {url: "${NO_URL}"}
  off: {url: "${NOT_NEEDED}", disabled: true}
users: {u: {token: "${NO_TOKEN}"}}
`
	for _, c := range []struct{ file, text, want string }{
		{"agents/a.yaml", "instrutions: Help.", `unknown key "instrutions"`},
		{"agents/a.yaml", "tools: [", "agents/a.yaml:"},
	} {
		u := newUser(t)
		u.write("troupe.yaml", pack)
		u.write(c.file, c.text)
		for _, args := range [][]string{{"check", "--offline"}, {"check", "--offline", "--json"}} {
			out := u.troupe(2, args...).String()
			contains(t, strings.ReplaceAll(out, `\"`, `"`), c.want, "NO_MODEL is not set", "NO_KEY", "NO_URL", "NO_TOKEN")
			if strings.Contains(out, "NOT_NEEDED") {
				t.Errorf("a disabled server needs no variable:\n%s", out)
			}
		}
	}
}

func TestInitNamesThePackSoThatItsRunsMoveWithIt(t *testing.T) {
	u := newUser(t)
	u.troupe(0, "init", "one/hello")
	u.troupe(0, "init", "two/hello")
	run := u.troupe(0, "run", "--pack", "one/hello", "--json", "Count this.").result()
	if err := os.Rename(filepath.Join(u.dir, "one/hello"), filepath.Join(u.dir, "moved")); err != nil {
		t.Fatal(err)
	}
	moved := u.troupe(0, "run", "--pack", "moved", "--json", "Count this.").result()
	other := u.troupe(0, "run", "--pack", "two/hello", "--json", "Count this.").result()
	if !strings.HasPrefix(run.Pack, "hello-") || moved.Pack != run.Pack || other.Pack == run.Pack {
		t.Errorf("the pack was %q, is %q after a move, and its namesake is %q", run.Pack, moved.Pack, other.Pack)
	}
}
