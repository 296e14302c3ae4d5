package e2e

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/replay"
	"github.com/troupe/troupe/internal/tests/puppet"
	"github.com/troupe/troupe/internal/tests/testenv"
)

func (u *user) changePack(from, to string) {
	const name = "troupe.yaml"
	u.t.Helper()
	contains(u.t, u.read(name), from)
	u.write(name, strings.Replace(u.read(name), from, to, 1))
}

// seqOf returns the number of the nth event of a type in a run, from 1, as an argument.
func (u *user) seqOf(run, eventType string, n int) string {
	u.t.Helper()
	events := u.troupe(0, "runs", "show", run, "--events").events()
	return fmt.Sprint(slices.DeleteFunc(events, func(e journal.Event) bool { return e.Body.Type() != eventType })[n-1].Seq)
}

func TestInitWritesATestThatPassesUntilThePackChanges(t *testing.T) {
	u := newUser(t)
	u.troupe(0, "init")
	u.set("TROUPE_DATA_DIR=" + filepath.Join(u.dir, "troupe.yaml", "cannot-exist"))
	if out := u.troupe(0, "test").says("1 passed").String(); strings.Contains(out, "note:") {
		t.Errorf("the test is out of date:\n%s", out)
	}
	u.changePack("toolbox__word_count, toolbox__current_time", "toolbox__current_time")
	u.write("tests/deep/fine.yml", "input: Hi\nturns: [Hello]\n")
	report := decode[struct {
		Passed, Failed int
		Tests          []replay.Result
	}](t, u.troupe(1, "test", "--json", "--junit", "out/junit.xml").says("tests/count.yaml:7: turn 1", "no longer allowed").stdout.String())
	if report.Passed != 1 || report.Failed != 1 || report.Tests[0].Differences[0].Line != 7 {
		t.Errorf("got %+v", report)
	}
	var junit struct {
		Cases []struct {
			Failure string `xml:"failure"`
		} `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(u.read("out/junit.xml")), &junit); err != nil || len(junit.Cases) != 2 || junit.Cases[0].Failure == "" || junit.Cases[1].Failure != "" {
		t.Errorf("%v in %s", err, u.read("out/junit.xml"))
	}
	u.troupe(0, "test", "--update").says("updated tests/count.yaml")
	u.troupe(0, "test")

	u.write("tests/wrong.yaml", "input: Hi\ntrns: []\n")
	u.troupe(2, "test").says(`tests/wrong.yaml:2: unknown key "trns"; did you mean "turns"?`, "2 passed")
	u.troupe(2, "test", "--model", "fixed").says("--live-model")
}

func TestModelsAreComparedSideBySide(t *testing.T) {
	u := newUser(t)
	u.troupe(0, "init")
	p := u.troupe(1, "test", "--live-model", "--model", "demo", "--model", "fixed", "--repeat", "3")
	contains(t, strings.Join(strings.Fields(p.stdout.String()), " "), "TEST demo fixed tests/count.yaml 3/3 0/3 pass rate 100% 0% mean turns 2.0 1.0 mean cost")
	u.troupe(2, "test", "--live-model", "--model", "dmeo").says(`did you mean "demo"`)
}

func TestARunThroughLlamaAndTheFilesystemServerReplaysWithBothAbsent(t *testing.T) {
	u := newUser(t)
	t.Run("record", func(t *testing.T) { // llama.cpp stops with it
		u.withFilesystem("Buy oat milk.", "provider: openai-compat, base_url: "+puppet.Llama(t, readsTheNote))
		u.troupe(0, "run", "What does my note say?")
		u.troupe(0, "runs", "save", "last", "tests/note.yaml")
		u.troupe(2, "runs", "save", "last", "tests/note.yaml").says("--force")
		u.troupe(0, "test", "--live-model")
	})
	if u.read("tests/note.yaml") == "" {
		t.Skip("nothing was recorded")
	}
	u.troupe(0, "test", "--live-tools")
	u.write("notes.txt", "Buy soy milk.")
	u.troupe(1, "test", "--live-tools").says("- returned: Buy oat milk.", "+ returned: Buy soy milk.")

	u.changePack(testenv.NodeProgram(t, "mcp-server-filesystem"), "./absent")
	if err := os.Remove(filepath.Join(u.dir, "notes.txt")); err != nil {
		t.Fatal(err)
	}
	u.env = nil
	u.troupe(0, "test").says("ok      tests/note.yaml 2 turns")
}

const writesThenPays = `[{call: {tool: l__write, arguments: {text: "{{ input }}"}}}, {call: {tool: l__pay, arguments: {text: paid}}}, "{{ last }}"]`

func TestAForkRepeatsNoWriteUnaskedAndLeavesItsOriginalAlone(t *testing.T) {
	u := newUser(t).withLedger(writesThenPays)
	id := u.troupe(0, "run", "--json", "--yes", "--thread", "t", "one").result().ID
	before := u.troupe(0, "runs", "show", id, "--events").String()
	ledger := func(want string) {
		t.Helper()
		if got := strings.Join(strings.Fields(u.read("ledger.txt")), " "); got != want {
			t.Fatalf("the ledger has %q, want %q", got, want)
		}
	}

	for at := range strings.Count(before, "\n") {
		fork := u.start("runs", "fork", id, "--at", fmt.Sprint(at+1), "--json")
		if code := fork.wait(); code != 0 && code != 4 || fork.result().ID == id || fork.result().Thread != "" {
			t.Fatalf("at %d: %s", at+1, fork)
		}
		u.troupe(0, "runs", "save", "last", fmt.Sprintf("tests/%d.yaml", at+1))
	}
	ledger("one paid")
	u.troupe(0, "test")

	fork := u.troupe(4, "runs", "fork", id, "--at", u.seqOf(id, "wait.closed", 1), "--json").result()
	if fork.Waiting[0].Tool != "l__pay" || fork.Turns != 2 || fork.Usage.InputTokens != 0 {
		t.Errorf("got %+v", fork)
	}
	u.troupe(0, "approvals", "approve", fork.Waiting[0].ID, "--resume")
	ledger("one paid paid")
	u.troupe(0, "runs", "fork", id, "--at", "1", "--input", "two", "--yes")
	ledger("one paid paid two paid")
	u.troupe(0, "runs", "fork", id, "--at", u.seqOf(id, "tool.finished", 1), "--model", "fixed").says("This is the fixed model")
	u.troupe(2, "runs", "fork", id, "--at", "99").says("no event 99")

	if after := u.troupe(0, "runs", "show", id, "--events").String(); after != before {
		t.Errorf("the original changed:\n%s", after)
	}
}

func TestAForksNewInputOrModelIsUsedOrRefused(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", `{models: {m: {provider: script, replies: ["{{ input }}"]}}, agents: {a: {}}}`)
	u.write("note.txt", "Buy oat milk.")
	id := u.troupe(0, "run", "--json", "--attach", "note.txt", "First").result().ID
	if out := u.troupe(0, "runs", "fork", id, "--at", "1", "--input", "Second").stdout.String(); !strings.HasPrefix(out, "Second") || !strings.Contains(out, "oat milk") || strings.Contains(out, "First") {
		t.Errorf("the model was given %q", out)
	}
	answer := u.seqOf(id, "model.replied", 1)
	u.troupe(2, "runs", "fork", id, "--at", answer, "--input", "Second").says("would only repeat it")
	u.troupe(2, "runs", "fork", id, "--at", answer, "--model", "fixed").says("would only repeat it")
	u.troupe(2, "runs", "fork", id, "--at", "1", "--input", "").says("--input is empty")
}

func TestAForkTakesAnotherDecision(t *testing.T) {
	u := newUser(t).withLedger(writesThenPays)
	id := u.troupe(4, "run", "--json", "one").result().ID
	at := u.seqOf(id, "wait.opened", 1)
	u.troupe(2, "runs", "fork", id, "--at", "1", "--deny").says("nothing to decide", at)
	u.changePack("[l__*]", "[l__*], approve: none")
	u.troupe(0, "runs", "fork", id, "--at", at, "--deny", "--note", "Not today.").says("it was denied", "Not today.")
	u.troupe(0, "runs", "fork", id, "--at", at, "--approve")
	if ledger, original := u.read("ledger.txt"), u.troupe(0, "runs", "show", id, "--json").result(); ledger != "one\npaid\n" || len(original.Waiting) != 1 {
		t.Errorf("the ledger has %q, and the original is %+v", ledger, original)
	}
}

func TestAForkGivesAnotherAnswerAndIsNotMadeForOneThatDoesNotFit(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", threeLevels)
	run := u.troupe(4, "run", "--json", "go").says("approvals answer", " red --resume").result()
	leaf := run.Waiting[0].Run
	at := u.seqOf(leaf, "wait.opened", 1)
	u.troupe(2, "runs", "fork", run.ID, "--at", "2", "--deny").says("fork that child")
	u.troupe(2, "runs", "fork", leaf, "--at", at, "--answer", "green").says("red, blue")
	if last := u.troupe(0, "runs", "show", "last", "--json").result(); last.ID != run.ID {
		t.Errorf("a fork was left behind: %+v", last)
	}
	u.troupe(0, "runs", "fork", leaf, "--at", at, "--answer", "blue").says("chose blue")
}

func TestAForkAnswersAQuestionThatHoldsItsCallOpen(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`
models: {m: {provider: script, replies: [call: {tool: all__trigger-elicitation-request}, "{{ last }}"]}}
servers: {all: {command: %q}}
agents: {a: {tools: [all__*]}}
`, testenv.NodeProgram(t, "mcp-server-everything")))
	original := u.start("run", "--json", "go")
	original.prints(`approvals answer (\S+)`)
	u.troupe(0, "approvals", "deny", "last")
	original.wait()
	answering := []string{"runs", "fork", original.result().ID, "--at", u.seqOf("last", "wait.opened", 1), "--answer", `{"name":"Ada"}`}
	u.troupe(4, answering...).says("fork again with --yes") // the tool may write
	fork := u.troupe(0, append(answering, "--yes", "--quiet")...).says("Ada")
	if strings.Contains(fork.String(), "another terminal") {
		t.Errorf("it asked as well:\n%s", fork)
	}
}

func TestAForkOfATeamHasItsFilesAndGuardsItsChildrensWrites(t *testing.T) {
	u := newUser(t).set("TROUPE_PACK=" + example("doc-review"))
	waiting := u.troupe(4, "run", "--json", "A launch plan").result()
	u.troupe(0, "approvals", "approve", waiting.Waiting[0].ID, "--resume")
	fork := u.troupe(4, "runs", "fork", waiting.ID, "--at", u.seqOf(waiting.ID, "wait.opened", 2), "--json").result()
	if w := fork.Waiting[0]; w.Tool != "mem__add" || w.Run == fork.ID || !strings.Contains(string(w.Arguments), "A launch plan") {
		t.Errorf("got %+v", w)
	}
}

func TestAHandWrittenTestReadsJSONWithoutAContract(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", "agents: {a: {model: fixed}}")
	u.write("tests/json.yaml", `{input: Hi, turns: ['{"a": 1}'], expect: {output: {holds: output.a == 1}}}`)
	u.write("tests/text.yaml", `{input: Hi, turns: ["42"], expect: {output: {holds: output == "42"}}}`)
	u.troupe(0, "test")
}

func TestTheUsualMistakesInAHandWrittenTestNameTheirFix(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", "agents: {a: {model: fixed}, b: {model: fixed}}\nteams: {desk: {entry: a, members: [b]}}")
	const handOver = "agent: desk\ninput: Hi\nturns:\n  - call: {tool: team_mcp__b, arguments: {message: Go}, "
	u.write("tests/result.yaml", handOver+"result: Done}\n  - Bye")
	u.write("tests/short.yaml", handOver+"run: {turns: [Done]}}")
	u.troupe(1, "test").says("write it as run: {turns: [ANSWER]}", "the test has none: add a turn")
	u.troupe(2, "test", "--junit", "tests").says("tests is a folder")
}

func TestStepsThatWereCancelledReplayAsCancelled(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", threeLevels)
	u.changePack("entry: top, members: [middle, leaf]", "steps: [leaf, top, middle]")
	u.troupe(4, "run", "go")
	u.troupe(0, "runs", "cancel", "last")
	u.troupe(0, "runs", "save", "last", "tests/cancelled.yaml")
	u.troupe(0, "test", "--repeat", "20")
}
