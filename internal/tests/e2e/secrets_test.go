package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

const (
	leakySecret   = "sk+live/8Hq=z&3 ~~~???>>>"
	markerRefused = "where troupe hid a secret"

	// copyFile is a script's replies that read in.txt, write what they read to out.txt, and give the result.
	copyFile = `
      - call: {tool: files__read_text_file, arguments: {path: in.txt}}
      - call: {tool: files__write_file, arguments: {path: out.txt, content: "{{ last }}"}}
      - "{{ last }}"`
)

// withFiles writes a pack whose agent has the reference file server. The pack uses the variable DB_PASSWORD.
func (u *user) withFiles(replies string) *user {
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
secrets: [NAMED]
models:
  m:
    provider: script
    replies: %s
servers:
  files: {command: %q, args: [.], env: {DB_PASSWORD: "${DB_PASSWORD:}"}}
agents:
  a: {tools: [files__*], approve: none}
`, replies, testenv.NodeProgram(u.t, "mcp-server-filesystem")))
	return u
}

func TestAFileIsRewrittenAsItWas(t *testing.T) {
	for name, c := range map[string]struct{ variable, content string }{
		"a variable that the pack does not use": {"POSTGRES_PASSWORD=postgres", `sql.Open("postgres", "postgres://me:postgres@db")`},
		"another":                               {"CACHE_KEY=orders-v2-2030", `cache.Get("orders-v2-2030")`},
		"a secret that is an ordinary word":     {"DB_PASSWORD=postgres", `sql.Open("postgres", "postgres://postgres@db/postgres")`},
		"the user's own marker":                 {"DB_PASSWORD=" + leakySecret, "The witness, [redacted], drives XXXXXXXXXXXX."},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).set(c.variable).withFiles(copyFile)
			u.write("in.txt", c.content)
			said := u.troupe(0, "run", "go")
			if got := u.read("out.txt"); got != c.content {
				t.Errorf("the copy is %q:\n%s", got, said)
			}
		})
	}
}

func TestACallThatWouldWriteAMarkerIsNotMade(t *testing.T) {
	for name, c := range map[string]struct{ variable, content string }{
		"a secret":             {"DB_PASSWORD=hunter2-hunter2", "password: hunter2-hunter2"},
		"one that is named":    {"NAMED=hunter2-hunter2", "password: hunter2-hunter2"},
		"one in base64":        {"DB_PASSWORD=hunter2-hunter2", "password: aHVudGVyMi1odW50ZXIy"},
		"a word as a password": {"DB_PASSWORD=postgres", "postgres://me:postgres@db"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).set(c.variable).withFiles(copyFile)
			u.write("in.txt", c.content)
			u.write("out.txt", "as it was")
			contains(t, u.troupe(0, "run", "go").stdout.String(), "The call was not made", markerRefused)
			if got := u.read("out.txt"); got != "as it was" {
				t.Errorf("the file has become %q", got)
			}
		})
	}
}

func TestASecretThatAModelWritesIsNotSwappedForAMarker(t *testing.T) {
	u := newUser(t).set("API_KEY=hunter2-hunter2").withLedger(
		`[{call: {tool: l__write, arguments: {text: "{{ 'hunter2-' + 'hunter2' }}"}}}, "{{ last }}"]`)
	contains(t, u.troupe(0, "run", "go").stdout.String(), markerRefused)
	if got := u.read("ledger.txt"); got != "" {
		t.Errorf("the ledger has %q", got)
	}
}

func TestARunWithACallRefusedForAMarkerCanBeSavedAsATest(t *testing.T) {
	u := newUser(t).set("API_KEY=hunter2-hunter2").withLedger(`[
    {call: {tool: l__getenv, arguments: {text: API_KEY}}},
    {call: {tool: l__write, arguments: {text: "{{ last.text }}"}}}, "{{ last }}"]`)
	u.troupe(0, "run", "go").says(markerRefused)
	u.troupe(0, "runs", "save", "last", "tests/marker.yaml")
	u.troupe(0, "test")
}

func TestAMarkerIsKnownAlongAThreadAndAcrossATeam(t *testing.T) {
	u := newUser(t).set("API_KEY=hunter2-hunter2")
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  reads: {provider: script, replies: [{call: {tool: l__getenv, arguments: {text: API_KEY}}}, "{{ last.text }}"]}
  writes: {provider: script, replies: [{call: {tool: l__write, arguments: {text: "{{ input }}"}}}, "{{ last }}"]}
servers:
  l: {command: %q, args: [ledger.txt], env: {API_KEY: "${API_KEY}"}}
agents:
  reader: {model: reads, tools: [l__getenv]}
  writer: {model: writes, tools: [l__write]}
teams:
  both: {steps: [reader, writer]}
`, program(t, "./internal/tests/e2e/ledger")))
	refused := func(args ...string) {
		t.Helper()
		contains(t, u.troupe(0, append([]string{"run"}, args...)...).stdout.String(), markerRefused)
	}
	refused("--agent", "both", "go")
	refused("--agent", "writer", "--thread", "one", "it is hunter2-hunter2")
	refused("--agent", "writer", "--thread", "one", "it was [redacted]")
	u.troupe(0, "run", "--agent", "writer", "--thread", "two", "my own [redacted]")
	if got := u.read("ledger.txt"); got != "my own [redacted]\n" {
		t.Errorf("the ledger has %q", got)
	}
}

func TestASecretIsHiddenHoweverPythonEncodesIt(t *testing.T) {
	const encode = `
import base64, html, json, os, urllib.parse as url
s = os.environ["DB_PASSWORD"]
dotnet = "".join(c if c.isalnum() else "\\u%04X" % ord(c) for c in s)
for text in url.quote(s), url.quote_plus(s), url.quote(url.quote(s)), dotnet, json.dumps(dotnet), html.escape(s):
    print("(" + text.strip('"') + ")")
for lead in 45, 46, 47:
    print(base64.encodebytes(b"." * lead + s.encode() + b"." * 20).decode())
`
	u := newUser(t).set("DB_PASSWORD=" + leakySecret).withFiles(`
      - call: {tool: files__read_text_file, arguments: {path: in.txt}}
      - "{{ last }}"`)
	u.write("in.txt", u.startCommand(u.command(testenv.Python(t), "-c", encode)).exits(0).stdout.String())
	answer := u.troupe(0, "run", "go").stdout.String()
	acrossLines := regexp.MustCompile(`XredactedX+\nX{5}`)
	if strings.Count(answer, "([redacted])") != 6 || len(acrossLines.FindAllString(answer, -1)) != 3 {
		t.Errorf("got:\n%s", answer)
	}
}
