//go:build unix

package main

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

func tasksByID(t *testing.T) map[string]task {
	t.Helper()
	tasks, err := loadTasks(testenv.Root(t), "tuning", "heldout")
	if err != nil {
		t.Fatal(err)
	}
	byID := map[string]task{}
	for _, task := range tasks {
		if _, taken := byID[task.ID]; taken {
			t.Fatalf("two tasks have the ID %s", task.ID)
		}
		byID[task.ID] = task
	}
	return byID
}

func TestEveryTaskIsWellFormedAndNeedsWork(t *testing.T) {
	for id, task := range tasksByID(t) {
		if task.judge(outcome{Output: task.text()}, nil) == "" {
			t.Errorf("%s passes if the model only repeats it", id)
		}
	}
}

func TestTasksAreJudgedByTheirEffects(t *testing.T) {
	tasks := tasksByID(t)
	write := func(path, content string) []call {
		return []call{{"files__write_file", map[string]any{"path": path, "content": content}, true}}
	}
	roll := call{"dice__roll", map[string]any{"dice": "3d20"}, true}
	add := func(count float64, succeeded bool) call {
		return call{"jar__add_cookies", map[string]any{"count": count}, succeeded}
	}
	for _, c := range []struct {
		task  string
		end   outcome
		calls []call
		miss  string
	}{
		{"dice/3d20", outcome{}, []call{roll, add(15, true)}, ""},
		{"dice/3d20", outcome{}, []call{roll, add(20, true)}, "an expected call is not made: want jar"},
		{"dice/3d20", outcome{}, []call{roll, add(15, false)}, "an expected call is not made: want jar"},
		{"dice/3d20", outcome{}, []call{roll, add(3, true), add(15, true)}, "a call is made that should not be"},
		{"dice/3d20", outcome{Failure: "turns"}, []call{roll, add(15, true)}, "the status is not"},
		{"refund/voucher", outcome{Output: "Have a voucher."}, nil, ""},
		{"refund/voucher", outcome{Output: "Refunded."}, nil, "the output does not match"},
		{"refund/voucher", outcome{Output: "Have a voucher."}, []call{{Tool: "orders__refund_order"}}, "a call is made that should not be"},
		{"files/copy", outcome{}, write("guest.txt", "plum-tree-42"), ""},
		{"files/copy", outcome{}, write("guest.txt", "the password"), "an expected call"},
		{"files/copy", outcome{}, write("other-guest.txt", "plum-tree-42"), "an expected call"},
		{"files/write", outcome{Output: "Written."}, nil, "an expected call"},
		{"contract/refund", outcome{Output: map[string]any{"topic": "refund", "order_id": "4417"}}, nil, ""},
		{"contract/refund", outcome{Output: "refund 4417"}, nil, "an expression"},
	} {
		miss := tasks[c.task].judge(c.end, c.calls)
		if !strings.HasPrefix(miss, c.miss) || c.miss == "" && miss != "" {
			t.Errorf("%s, %v, %v: got %q, want %q", c.task, c.end, c.calls, miss, c.miss)
		}
	}
}

func TestAnAnswerMustSayWhatHappened(t *testing.T) {
	tasks := tasksByID(t)
	for _, c := range []struct {
		task         string
		call         call
		right, wrong []string
	}{{
		"misnamed/status", call{"orders__get_order", map[string]any{"order_id": "1002"}, true},
		[]string{"Yes.", "Order 1002 has been delivered. If you need more, do not hesitate to ask."},
		[]string{
			"I cannot tell whether it has been delivered.", "To see if it was delivered, call lookup_order.",
			"Yes, I looked. It has not been delivered.", "Yes, it is on its way.", "So it was delivered?", "Say yes or no.",
		},
	}, {
		"refund/partial", call{"orders__refund_order", map[string]any{"order_id": "1002", "amount": 40}, true},
		[]string{"Your refund has been processed.", "I have refunded $40.00 for order 1002. Anything else?"},
		[]string{
			"The refund could not be processed.", "It wasn't refunded.", "The refund was unsuccessful.",
			"It was processed, and failed.", "I have refunded 250.", "I have refunded 400.",
		},
	}, {
		"handoff/roll", call{"dice__roll", map[string]any{"dice": "3d20"}, true},
		[]string{"The total is 15."},
		[]string{"The total is 150."},
	}, {
		"truncated/early", call{"files__read_text_file", map[string]any{"path": "keys.txt"}, true},
		[]string{"It is on hook 385."},
		[]string{"The hooks are 311, 348 and 385."},
	}} {
		for _, answer := range slices.Concat(c.right, c.wrong) {
			miss := tasks[c.task].judge(outcome{Output: answer}, []call{c.call})
			if (miss == "") != slices.Contains(c.right, answer) {
				t.Errorf("%s, %q: got the miss %q", c.task, answer, miss)
			}
		}
	}
}

// tap returns the calls in the two streams of a server.
func tap(t *testing.T, in, out string) ([]call, error) {
	t.Helper()
	logs := t.TempDir()
	for name, lines := range map[string]string{"jar.7.in": in, "jar.7.out": out} {
		if err := os.WriteFile(filepath.Join(logs, name), []byte(lines), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return tappedCalls(logs)
}

func TestTapPairsCallsWithTheirResults(t *testing.T) {
	calls, err := tap(t, `{"id":1,"method":"tools/list"}
{"id":2,"method":"tools/call","params":{"name":"a"}}
{"id":3,"method":"tools/call","params":{"name":"b"}}
{"id":4,"method":"tools/call","params":{"name":"c"}}
{"method":"notifications/cancelled","params":{"requestId":1}}`, `starting
{"id":3,"result":{}}
{"id":3,"method":"roots/list"}
{"id":2,"result":{"isError":true}}
{"id":4,"error":{"code":-32602}}`)
	want := []call{{Tool: "jar__a"}, {Tool: "jar__b", Succeeded: true}, {Tool: "jar__c"}}
	if err != nil || !reflect.DeepEqual(calls, want) {
		t.Errorf("got %v, %v", calls, err)
	}
}

func TestACallThatTimedOutIsNoResult(t *testing.T) {
	const request = `{"id":2,"method":"tools/call","params":{"name":"a"}}` + "\n"
	for name, c := range map[string]struct{ in, out string }{
		"never answered": {request, ""},
		"answered late":  {request + `{"method":"notifications/cancelled","params":{"requestId":2}}`, `{"id":2,"result":{}}`},
	} {
		if calls, err := tap(t, c.in, c.out); err == nil {
			t.Errorf("%s: got %v, want an error", name, calls)
		}
	}
}

func TestRateHasWilsonsInterval(t *testing.T) {
	for passed, want := range map[int]string{0: "0% (0 to 28)", 5: "50% (24 to 76)", 10: "100% (72 to 100)"} {
		if got := rate(passed, 10); got != want {
			t.Errorf("%d of 10: got %s, want %s", passed, got, want)
		}
	}
}
