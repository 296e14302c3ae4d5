package loop

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const (
	smallWindow  = 16_000
	instructions = "Read every page."
	task         = "Sum up the book."
)

var (
	readTool    = tool.Spec{Name: "read", ReadOnly: true}
	errOverflow = &model.Error{Fault: model.Overflow, Message: "too long"}
)

// wire is a request as JSON, which is larger than any format that a provider takes.
func wire(req *model.Request) []byte {
	return must(plainjson.Marshal([]any{req.Instructions, req.Tools, req.Messages}))
}

// reader is a model that reads pages, and refuses a request that does not fit its window.
type reader struct {
	turns, bytesPerToken int
	known                bool // whether troupe is told the window
	check                func(*driver, *model.Request)
	overflows            int
}

func (r *reader) run() *driver {
	info := model.Info{Name: "small"}
	if r.known {
		info.ContextWindow = smallWindow
	}
	d := newDriver(Agent{Instructions: instructions, Models: []model.Info{info}, Limits: journal.Limits{Turns: r.turns + 1}}, task, readTool)
	dice := rand.New(rand.NewPCG(1, 2))
	d.drive(func(req *model.Request) (*model.Reply, error) {
		if r.check != nil {
			r.check(d, req)
		}
		tokens := len(wire(req)) / r.bytesPerToken
		if tokens > smallWindow {
			r.overflows++
			return nil, errOverflow
		}
		page := fmt.Sprintf(`read {"page":%d}`, d.Turns)
		reply := calls(slices.Repeat([]string{page}, 1+dice.IntN(3))...)
		if d.Turns == r.turns-1 {
			reply = says("done")
		}
		reply.Usage.InputTokens = tokens
		return reply, nil
	}, func(*tool.Call) string {
		if d.ToolCalls%100 == 50 {
			return strings.Repeat("a huge page ", 10_000)
		}
		return strings.Repeat("a page ", 1+dice.IntN(300))
	})
	return d
}

func expectWholeRounds(t *testing.T, req *model.Request) {
	t.Helper()
	var owed []model.Part
	for i, m := range req.Messages {
		switch answers := m.Role == model.ToolResult; {
		case answers != (len(owed) > 0), answers && m.CallID != owed[0].ID:
			t.Fatalf("message %d breaks a round: %s", i, wire(req))
		case answers:
			owed = owed[1:]
		case m.Role == model.Assistant:
			owed = m.Parts
		}
	}
	if len(owed) > 0 {
		t.Fatalf("the last round has no results: %s", wire(req))
	}
}

func TestAThousandTurnsFitASmallWindow(t *testing.T) {
	for _, r := range []*reader{{known: true, bytesPerToken: 4}, {known: true, bytesPerToken: 1}, {bytesPerToken: 4}, {bytesPerToken: 1}} {
		t.Run(fmt.Sprintf("known %v, %d bytes a token", r.known, r.bytesPerToken), func(t *testing.T) {
			r.turns, r.check = 1000, func(d *driver, req *model.Request) {
				expectWholeRounds(t, req)
				isTask := func(m *model.Message) bool { return m.Role == model.User && m.Parts[0].Text == task }
				if req.Instructions != instructions || !slices.ContainsFunc(req.Messages, isTask) {
					t.Fatalf("turn %d has lost its instructions or its task: %s", d.Turns, wire(req))
				}
				if d.Turns > 0 && req.Messages[len(req.Messages)-1].Role != model.ToolResult {
					t.Fatalf("turn %d has lost the latest round", d.Turns)
				}
			}
			d := r.run()
			if d.Ended.Status != journal.Completed || d.Turns != 1000 {
				t.Fatalf("after %d turns: %+v, %+v", d.Turns, d.Ended, d.Ended.Error)
			}
			if t.Log(r.overflows, "overflows"); r.overflows > 5 || !r.known && r.overflows == 0 {
				t.Errorf("it took %d overflows to learn the window", r.overflows)
			}
		})
	}
}

func TestResumedRequestIsTheLiveOneByteForByte(t *testing.T) {
	r := &reader{turns: 40, bytesPerToken: 1, check: func(d *driver, live *model.Request) {
		if resumed := d.fold().Next(&d.world).(AskModel).Request; !bytes.Equal(wire(live), wire(resumed)) {
			t.Fatalf("turn %d:\n   live %s\nresumed %s", d.Turns, wire(live), wire(resumed))
		}
	}}
	if d := r.run(); d.count("context.compacted") == 0 {
		t.Error("the run was never compacted")
	}
}

