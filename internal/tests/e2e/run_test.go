package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tests/wiretest"
)

// withLedger writes a pack whose one agent plays replies against the ledger server, which writes ledger.txt.
func (u *user) withLedger(replies string) *user {
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  m: {provider: script, replies: %s}
servers:
  l: {command: %q, args: [ledger.txt], env: {API_KEY: "${API_KEY:}"}}
agents:
  a: {tools: [l__*]}
`, replies, program(u.t, "./internal/tests/e2e/ledger")))
	return u
}

// holdLedger has the ledger answer no write once it has so many lines, so that a run cannot outrun the test.
func (u *user) holdLedger(lines int) (release func()) {
	u.write("ledger.txt.hold", fmt.Sprint(lines))
	return func() { u.write("ledger.txt.hold", "") }
}

func (p *process) events() (events []journal.Event) {
	p.t.Helper()
	for line := range strings.Lines(p.stdout.String()) {
		events = append(events, decode[journal.Event](p.t, line))
	}
	return events
}

func TestCookieJarGetsTheDicesRealTotal(t *testing.T) {
	p := newUser(t).troupe(0, "run", "-f", example("cookie-jar"), "Roll 3d20 and put that many cookies in the jar")
	total := p.prints(`"total":(\d+)`)
	p.says(`jar__add_cookies {"count":`+total+`}`, "scripted model", "--model", "SNAKE-EYES, and the jar's is GINGER-SNAP")
	if strings.Contains(p.String(), "\x1b") || strings.Count(p.stdout.String(), "\n") != 1 {
		t.Errorf("a pipe should get plain text, and stdout only the answer:\n%q", p)
	}
}

func TestInitWritesAPackThatRunsAndOverwritesNothing(t *testing.T) {
	u := newUser(t)
	u.troupe(0, "init")
	u.troupe(0, "check").says("toolbox__word_count")
	u.stdin = "\ufeffthree\r\nfour"
	u.troupe(0, "run", "one two").says("has 4 words")
	u.troupe(2, "init").says("already exists")
	u.troupe(0, "tools", "call", "calculate", `{"expression": "6 * 7"}`).says("42")
	u.troupe(0, "tools", "list", "-a", "assistant").says("read-only")
}

func TestMistakesSayWhatToDoNext(t *testing.T) {
	u := newUser(t)
	for args, want := range map[string]string{
		"run hi":                             "troupe init",
		"run --models x hi":                  "did you mean --model?",
		"run --model anthropic/x hi":         "set ANTHROPIC_API_KEY",
		"run --model antropic/x hi":          "anthropic",
		"run --model fixed":                  "give a prompt",
		"run --model fixed --limit turn=3":   "turns",
		"run --model fixed --attach no hi":   "no such file",
		"run --model fixed -a nobody hi":     "assistant",
		"mcp --model fixed --llm sampling":   "a model of its own",
		"run --model llama3.2 hi":            "ollama/llama3.2",
		"run --model fixed --station x hi":   "needs a pack",
		"run -f nope hi":                     "holds troupe.yaml",
		"tools list":                         "--mcp-config",
		"runs list --database-url mysql://x": "postgres://",
		"runs lst":                           `did you mean "list"?`,
		"runs show zzz":                      "troupe runs list",
		"-v":                                 "unknown shorthand",
		"rnu":                                "run",
		"run --model openai-compat/x --endpoint http://models.invalid/v1 hi":          "--allow-insecure-http",
		"run --model openai-compat/x --endpoint http://127.0.0.1:1 --limit cost=1 hi": "price",
	} {
		u.troupe(2, strings.Fields(args)...).says(want)
	}
	if runs := u.troupe(0, "runs", "list", "--json").stdout.String(); runs != "[]\n" {
		t.Errorf("mistakes left runs behind: %s", runs)
	}
}

func TestWrongLimitPointsToTheHelp(t *testing.T) {
	newUser(t).troupe(2, "run", "--limit", "cost=1,turn=3", "hi").says("error:", `did you mean "turns"?`, "troupe run --help")
}

func TestJSONIsReadableAndItsListsAreNeverNull(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", "a>b: 1")
	u.troupe(2, "check", "--json").says(`\"a>b\"`, `"agents": []`, `"warnings": []`)
}

func TestUnreachableEndpointLeavesARunToResume(t *testing.T) {
	u, addr := newUser(t), testenv.FreeAddr(t)
	u.troupe(5, "run", "--model", "openai-compat/x", "--endpoint", "http://"+addr+"/v1", "hi").says(addr, "troupe runs resume")
	up := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(wiretest.Answer{Text: "back again"}))
	u.troupe(0, "runs", "resume", "last", "--endpoint", up.URL).says("back again")
}

func TestLimitIsAnOutcomeAndCanBeRaised(t *testing.T) {
	u := newUser(t).withLedger(`[{call: {tool: l__write, arguments: {text: "n{{ turn }}"}}, repeat: 3}, done]`)
	u.troupe(3, "run", "--limit", "turns=2", "go").says("--limit turns=4")
	u.troupe(3, "runs", "resume", "last")
	events := u.troupe(0, "runs", "resume", "last", "--limit", "turns=4", "--events").events()
	if got := u.read("ledger.txt"); got != "n1\nn2\nn3\n" || events[len(events)-1].Body.Type() != "run.ended" {
		t.Errorf("the ledger has %q, and the events are %v", got, events)
	}
}

func TestSecretReachesItsServerAndNothingElse(t *testing.T) {
	const secret = "sk-very-secret-value"
	u := newUser(t).set("API_KEY="+secret, "UNRELATED=leaked").withLedger(
		`[{calls: [{tool: l__getenv, arguments: {text: API_KEY}}, {tool: l__getenv, arguments: {text: UNRELATED}}]}, "{{ results }}"]`)
	seen := u.troupe(0, "run", "use "+secret).says("[redacted]").String()
	files, _ := filepath.Glob(filepath.Join(u.dataDir, "troupe.db*"))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		seen += string(data)
	}
	if len(files) == 0 || strings.Contains(seen, secret) || strings.Contains(seen, "leaked") {
		t.Errorf("the output or the %d files of the store hold what they should not", len(files))
	}
}

func TestCheckFindsEveryProblemAtOnce(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  keyless: {provider: openai, model: x, fallback: [fixed]}
  unpriced: {provider: openai-compat, model: x, base_url: "http://127.0.0.1:1"}
servers:
  l: {command: %q, args: [ledger.txt]}
  gone: {command: no-such-program}
  unset: {url: "${NOT_SET}"}
agents:
  a: {model: keyless, tools: [l__writ, gone__*], approve: [l__pey]}
  b: {model: unpriced, limits: {cost: 1}}
`, program(t, "./internal/tests/e2e/ledger")))
	u.troupe(2, "check").says(`troupe.yaml:10:31: no server has a tool that matches "l__writ"; did you mean "l__write"?`,
		`did you mean "l__pay"?`, "NOT_SET", "OPENAI_API_KEY", "no-such-program", "price of model unpriced")
	u.troupe(1, "tools", "call", "gone__x").says("is down")
	u.troupe(0, "__complete", "run", "--model", "").says("keyless")
	u.troupe(2, "run", "-a", "a", "hi").says(`did you mean "l__pay"?`)
	u.write("troupe.yaml", strings.Replace(u.read("troupe.yaml"), "l__pey", "l__pay", 1))
	u.troupe(5, "run", "-a", "a", "hi").says("is dropped", "no-such-program", `did you mean "l__write"?`)
}
