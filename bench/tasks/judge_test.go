//go:build unix

package main

import (
	"os"
	"path/filepath"
	"reflect"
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

func TestTapPairsCallsWithTheirResults(t *testing.T) {
	logs := t.TempDir()
	for name, lines := range map[string]string{
		"jar.7.in": `{"id":1,"method":"tools/list"}
{"id":2,"method":"tools/call","params":{"name":"a"}}
{"id":3,"method":"tools/call","params":{"name":"b"}}
{"id":4,"method":"tools/call","params":{"name":"c"}}`,
		"jar.7.out": `starting
{"id":3,"result":{}}
{"id":2,"result":{"isError":true}}
{"id":4,"error":{"code":-32602}}`,
	} {
		if err := os.WriteFile(filepath.Join(logs, name), []byte(lines), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	calls, err := tappedCalls(logs)
	want := []call{{Tool: "jar__a"}, {Tool: "jar__b", Succeeded: true}, {Tool: "jar__c"}}
	if err != nil || !reflect.DeepEqual(calls, want) {
		t.Errorf("got %v, %v", calls, err)
	}
}

func TestRateHasWilsonsInterval(t *testing.T) {
	for passed, want := range map[int]string{0: "0% (0 to 28)", 5: "50% (24 to 76)", 10: "100% (72 to 100)"} {
		if got := rate(passed, 10); got != want {
			t.Errorf("%d of 10: got %s, want %s", passed, got, want)
		}
	}
}