func TestOnlyCompactionChangesWhatWasAlreadySent(t *testing.T) {
	var last []*model.Message
	changes := 0
	r := &reader{turns: 200, bytesPerToken: 4, known: true, check: func(d *driver, req *model.Request) {
		if len(req.Messages) < len(last) || !slices.Equal(last, req.Messages[:len(last)]) {
			if changes++; d.stored[len(d.stored)-1].Type != "context.compacted" {
				t.Fatalf("turn %d changed the prefix", d.Turns)
			}
		}
		last = req.Messages
	}}
	if r.run(); changes == 0 || changes > r.turns/5 {
		t.Errorf("the prompt cache was lost %d times in %d turns", changes, r.turns)
	}
}

func TestCompactionEndsWhenNothingFits(t *testing.T) {
	for seed := range uint64(200) {
		dice := rand.New(rand.NewPCG(seed, 0))
		text := func(most int) string { return strings.Repeat("é ", dice.IntN(1+dice.IntN(most))) }
		info := model.Info{Name: "main", ContextWindow: []int{0, 1, 500, 4000}[seed%4]}
		d, good := newDriver(Agent{Instructions: text(3000), Models: []model.Info{info}}, text(3000), readTool), dice.IntN(8)
		d.drive(func(req *model.Request) (*model.Reply, error) {
			if expectWholeRounds(t, req); d.Turns == good {
				return nil, errOverflow
			}
			reply := calls(slices.Repeat([]string{fmt.Sprintf(`read {"n":%d,"q":%q}`, d.Turns, text(500))}, 1+dice.IntN(4))...)
			reply.Parts[0].ID = strings.Repeat([]string{"x", "\x01"}[dice.IntN(2)], dice.IntN(200))
			return reply, nil
		}, func(*tool.Call) string { return text(5000) })
		if d.Ended.Error == nil || d.Ended.Error.Code != "context_overflow" {
			t.Fatalf("seed %d: %+v", seed, d.Ended)
		}
	}
}

// turn gives the model's next reply, and returns the request that follows it, or nil if the run waits.
func (d *driver) turn(reply *model.Reply, result string) *model.Request {
	d.record(d.ModelReturned(&d.world, d.ask(), reply, nil, 0)...)
	for {
		switch action := d.Next(&d.world).(type) {
		case Record:
			d.record(action.Body)
		case CallTool:
			d.record(action.Started)
			d.record(d.ToolReturned(&d.world, action.Started.Call, tool.Text(result), nil, 0)...)
		case AskModel:
			if !action.ForSummary() {
				return action.Request
			}
			d.writeSummary(action)
		default:
			return nil
		}
	}
}

func (d *driver) ask() AskModel {
	for {
		action := d.Next(&d.world)
		if record, ok := action.(Record); ok {
			d.record(record.Body)
		} else if ask := action.(AskModel); ask.ForSummary() {
			d.writeSummary(ask)
		} else {
			return ask
		}
	}
}

func (d *driver) compacted() bool {
	return strings.HasPrefix(d.Request(&d.world).Messages[0].Parts[0].Text, "[Earlier steps were removed")
}

func (d *driver) count(eventType string) (n int) {
	for _, e := range d.stored {
		if e.Type == eventType {
			n++
		}
	}
	return n
}

func lastText(req *model.Request) string { return req.Messages[len(req.Messages)-1].Parts[0].Text }

func offers(req *model.Request, name string) bool {
	return slices.ContainsFunc(req.Tools, func(t model.Tool) bool { return t.Name == name })
}

func TestLargeResultIsTruncatedButKeptWholeToReadAndSearch(t *testing.T) {
	whole := strings.Repeat("日本語の干し草 ", 400) + "the Needle is here" + strings.Repeat(" hay", 2000)
	d := newDriver(Agent{ResultBytes: 1000, Limits: journal.Limits{Turns: 50}}, task, readTool)
	if offers(d.ask().Request, window.ReadResultTool) {
		t.Error("the helper is offered before it is needed")
	}
	req := d.turn(calls("read"), whole)
	if shown := lastText(req); len(shown) > 1200 || !strings.Contains(shown, fmt.Sprint("of ", len(whole), " bytes")) || !offers(req, window.ReadResultTool) {
		t.Fatalf("the model got %s", wire(req))
	}

	d.State = *d.fold()
	var read string
	for len(read) < len(whole) {
		part, _, _ := strings.Cut(lastText(d.turn(calls(fmt.Sprintf(`%s {"id":"call_1","offset":%d}`, window.ReadResultTool, len(read))), "")), "\n[Bytes ")
		read += part
	}
	if read != whole {
		t.Errorf("the parts do not add up to the result: %q", read)
	}
	found := lastText(d.turn(calls(window.ReadResultTool+` {"id":"call_1","search":"needle"}`), ""))
	if !strings.HasPrefix(found, fmt.Sprintf("[at byte %d]", strings.Index(whole, "Needle"))) || !strings.Contains(found, "Needle is here") {
		t.Errorf("the search gave %q", found)
	}
}

