package code

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/model"
)

// stage stands in for the loop. Its tool t__echo returns its arguments, t__say its text, and any other fails.
type stage struct {
	Interpreter
	request model.Request
	batches []string // the calls of each reply
	forget  bool     // every reply comes from a new process
}

func newStage(code string) *stage {
	task := model.Text(code)
	task.Opaque = json.RawMessage(`{"time":"2026-03-04T05:06:07.008Z","seed":"one"}`)
	patient := DefaultLimits
	patient.Time = 10 * time.Minute // for a loaded machine
	return &stage{Interpreter: Interpreter{Limits: patient}, request: model.Request{
		Messages: []*model.Message{{Role: model.User, Parts: []model.Part{task}}},
		Tools:    []model.Tool{{Name: "t__echo"}, {Name: "t__say"}},
		Scratch:  new(any),
	}}
}

// turn plays one reply, and reports whether it was the last. A failure is returned as its message.
func (s *stage) turn(ctx context.Context) (answer string, last bool) {
	if s.forget {
		s.request.Scratch = nil
	}
	reply, err := s.Complete(ctx, &s.request)
	if err != nil {
		return "failed: " + err.Error(), true
	}
	if reply.Parts[0].Type != model.CallPart {
		return model.TextOf(reply.Parts), true
	}
	s.request.Messages = append(s.request.Messages, &model.Message{Role: model.Assistant, Parts: reply.Parts})
	var batch []string
	for _, p := range reply.Parts {
		batch = append(batch, p.Name+string(p.Arguments))
		var args struct{ Text, Note string }
		_ = json.Unmarshal(p.Arguments, &args)
		m := &model.Message{Role: model.ToolResult, Tool: p.Name, Parts: []model.Part{model.Text(string(p.Arguments))}}
		switch p.Name {
		case "t__echo":
		case "t__say":
			m.Parts[0].Text = args.Text
		default:
			m.Parts[0].Text, m.IsError = "no", true
		}
		if args.Note != "" {
			m.Parts = append(m.Parts, model.Text(args.Note))
		}
		s.request.Messages = append(s.request.Messages, m)
	}
	s.batches = append(s.batches, strings.Join(batch, " "))
	return "", false
}

func (s *stage) play(t *testing.T) string {
	for {
		if answer, last := s.turn(t.Context()); last {
			return answer
		}
	}
}

func TestWhatAScriptGives(t *testing.T) {
	for code, want := range map[string]string{
		`console.log("a", 1, {b: [2]}); return "c"`:                                                            "a 1 {\"b\":[2]}\nc",
		`return {m: new Map([["a", 1]]), s: new Set([2]), n: null}`:                                            `{"m":{"a":1},"s":[2],"n":null}`,
		`return (await tools.t__echo({a: "<é\u2028😀>"})).a`:                                                    "<é\u2028😀>",
		`return typeof await tools.t__say({text: "not JSON"})`:                                                 "string",
		`return (await tools.t__say({text: "[1, 2]"})).length`:                                                 "2",
		`return [await tools.t__say({text: ""})]`:                                                              `[""]`,
		`try { await tools.t__bad() } catch (e) { return e.message }`:                                          "t__bad: no",
		`return Object.keys(tools)`:                                                                            `["t__echo","t__say"]`,
		"```js\nreturn 1 // one\n```\n":                                                                        "1",
		`for (let i = 0; i < 1.1e6; i++) await i; return "many jobs"`:                                          "many jobs",
		`tools.t__bad().catch(() => {}); return 1`:                                                             "1",
		`const p = tools.t__bad(); await tools.t__echo(); await tools.t__echo(); return p.catch(() => "late")`: "late",
		`return (await Promise.allSettled([tools.t__bad(), tools.t__bad()])).length`:                           "2",
		`try { await Promise.all([tools.t__bad(), tools.t__bad()]) } catch { return "caught" }`:                "caught",
		`(async () => console.log(await tools.t__echo({late: 1})))()`:                                          `{"late":1}`,
		`await tools.t__say({text: "x", note: "ann said so"}); return 1`:                                       "On a call of t__say: ann said so\n1",
		`let a = 1`: "The script ended with no output. To see a value, await it and return it.",

		`return tools.t__echo(await tools.t__say({text: '{"id":9007199254740993,"x":0.12345678901234567}'}))`: `{"id":9007199254740993,"x":0.12345678901234566}`,

		`return [Date.now(), new Date(), new (new Date().constructor)().getHours(), new Date(0).getTimezoneOffset()]`: `[1772600767008,"2026-03-04T05:06:07.008Z",5,0]`,

		`return [typeof require, typeof process, typeof fetch, typeof std, typeof os, typeof WeakRef].join()`: "undefined,undefined,undefined,undefined,undefined,undefined",
	} {
		if got := newStage(code).play(t); got != want {
			t.Errorf("%s\n got %s\nwant %s", code, got, want)
		}
	}
}

