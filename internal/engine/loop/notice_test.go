package loop

import (
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func notices(req *model.Request) int { return strings.Count(textOf(req), "your last turn") }

func cappedAt(turns int) Agent { return Agent{Limits: journal.Limits{Turns: turns}} }

func TestOnlyTheLastTurnIsToldSoAndOnlyAtItsEnd(t *testing.T) {
	d := newDriver(cappedAt(3), task, readTool)
	before := d.turn(calls("read"), "one")
	last := d.turn(calls("read"), "two")
	if notices(before) != 0 || notices(last) != 1 || !strings.Contains(lastText(last), "your last turn") {
		t.Fatalf("turn 2 is sent:\n%s\nand turn 3:\n%s", textOf(before), textOf(last))
	}
	samePrefix := slices.Equal(before.Messages, last.Messages[:len(before.Messages)])
	if !samePrefix || before.Instructions != last.Instructions || &before.Tools[0] != &last.Tools[0] {
		t.Error("the notice has changed what a prompt cache holds")
	}
	if again := d.fold().Request(&d.world); textOf(again) != textOf(last) {
		t.Errorf("another process sends:\n%s", textOf(again))
	}

	d.readUntil(3)
	if d.Ended.Status != journal.Completed || len(d.Warnings) > 0 {
		t.Errorf("an answer to the notice gives %+v, warning of %q", d.Ended, d.Warnings)
	}
	d.record(&journal.RunStarted{Input: []model.Part{model.Text("And the sequel?")}})
	if notices(d.ask().Request) != 0 {
		t.Error("the thread's next run is told that its first turn is its last")
	}
}

func TestTheNoticeMovesWithTheLimit(t *testing.T) {
	d := newDriver(cappedAt(1), task, readTool)
	expect := func(want int, when string) {
		t.Helper()
		if got := notices(d.ask().Request); got != want {
			t.Errorf("%d notices %s", got, when)
		}
	}
	expect(1, "at the only turn")
	d.record(&journal.MessageReceived{Input: []model.Part{model.Text("Be brief.")}})
	expect(0, "once a message has allowed one more")
	d.turn(calls("read"), "one")
	expect(1, "at that one")
	d.readUntil(9)
	d.record(&journal.RunResumed{Requested: true, Limits: journal.Limits{Turns: 3}})
	expect(0, "after a resume with two more")
	d.turn(calls("read"), "three")
	expect(1, "at the second of them")
}

func TestNoNoticeGoesWhereItIsOfNoUse(t *testing.T) {
	scripted := cappedAt(1)
	scripted.Models = []model.Info{{Scripted: true}}

	paused := newDriver(cappedAt(2), task, readTool)
	pause := says("Searching.")
	pause.Stop = model.StopPaused
	paused.record(paused.ModelReturned(&paused.world, paused.ask(), pause, nil, 0)...)

	guarded := cappedAt(1)
	guarded.Approve = []policy.Rule{{Tool: "read", By: "manager"}}
	aside := newDriver(guarded, task, readTool)
	aside.readUntil(9)
	aside.record(&journal.MessageReceived{Input: []model.Part{model.Text("Any news?")}})

	for name, d := range map[string]*driver{
		"a program":              newDriver(cappedAt(1).AsProgram(), task, readTool),
		"a scripted model":       newDriver(scripted, task, readTool),
		"an agent without tools": newDriver(cappedAt(1), task),
		"a paused reply":         paused,
		"an aside":               aside,
	} {
		if req := d.ask().Request; notices(req) > 0 || d.Turns+1 != d.Limits(d.world.Agent).Turns {
			t.Errorf("%s is sent, at turn %d:\n%s", name, d.Turns+1, textOf(req))
		}
	}
}

func TestTheReplyToTheNoticeDecidesHowARunEnds(t *testing.T) {
	const asked = "Asked for afterwards."
	beside := func(text string, each ...string) *model.Reply {
		return &model.Reply{Parts: append(says(text).Parts, calls(each...).Parts...)}
	}
	for name, c := range map[string]struct {
		reply   *model.Reply
		account string // empty for a run that completes
	}{
		"an answer":                   {says("It is about whales."), ""},
		"an answer that has the word": {says("No page remains."), ""},
		"an account beside calls": {
			beside("Page 2 remains.", "read", "burn"),
			"Page 2 remains.\n\nAfter writing this, it called: read, burn (error).",
		},
		"a call alone":          {calls("read"), asked},
		"a remark beside calls": {beside("Let me read on.", "read"), asked},
	} {
		d := newDriver(cappedAt(2), task, readTool)
		d.summarise = func(*model.Request) (*model.Reply, error) { return says(asked), nil }
		d.turn(calls("read"), "one")
		d.drive(func(*model.Request) (*model.Reply, error) { return c.reply, nil }, func(*tool.Call) string { return "two" })
		if end := d.Ended; (end.Status == journal.Completed) != (c.account == "") || end.RawOutput != c.account {
			t.Errorf("%s gives %+v", name, end)
		}
		if extra := d.count("model.summarised"); (extra > 0) != (c.account == asked) {
			t.Errorf("%s is followed by %d calls for an account", name, extra)
		}
		if c.account == "" {
			continue
		}
		if again := d.fold().Exhausted(&d.world); again.Limit != "turns" || again.RawOutput != c.account {
			t.Errorf("in another process, %s gives %+v", name, again)
		}
		d.record(&journal.RunResumed{Requested: true, Limits: journal.Limits{Turns: 4}})
		if req := d.ask().Request; notices(req) > 0 || req.Messages[len(req.Messages)-1].Role != model.ToolResult {
			t.Errorf("after %s, a resume sends:\n%s", name, textOf(req))
		}
	}
}

func TestAServerThatKeepsOnlyTheNoticeIsSeenToCut(t *testing.T) {
	const size = 1500
	d := newDriver(cappedAt(2), task, readTool)
	var answered *model.Request
	d.drive(func(req *model.Request) (*model.Reply, error) {
		reply, kept := calls("read"), *req
		if d.Turns > 0 {
			reply, answered = says("done"), req
		}
		for len(kept.Messages) > 1 && tokensOf(&kept) > size {
			kept.Messages = kept.Messages[1:]
		}
		reply.Usage.InputTokens = 100 + tokensOf(&kept)
		return reply, nil
	}, func(*tool.Call) string { return strings.Repeat("word ", 4000) })
	if d.Ended.Status != journal.Completed || tokensOf(answered) > size || notices(answered) != 1 {
		t.Errorf("%+v, answering %d tokens", d.Ended, tokensOf(answered))
	}
}
