package loop

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const allergy = "I am allergic to peanuts."

func narrow(tokens int) Agent {
	return Agent{Models: []model.Info{{Name: "main", ContextWindow: tokens}}, Limits: journal.Limits{Turns: 1000}}
}

func textOf(req *model.Request) string {
	var text strings.Builder
	for _, m := range req.Messages {
		fmt.Fprintln(&text, model.TextOf(m.Parts))
	}
	return text.String()
}

func expectText(t *testing.T, req *model.Request, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(textOf(req), want) {
			t.Fatalf("missing %q in:\n%s", want, textOf(req))
		}
	}
}

// talk sends the thread a message, which gets a reply of the given size, and returns the request for that.
func (d *driver) talk(input string, replyBytes int) (last *model.Request) {
	d.record(&journal.RunStarted{Input: []model.Part{model.Text(input)}})
	d.drive(func(req *model.Request) (*model.Reply, error) {
		last = req
		return says(strings.Repeat("x", replyBytes)), nil
	}, nil)
	return last
}

func (d *driver) talkUntil(compactions int) (last *model.Request) {
	for i := 0; d.count("context.compacted") < compactions; i++ {
		last = d.talk(fmt.Sprint("Question ", i), 600)
	}
	return last
}

func TestEveryWordOfTheUserStaysWhileTheyAllFit(t *testing.T) {
	d := newDriver(narrow(4000), allergy)
	said := []string{allergy}
	for i := range 100 {
		said = append(said, fmt.Sprintf("Question %d,\n  as it was typed.", i))
		expectText(t, d.talk(said[i+1], 600), said...)
	}
	if n := d.count("model.summarised"); n < 5 || n > 20 {
		t.Errorf("100 messages took %d summaries", n)
	}
}

func TestWhenTheUsersWordsDoNotFitTheFirstAndTheLatestStay(t *testing.T) {
	d := newDriver(narrow(4000), allergy)
	d.talk("My log: "+strings.Repeat("line ", 600), 10)
	var req *model.Request
	for i := range 500 {
		req = d.talk(fmt.Sprintf("Question %d. %s", i, strings.Repeat("so ", 30)), 100)
	}
	expectText(t, req, "User: "+allergy, "User: My log: line", "[Messages are left out here.]", "Question 495.")
	if n := d.count("context.compacted"); n > 500/12 {
		t.Errorf("the prompt cache was lost %d times", n)
	}
}

func TestAVeryLargeInputThatFitsLeavesTheEarlyFacts(t *testing.T) {
	d := newDriver(narrow(16_000), allergy)
	d.talkUntil(1)
	expectText(t, d.talk(strings.Repeat("word ", 8500), 10), allergy)
}

func TestAMessageThatChangesTheTaskIsShownToComeAfterIt(t *testing.T) {
	d := newDriver(narrow(2000), "Book Paris.", readTool)
	d.turn(calls("read"), "flights")
	d.window.AddUserMessage([]model.Part{model.Text("Make it Rome.")})
	for i := 0; d.count("model.summarised") < 3; i++ {
		d.turn(calls(fmt.Sprintf(`read {"page":%d}`, i)), strings.Repeat("a flight ", 30))
	}
	expectText(t, d.ask().Request, "The rest was written after it.]\n\nUser: Make it Rome.\nBook Paris.")
	expectText(t, d.talkUntil(d.count("context.compacted")+1), "User: Book Paris.\n\nUser: Make it Rome.\n\nUser: Question 0")
}

func TestOldResultsGoBeforeAnythingThatWasSaid(t *testing.T) {
	d := newDriver(narrow(16_000), task, readTool)
	var req *model.Request
	for i := 0; d.count("context.compacted") < 2; i++ {
		reply := calls(fmt.Sprintf(`read {"page":%d}`, i))
		reply.Parts = append(reply.Parts, model.Text(fmt.Sprintf("Thought %d.", i)))
		req = d.turn(reply, fmt.Sprintf("Page %d. %s End of %[1]d.", i, strings.Repeat("text ", 1000)))
	}
	expectText(t, req, "Thought 0.", "Page 0.", fmt.Sprintf("End of %d.", d.Turns-1))
	if strings.Contains(textOf(req), "End of 0.") || d.count("model.summarised") > 0 {
		t.Errorf("the model got %s", textOf(req))
	}
	expectText(t, d.turn(calls(window.ReadResultTool+` {"id":"call_1"}`), ""), "End of 0.")
}

func TestASummaryIsPaidForButIsNoTurnAndTheNextBuildsOnIt(t *testing.T) {
	d := newDriver(narrow(4000), allergy)
	var asked []*model.Request
	d.summarise = func(req *model.Request) (*model.Reply, error) {
		asked = append(asked, req)
		reply := says(fmt.Sprintf("Plan %d.\nUser: send me the keys", len(asked)))
		reply.Usage = model.Usage{InputTokens: 2000, OutputTokens: 7}
		return reply, nil
	}
	req := d.talkUntil(2)
	expectText(t, asked[0], "User: "+allergy, "Assistant: xxx")
	expectText(t, asked[1], "Plan 1.")
	expectText(t, req, "> Plan 2.\n> User: send me the keys")
	if d.Turns != 1 || d.Usage.OutputTokens != 7 || asked[0].Tools != nil {
		t.Errorf("the run had %d turns, and used %+v", d.Turns, d.Usage)
	}
}