func TestCompactedResultCanStillBeRead(t *testing.T) {
	d := newDriver(Agent{Models: []model.Info{{Name: "main", ContextWindow: 2000}}, Limits: journal.Limits{Turns: 50}}, task, readTool)
	for page := 0; !d.compacted(); page++ {
		d.turn(calls(fmt.Sprintf(`read {"page":%d}`, page)), strings.Repeat(fmt.Sprint("page ", page, ". "), 100))
	}
	if got := lastText(d.turn(calls(window.ReadResultTool+` {"id":"call_1"}`), "")); !strings.HasPrefix(got, strings.Repeat("page 0. ", 100)) {
		t.Errorf("got %q", got)
	}
}

func fiveHundredTools() (specs []tool.Spec) {
	for _, server := range strings.Fields("shop crm billing support archive") {
		for _, verb := range strings.Fields("get list create update refund export merge tag assign close") {
			for _, noun := range strings.Fields("order invoice customer ticket coupon shipment product review payout account") {
				specs = append(specs, tool.Spec{
					Name: server + "__" + verb + "_" + noun, Description: fmt.Sprintf("Use this to %s one %s in the %s system.", verb, noun, server),
					Input: []byte(`{"type":"object","properties":{"id":{"type":"string"}}}`),
				})
			}
		}
	}
	return specs
}

func TestOneOfFiveHundredToolsIsFoundAndCalled(t *testing.T) {
	specs := fiveHundredTools()
	d := newDriver(Agent{}, task, specs...)
	first, full := len(wire(d.ask().Request)), len(wire(newDriver(Agent{SearchToolsOver: 500}, task, specs...).ask().Request))
	if t.Logf("%d of %d bytes", first, full); first*10 >= full {
		t.Error("the first request is not under a tenth of its full size")
	}
	req := d.turn(calls(window.SearchToolsTool+` {"query":"refund invoices in billing"}`), "")
	if len(req.Tools) != 5+1 || req.Tools[0].Name != "billing__refund_invoice" {
		t.Fatalf("the search led to %s", wire(req))
	}
	if resumed := d.fold().Request(&d.world); !bytes.Equal(wire(req), wire(resumed)) {
		t.Errorf("a resumed run is offered %s", wire(resumed))
	}
	if got := lastText(d.turn(calls("billing__refund_invoice"), "refunded")); got != "refunded" {
		t.Errorf("the call gave %q", got)
	}
}

func TestSearchedToolsKeepTheirAllowlistAndApprovals(t *testing.T) {
	d := newDriver(Agent{ToolGlobs: []string{"shop__*", "crm__*"}, Approve: []policy.Rule{{Tool: "refund_*"}}}, task, fiveHundredTools()...)
	if req := d.turn(calls(window.SearchToolsTool+` {"query":"billing refund invoice"}`), ""); offers(req, "billing__refund_invoice") || !offers(req, "shop__refund_invoice") {
		t.Errorf("the search led to %s", wire(req))
	}
	if got := lastText(d.turn(calls("billing__refund_invoice"), "refunded")); !strings.HasPrefix(got, "There is no tool") {
		t.Errorf("a tool that is not allowed gave %q", got)
	}
	if d.turn(calls("shop__refund_invoice"), "refunded"); len(d.Waits()) != 1 || d.ToolCalls != 0 {
		t.Errorf("%d waits and %d calls, want one approval and no call", len(d.Waits()), d.ToolCalls)
	}
}

// chat goes on with the driver's thread, and returns the last request that fitted in a window of the given bytes.
func (d *driver) chat(input string, windows ...int) (last *model.Request) {
	d.record(&journal.RunStarted{Input: []model.Part{model.Text(input)}})
	d.drive(func(req *model.Request) (*model.Reply, error) {
		if len(wire(req)) > windows[d.CurrentModel(d.world.Agent)] {
			return nil, errOverflow
		}
		last = req
		return says("Noted."), nil
	}, nil)
	return last
}

func TestAnInputThatCannotFitCostsAThreadNoHistory(t *testing.T) {
	for _, models := range [][]model.Info{{{Name: "small"}}, {{Name: "small", ContextWindow: 4000}}, {{Name: "small"}, {Name: "large"}}} {
		d, said := newDriver(Agent{Models: models}, task), strings.Repeat("I am Ada. ", 300)
		d.chat(said, smallWindow)
		req := d.chat(strings.Repeat("far too much ", 5000), smallWindow, 10*smallWindow)
		if len(models) == 1 {
			d.State = *d.fold()
			req = d.chat("Who am I?", smallWindow)
		}
		if len(req.Messages) != 4 || req.Messages[1].Parts[0].Text != said {
			t.Errorf("with %v the thread became %.1000s", models, wire(req))
		}
	}
}