func TestAFailureNamesItsLine(t *testing.T) {
	small := Limits{Time: time.Minute, Calls: 5, Memory: 16 << 20, Output: 100, Arguments: 1000, Results: 500}
	for code, want := range map[string]string{
		"let a = 1\nlet b = = 2":                                                    "at line 2: SyntaxError",
		"if (true) {\nreturn 1":                                                     "at line 2: SyntaxError",
		"await tools.t__echo()\n\nnull.x":                                           "at line 3: TypeError",
		"const p = tools.t__bad()\n\nawait p":                                       "at line 1: Error: t__bad: no",
		"\nJSON.parse('\\n\\n\\n{')":                                                "at line 2: SyntaxError",
		"\nawait tools.t__echo({n: 0 / 0})":                                         "at line 2: TypeError: the argument n is NaN",
		"\nawait tools.t__echo({n: tools.t__echo()})":                               "at line 2: TypeError: a promise was used as a value",
		"\nawait tools.t__echo('text')":                                             "at line 2: TypeError: t__echo takes one object",
		"\nconst f = () => f() + 1; f()":                                            "at line 2: InternalError: stack overflow",
		"\nreturn 'x'.repeat(1e9)":                                                  "at line 2: InternalError: out of memory (a script may use 16 MiB",
		"const a = []\nfor (;;) a.push({n: a.length})":                              "(a script may use 16 MiB of memory)",
		"\nfor (;;) try { await tools.t__echo() } catch {}":                         "at line 2: it asked for more than 5 calls",
		"\nfor (;;) tools.t__echo()":                                                "at line 2: it asked for more than 5 calls",
		"\nfor (;;) try { console.log('x') } catch {}":                              "at line 2: its output is more than 100 bytes",
		"return 'x'.repeat(200)":                                                    "its output is more than 100 bytes",
		"\nawait tools.t__echo({a: 'x'.repeat(1000)})":                              "at line 2: the arguments of its calls add up to more than 1000 bytes",
		"\nawait tools.t__echo({a: 'x'.repeat(600)})":                               "at line 2: the results of its calls add up to more than 500 bytes",
		"async function main() {\nawait tools.t__echo(); null.x }\nmain()":          "at line 2: TypeError",
		"async function main() {\nnull.x }\nmain()":                                 "at line 2: TypeError",
		"[1].forEach(async () => {\nawait tools.t__bad() }); await tools.t__echo()": "at line 2: Error: t__bad: no",
		"\ntools.t__bad(); await tools.t__echo(); return 'done'":                    "at line 2: Error: t__bad: no",
		"\ntools.t__bad(); return 'done'":                                           "at line 2: Error: t__bad: no\nIts output so far:\ndone",
		"await new Promise(() => {})":                                               "it waits for a promise that nothing will settle",
		"await import('os')":                                                        "could not load module",
		"throw {code: 7}":                                                           `failed: {"code":7}`,
		"let a = {}\nfor (let i = 0; i < 2e4; i++) a = {a}\nawait tools.t__echo(a)": "at line 3: InternalError: stack overflow",
		"await tools.t__echo(); console.log('so far'); throw 'up'":                  "up\nThese calls had succeeded, and are not undone: 1 of t__echo.\nIts output so far:\nso far",
	} {
		s := newStage(code)
		s.Limits = small
		if got := s.play(t); !strings.HasPrefix(got, "failed: ") || !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", code, got, want)
		}
	}
}

