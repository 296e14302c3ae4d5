package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// edit changes the pack, as a deploy does while a run waits.
func (u *user) edit(from, to string) {
	u.write("troupe.yaml", strings.Replace(u.read("troupe.yaml"), from, to, 1))
}

func TestAnApprovalIsKeptWhileItsServerIsDown(t *testing.T) {
	u := newUser(t).withLedger("[call: {tool: l__pay, arguments: {text: paid}}, done]")
	u.troupe(4, "run", "go")
	u.edit("[ledger.txt]", "[absent/ledger.txt]")
	u.troupe(5, "approvals", "approve", "last", "--resume").says("kept until its server is up", `server "l" is down`)
	u.edit("absent/", "")
	u.troupe(0, "runs", "resume", "last")
	if ledger := u.read("ledger.txt"); ledger != "paid\n" {
		t.Errorf("the ledger has %q", ledger)
	}
}

func TestEditedStepsGoOnOnlyIfWhatIsDoneKeepsItsPlace(t *testing.T) {
	for steps, code := range map[string]int{"[mail, ask, other]": 0, "[other, mail, ask]": 1} {
		u := newUser(t)
		u.write("troupe.yaml", `
models:
  mail: {provider: script, replies: [call: {tool: fs__append_file, arguments: {path: log, content: once}}, sent]}
  ask: {provider: script, replies: [call: {tool: team_approval__ask_boss, arguments: {question: Well, options: [fine]}}, asked]}
agents: {mail: {model: mail}, ask: {model: ask}, other: {model: fixed}}
teams:
  desk: {steps: [mail, ask], humans: [boss], builtins: [team-fs], workspace: files}
`)
		u.troupe(4, "run", "-a", "desk", "go")
		u.edit("[mail, ask]", steps)
		u.troupe(code, "approvals", "approve", "last", "--resume")
		if log := u.read("files/workspace/log"); log != "once" {
			t.Errorf("with the steps %s, the first wrote %q", steps, log)
		}
	}
}

func TestARunWhosePackHasMovedSaysHowToGoOn(t *testing.T) {
	u := newUser(t).withLedger("[call: {tool: l__pay, arguments: {text: paid}}, done]")
	u.troupe(4, "run", "go")
	pack := u.read("troupe.yaml")
	if err := os.Remove(filepath.Join(u.dir, "troupe.yaml")); err != nil {
		t.Fatal(err)
	}
	name := u.troupe(2, "approvals", "approve", "last", "--resume").prints("`(name: .+)`")
	u.write("moved/troupe.yaml", pack+name)
	u.troupe(0, "runs", "resume", "last", "--pack", "moved")
}
