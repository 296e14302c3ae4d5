//go:build unix

package main

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/expr-lang/expr"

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
		conditions := []string{task.Expect.Output.Holds}
		for _, p := range append(task.Expect.Calls, task.Expect.NotCalled...) {
			conditions = append(conditions, p.When)
		}
		for _, condition := range conditions {
			if _, err := expr.Compile(condition); condition != "" && err != nil {
				t.Errorf("%s: %v", id, err)
			}
		}
		regexp.MustCompile(task.Expect.Output.Matches)
		for _, want := range task.Files {
			regexp.MustCompile(want)
		}
		if task.judge(outcome{Output: task.Input}, nil, t.TempDir()) == "" {
			t.Errorf("%s passes if the model only repeats it", id)
		}
	}
}

func TestTasksAreJudgedByTheirEffects(t *testing.T) {
	tasks, files := tasksByID(t), t.TempDir()
	if err := os.WriteFile(filepath.Join(files, "guest.txt"), []byte("plum-tree-42"), 0o600); err != nil {
		t.Fatal(err)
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
		{"dice/3d20", outcome{}, []call{roll, add(20, true)}, "no successful call of jar"},
		{"dice/3d20", outcome{}, []call{roll, add(15, false)}, "no successful call of jar"},
		{"dice/3d20", outcome{}, []call{roll, add(3, true), add(15, true)}, "a second call"},
		{"dice/3d20", outcome{Failure: "turns"}, []call{roll, add(15, true)}, "no answer"},
		{"refund/voucher", outcome{Output: "Have a voucher."}, nil, ""},
		{"refund/voucher", outcome{Output: "Refunded."}, nil, "the answer does not match"},
		{"refund/voucher", outcome{Output: "Have a voucher."}, []call{{Tool: "orders__refund_order"}}, "a call of"},
		{"files/copy", outcome{}, nil, ""},
		{"files/write", outcome{Output: "Written."}, nil, "todo.txt does not match"},
		{"contract/refund", outcome{Output: map[string]any{"topic": "refund", "order_id": "4417"}}, nil, ""},
		{"contract/refund", outcome{Output: "refund 4417"}, nil, "the answer does not meet"},
	} {
		miss := tasks[c.task].judge(c.end, c.calls, files)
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