func TestAScriptThatOverstaysIsStopped(t *testing.T) {
	for code, want := range map[string]string{
		"\nfor (;;) try { for (;;) {} } catch {}":                                            "at or after line 1: it computed for more than 300ms",
		"await 1\nconst f = async () => { for (;;) {} }\nfor (;;) await f().catch(() => {})": "it computed for more than 300ms",
		"await 1\n\nwhile (true) { Math.abs(1) }":                                            "at or after line 3: it computed for more than 300ms",
		"for (;;) await 1":                                   "it computed for more than 300ms",
		"\n/(a+)+$/.test('a'.repeat(50) + 'b')":              "at or after line 2: it computed for more than 300ms",
		"Array.prototype.indexOf.call({length: 2 ** 50}, 1)": "it computed for more than 300ms, inside one call of a built-in",
	} {
		s := newStage(code)
		s.Limits.Time = 300 * time.Millisecond
		if got := s.play(t); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", code, got, want)
		}
	}
}

const tangled = `
const chain = async (name, n) => {
  for (let i = 0; i < n; i++) await tools.t__echo({name, i, at: Date.now(), dice: Math.random()})
  console.log(name)
}
await Promise.all([chain("a", 3), chain("b", 1), Promise.race([chain("c", 2), tools.t__bad().catch(() => 0)])])
return Math.random()`

func TestARerunGoesTheSameWay(t *testing.T) {
	once, again, other := newStage(tangled), newStage(tangled), newStage(tangled)
	again.forget = true
	other.request.Messages[0].Parts[0].Opaque = json.RawMessage(`{"time":"2026-03-04T05:06:07.008Z","seed":"two"}`)
	want := once.play(t)
	if !strings.HasPrefix(want, "b\nc\na\n0.") || len(once.batches) != 3 {
		t.Fatalf("it gave %q after %q", want, once.batches)
	}
	if got := again.play(t); got != want || fmt.Sprint(again.batches) != fmt.Sprint(once.batches) {
		t.Errorf("rerun at each step, it gave %q after %q", got, again.batches)
	}
	if other.play(t) == want {
		t.Error("another seed gave the same numbers")
	}
}

func TestARerunThatAsksForAnotherCallStops(t *testing.T) {
	s := newStage("\nawait tools.t__echo({n: Object.keys(tools).length})\nawait tools.t__echo({})")
	s.forget = true
	s.turn(t.Context())
	s.request.Tools = s.request.Tools[:1]
	const want = `at line 2: it was run again to resume it, and asked for another call than before: ` +
		`t__echo {"n":1} in place of t__echo {"n":2}`
	if got := s.play(t); !strings.Contains(got, want) || len(s.batches) != 1 {
		t.Errorf("it gave %q after %q", got, s.batches)
	}
}

func TestAProcessThatDiesWhileIdleIsReplaced(t *testing.T) {
	s := newStage(`return [await tools.t__echo({n: 1}), await tools.t__echo({n: 2})]`)
	ctx, stop := context.WithCancel(t.Context())
	s.turn(ctx)
	stop()
	<-(*s.request.Scratch).(*session).process.reaped
	if got := s.play(t); got != `[{"n":1},{"n":2}]` || len(s.batches) != 2 {
		t.Errorf("it gave %q after %q", got, s.batches)
	}
}

func TestTheHostsZoneDoesNotReachAScript(t *testing.T) {
	t.Setenv("TZ", "Asia/Tokyo")
	if got := newStage(`return new Date(2026, 0, 1).toISOString()`).play(t); got != "2026-01-01T00:00:00.000Z" {
		t.Error(got)
	}
}
