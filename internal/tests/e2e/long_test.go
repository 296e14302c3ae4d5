package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/store"
)

const (
	earlyFact = "I am allergic to peanuts."
	longPlan  = "PLAN: soak, roast, then glaze."
	longSkill = "Weigh everything twice, and never open the oven."
	longCode  = "The pantry code is 7741."
)

// longWork is a pack with a small window, whose two models know nothing but what each request shows them.
type longWork struct {
	*user
	summaries atomic.Int32
	// A request for a summary hangs once, at the number in hangAt, and says so on hanging.
	hangAt  atomic.Int32
	hanging chan struct{}
}

// newLongWork has turn answer each request that follows the one which loaded the skill and made the plan.
func newLongWork(t *testing.T, turn func(body []byte) wiretest.Answer) *longWork {
	w := &longWork{user: newUser(t), hanging: make(chan struct{}, 1)}
	small := &window{tokens: 4000}
	var turns atomic.Int32
	agent := wiretest.NewServer(t, wiretest.Chat, small.around(func(body []byte) wiretest.Answer {
		if turns.Add(1) == 1 {
			first := callOf("troupe__load_skill", `{"name":"baking"}`)
			first.Text = longPlan
			return first
		}
		contains(t, string(body), earlyFact, longPlan, longSkill)
		return turn(body)
	}))
	over := make(chan struct{})
	writer := wiretest.NewServer(t, wiretest.Chat, small.around(func(body []byte) wiretest.Answer {
		if w.summaries.Add(1) == w.hangAt.Load() {
			w.hanging <- struct{}{}
			<-over
		}
		return wiretest.Answer{Text: "Task: cook.\n" + regexp.MustCompile(`PLAN: [^.]*\.`).FindString(string(body))}
	}))
	t.Cleanup(func() {
		close(over)
		if n := small.overflows.Load(); n > 0 {
			t.Errorf("%d requests did not fit the window", n)
		}
	})
	w.write("skills/baking/SKILL.md", "---\nname: baking\ndescription: How to bake.\n---\n"+longSkill+"\n")
	w.write("troupe.yaml", fmt.Sprintf(`
version: 1
models:
  m: {%s, context_window: 4000, price: {input: 1, output: 1}}
  cheap: {%s, context_window: 4000, price: {input: 0.1, output: 0.1}}
servers:
  s: {%s}
agents:
  cook:
    model: m
    tools: [s__*]
    skills: [skills]
    limits: {turns: 200, cost: 5}
    context: {summary_model: cheap}
`, alias(agent), alias(writer), webServer(t, listsTools(1, 10), returnsText(strings.Repeat("It simmers. ", 100)))))
	w.set("OPENAI_API_KEY=test-key")
	return w
}

// latest returns the number after the last use of a word in a request, or zero.
func latest(body []byte, word string) int {
	all := regexp.MustCompile(word+`-(\d+)`).FindAllSubmatch(body, -1)
	if all == nil {
		return 0
	}
	n, _ := strconv.Atoi(string(all[len(all)-1][1]))
	return n
}

func TestARunOf150TurnsKeepsItsPlanSkillAndFactsThroughAKill(t *testing.T) {
	t.Parallel()
	w := newLongWork(t, func(body []byte) wiretest.Answer {
		if step := latest(body, "step"); step < 148 {
			return callOf("s__t0", fmt.Sprintf(`{"do":"step-%d"}`, step+1))
		}
		return allDone
	})
	w.hangAt.Store(3)
	first := w.start("run", earlyFact+" Cook me dinner.")
	eventually(t, first, func() bool { return len(w.hanging) > 0 })
	first.kill()

	run := w.troupe(0, "runs", "resume", "last", "--json").result()
	if n := w.summaries.Load(); run.Turns != 150 || n < 5 || n > 20 {
		t.Errorf("%d turns took %d summaries", run.Turns, n)
	}
	w.troupe(0, "runs", "show", "last", "--events").says(`"type":"model.interrupted","model":"cheap","cause":"crashed"`)
	w.troupe(0, "spending", "--by", "model").says("cheap")

	asked := w.summaries.Load()
	w.troupe(0, "runs", "save", "last", "tests/dinner.yaml")
	contains(t, w.read("tests/dinner.yaml"), "summaries:", "model: cheap")
	if w.troupe(0, "test"); w.summaries.Load() != asked {
		t.Error("the saved test asked for a summary")
	}
}