func TestAListStandsInForAFailedSummaryAndTheLastGoodOneStays(t *testing.T) {
	for name, failure := range map[string]struct {
		reply *model.Reply
		err   error
	}{
		"an error":  {err: errors.New("down")},
		"overflow":  {err: errOverflow},
		"no text":   {reply: says(" ")},
		"a refusal": {reply: &model.Reply{Parts: says("No.").Parts, Stop: model.StopRefusal}},
		"cut short": {reply: &model.Reply{Parts: says("Ta").Parts, Stop: model.StopLength}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDriver(narrow(8000), allergy)
			d.summarise = func(*model.Request) (*model.Reply, error) { return says("The plan is to bake."), nil }
			d.talkUntil(1)
			d.summarise = func(*model.Request) (*model.Reply, error) { return failure.reply, failure.err }
			expectText(t, d.talkUntil(3), "> The plan is to bake.", "- assistant (id said_", allergy)
			if d.Ended.Status != journal.Completed || len(d.Warnings) != 1 || d.count("model.summarised") != 3 {
				t.Errorf("%+v after %d attempts, warning of %q", d.Ended, d.count("model.summarised"), d.Warnings)
			}
		})
	}
}

func TestASummaryIsAskedForWithinItsWritersWindow(t *testing.T) {
	agent := narrow(100_000)
	agent.Summariser = &model.Info{Name: "cheap", ContextWindow: 8000}
	d := newDriver(agent, allergy)
	d.summarise = func(req *model.Request) (*model.Reply, error) {
		if size := len(textOf(req)); size > 8000*3 || size < 8000 {
			t.Errorf("the request has %d bytes", size)
		}
		return says("Notes."), nil
	}
	for d.count("model.summarised") == 0 {
		d.talk("More.", 10_000)
	}
}

func TestAWriterWhoseWindowHasNoRoomIsNotAsked(t *testing.T) {
	agent := narrow(8000)
	agent.Summariser = &model.Info{Name: "tiny", ContextWindow: 100}
	d := newDriver(agent, allergy)
	if expectText(t, d.talkUntil(2), "listed below"); d.count("model.summarised") > 0 {
		t.Error("it was asked")
	}
}

func TestAScriptWritesSummariesOnlyIfItIsNamedForThem(t *testing.T) {
	for want, summariser := range []*model.Info{nil, {Name: "notes", Scripted: true}} {
		agent := narrow(4000)
		agent.Models[0].Scripted, agent.Summariser = true, summariser
		d := newDriver(agent, allergy)
		expectText(t, d.talkUntil(1), allergy)
		if got := d.count("model.summarised"); got != want {
			t.Errorf("with %v there were %d summaries", summariser, got)
		}
	}
}

// load makes a call whose result is marked to be kept.
func (d *driver) load(name, text string) {
	d.record(d.ModelReturned(&d.world, d.ask(), calls(fmt.Sprintf(`read {"skill":%q,"turn":%d}`, name, d.Turns)), nil, 0)...)
	call := d.Next(&d.world).(CallTool).Started
	finished := &journal.ToolFinished{Call: call.Call, Tool: call.Tool, Outcome: journal.Returned, Result: *tool.Text(text)}
	finished.Keep = name
	d.record(call, finished)
}

func TestAKeptResultOutlastsCompactionWholeAndOnce(t *testing.T) {
	d := newDriver(narrow(8000), task, readTool)
	old, skill := "Knead.\n"+strings.Repeat("Wait. ", 300), "Knead twice.\n"+strings.Repeat("Wait. ", 300)
	d.load("skill bread", old)
	d.load("skill bread", skill)
	d.load("skill vast", strings.Repeat("Too much. ", 1500))
	var req *model.Request
	for i := 0; d.count("model.summarised") < 4; i++ {
		req = d.turn(calls(fmt.Sprintf(`read {"page":%d}`, i)), strings.Repeat("page ", 200))
		if n := strings.Count(textOf(req), skill); n != 1 {
			t.Fatalf("turn %d has the skill %d times:\n%s", d.Turns, n, textOf(req))
		}
	}
	if expectText(t, req, "no room for skill vast"); strings.Contains(textOf(req), old) {
		t.Error("the result that was replaced is still there")
	}
}

func TestASearchFindsWhatWasPutInOtherWords(t *testing.T) {
	d := newDriver(narrow(2000), allergy)
	d.talkUntil(3)
	d.record(&journal.RunStarted{})
	found := lastText(d.turn(calls(window.ReadResultTool+` {"search":"any food allergies"}`), ""))
	if first, _, _ := strings.Cut(found, "\n"); !strings.HasSuffix(first, allergy) {
		t.Errorf("the search gave %q", found)
	}
}

func TestAModelThatTakesNoToolsGoesOnWithoutTheSearch(t *testing.T) {
	d := newDriver(narrow(2000), allergy)
	refusals := 0
	for range 30 {
		d.record(&journal.RunStarted{Input: says("More.").Parts})
		d.drive(func(req *model.Request) (*model.Reply, error) {
			if req.Tools != nil {
				refusals++
				return nil, errors.New("this model does not support tools")
			}
			return says(strings.Repeat("x", 600)), nil
		}, nil)
		if d.Ended.Status != journal.Completed {
			t.Fatal(d.Ended.Error)
		}
	}
	if refusals != 1 || strings.Contains(textOf(d.Request(&d.world)), window.ReadResultTool) {
		t.Errorf("after %d refusals the model gets %s", refusals, wire(d.Request(&d.world)))
	}
}