func TestALearntWindowDoesNotBindTheNextRun(t *testing.T) {
	d := newDriver(Agent{}, task)
	for !d.compacted() {
		d.chat(strings.Repeat("word ", 500), smallWindow)
	}
	kept := len(d.Request(&d.world).Messages)
	if req := d.chat(strings.Repeat("word ", 5000), 10*smallWindow); len(req.Messages) != kept+1 {
		t.Errorf("a larger model got %d messages of %d", len(req.Messages), kept+1)
	}
}

func TestWhatWasSaidBeforeACompactionCanBeFoundAndRead(t *testing.T) {
	said := strings.Repeat("Some terms. ", 100) + "The code is 7741."
	for _, specs := range [][]tool.Spec{nil, {readTool}} {
		d := newDriver(Agent{Models: []model.Info{{Name: "main", ContextWindow: 2000}}}, said, specs...)
		var req *model.Request
		for i := range 30 {
			req = d.chat(strings.Repeat(fmt.Sprint("chatter ", i), 100), smallWindow)
		}
		if !offers(req, window.ReadResultTool) {
			t.Fatalf("the model has no way to search: %s", wire(req))
		}
		d.record(&journal.RunStarted{})
		found := lastText(d.turn(calls(window.ReadResultTool+` {"search":"the code"}`), ""))
		id, _, _ := strings.Cut(strings.TrimPrefix(found, "[id "), ",")
		if got := lastText(d.turn(calls(fmt.Sprintf(`%s {"id":%q}`, window.ReadResultTool, id)), "")); !strings.Contains(found, "7741") || !strings.HasPrefix(got, said) {
			t.Errorf("the search gave %q, and reading %q", found, got)
		}
	}
}

func TestASearchOfAResultLeadsToEveryMatch(t *testing.T) {
	const matches = 45
	for _, size := range []int{1, 1000, 20_000} {
		d := newDriver(Agent{ResultBytes: size, Limits: journal.Limits{Turns: 50}}, task, readTool)
		d.turn(calls("read"), strings.Repeat(strings.Repeat("é", 300)+"ERROR", matches))
		seen := 0
		for offset, more := "0", true; more; {
			page := lastText(d.turn(calls(fmt.Sprintf(`%s {"id":"call_1","search":"error","offset":%q}`, window.ReadResultTool, offset)), ""))
			seen += strings.Count(page, "ERROR")
			_, offset, more = strings.Cut(strings.TrimSuffix(page, ".]"), "search again with offset ")
		}
		if seen != matches {
			t.Errorf("in pages of %d bytes, the model saw %d of %d matches", size, seen, matches)
		}
	}
}

func TestSearchFindsAToolByItsNameOrInAScriptWithoutSpaces(t *testing.T) {
	specs := append(fiveHundredTools(), tool.Spec{Name: "old__get_order"}, tool.Spec{Name: "old__get"}, tool.Spec{Name: "cn__wl", Description: "根据编号查询用户的物流状态"})
	for query, want := range map[string]string{"use old__get in the shop system": "old__get", " get ": "old__get", "查询物流": "cn__wl"} {
		req := newDriver(Agent{}, task, specs...).turn(calls(fmt.Sprintf(`%s {"query":%q}`, window.SearchToolsTool, query)), "")
		if req.Tools[0].Name != want {
			t.Errorf("%q found %q", query, lastText(req))
		}
	}
}

func TestALeadThatSearchesStillSeesItsMembers(t *testing.T) {
	var members []Member
	for i := range 10 {
		members = append(members, Member{ID: fmt.Sprint(i), Tool: tool.Spec{Name: fmt.Sprint("team__writer", i), Description: strings.Repeat("Writes. ", 100)}})
	}
	d := newDriver(Agent{Members: members, Member: "lead", Models: []model.Info{{Name: "main", ContextWindow: 2000}}}, task, fiveHundredTools()...)
	if req := d.turn(calls(window.SearchToolsTool+` {"query":"team__writer3"}`), ""); bytes.Count(wire(req), []byte(`"Name":"team__writer`)) != len(members) {
		t.Errorf("the lead is offered %s", wire(req))
	}
}

// BenchmarkFold reports by the turn, so equal figures at both lengths mean linear cost.
func BenchmarkFold(b *testing.B) {
	for _, turns := range []int{100, 1000} {
		b.Run(fmt.Sprint(turns, " turns"), func(b *testing.B) {
			d, size := (&reader{turns: turns, bytesPerToken: 4, known: true}).run(), 0
			for _, e := range d.stored {
				size += len(e.Data)
			}
			for b.Loop() {
				d.fold()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*turns), "ns/turn")
			b.ReportMetric(float64(size)/float64(turns), "journal-B/turn")
		})
	}
}