func TestAChatOf500MessagesKeepsItsPlanSkillAndFactsThroughAKill(t *testing.T) {
	t.Parallel()
	w := newLongWork(t, func(body []byte) wiretest.Answer {
		last := gjson.GetBytes(body, "messages|@reverse|0.content").Str
		switch {
		case last == "What was the code?":
			return callOf("troupe__read_result", `{"search":"pantry codes"}`)
		case strings.HasPrefix(last, "[id "):
			return wiretest.Answer{Text: last}
		case latest(body, "message") == 2:
			return wiretest.Answer{Text: longCode}
		case latest(body, "message") == 499 && bytes.Contains(body, []byte(longCode)):
			t.Error("the code has not gone, so the search for it would show nothing")
		}
		return wiretest.Answer{Text: strings.Repeat("Quite so. ", 15)}
	})
	server, url := w.serve()
	send := func(text string) string {
		status, body := request(t, "POST", url+"/v1/runs", "", fmt.Sprintf(`{"thread":"dinner","input":%q}`, text))
		if status != http.StatusAccepted {
			t.Fatalf("%d: %s", status, body)
		}
		return decode[*runner.Result](t, body).ID
	}
	w.hangAt.Store(4)
	for i := 1; i < 500; i++ {
		text := fmt.Sprintf("This is message-%d of the evening.", i)
		if i == 1 {
			text = earlyFact
		}
		id := send(text)
		eventually(t, server, func() bool {
			select {
			case <-w.hanging:
				server.kill()
				server, url = w.serve()
			default:
			}
			_, body := request(t, "GET", url+"/v1/runs/"+id, "", "")
			run := decode[*runner.Result](t, body)
			if run.Error != nil || t.Failed() {
				t.Fatalf("message %d: %s", i, body)
			}
			return run.Status == "completed"
		})
	}
	server.kill()
	server, url = w.serve()
	_, answer := request(t, "POST", url+"/run", "", `{"thread":"dinner","input":"What was the code?"}`)
	contains(t, answer, longCode)
	if n := w.summaries.Load(); n < 5 || n > 50 {
		t.Errorf("500 messages took %d summaries", n)
	}

	runs := must(troupe.OpenSQLite(t.Context(), w.dataDir))(t)
	defer runs.Close()
	rows := must(runs.List(t.Context(), store.Filter{}))(t)
	hasSnapshot := func(row store.Run) bool {
		_, err := runs.Snapshot(t.Context(), row.ID)
		return err == nil
	}
	if !slices.ContainsFunc(rows, hasSnapshot) {
		t.Error("the thread has no snapshot")
	}
	if w.troupe(0, "runs", "prune", "--older-than", "0s", "--yes"); slices.ContainsFunc(rows, hasSnapshot) {
		t.Error("the snapshot has outlived its thread")
	}
}

func TestACappedRunSaysWhereItStandsAndCanBeResumed(t *testing.T) {
	t.Parallel()
	inEachFormat(t, func(t *testing.T, format wiretest.Format) {
		s := wiretest.NewServer(t, format, func(body []byte) wiretest.Answer {
			if bytes.Contains(body, []byte("its last turn")) {
				return wiretest.Answer{Text: "Only the glaze is left."}
			}
			answer := callOf("s__t0", `{}`)
			if !bytes.Contains(body, []byte("your last turn")) {
				return answer
			}
			switch made := bytes.Count(body, []byte("Done.")); made {
			case 0:
				answer.Text = "The dough remains."
			case 2: // it gives no account
			case 4:
				return allDone
			default:
				t.Errorf("told of its last turn after %d calls", made)
			}
			return answer
		})
		u := newUser(t).standInPack(alias(s)+", api_key: '${KEY}'", webServer(t, listsTools(1, 10), returnsText("Done.")))
		u.set("KEY=test-key").troupe(3, "run", "--limit", "turns=1", "Cook.").says("dough remains", "it called: s__t0")
		u.troupe(0, "runs", "save", "last", "tests/capped.yaml")
		u.troupe(3, "runs", "resume", "last", "--limit", "turns=3").says("the glaze is left")
		u.troupe(0, "runs", "resume", "last", "--limit", "turns=5").says(allDone.Text)
		u.troupe(0, "runs", "save", "last", "tests/resumed.yaml")
		u.troupe(0, "test")
	})
}
