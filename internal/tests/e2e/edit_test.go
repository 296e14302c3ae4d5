//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
)

const (
	refundRules = `approve: [
    {tool: s__refund_order, when: args.amount > 1000, by: cfo},
    {tool: s__refund_order, when: args.amount > 100, by: manager}]`
	refund250 = `refund_order {"amount": 250}`
)

func TestTheModelGetsAnApproversNote(t *testing.T) {
	requests := make(chan string, 2)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		choice := `{"delta":{"content":"Done."},"finish_reason":"stop"}`
		if strings.Contains(string(body), `"role":"tool"`) {
			requests <- string(body)
		} else {
			choice = `{"delta":{"tool_calls":[{"index":0,"id":"c1","function":` +
				`{"name":"s__refund_order","arguments":"{\"amount\":250}"}}]},"finish_reason":"tool_calls"}`
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\":[%s]}\n\ndata: [DONE]\n\n", choice)
	}))
	defer provider.Close()
	u := newUser(t).withShop(refundRules, refund250)
	u.troupe(4, "run", "go", "--model", "openai-compat/m", "--endpoint", provider.URL)
	u.troupe(0, "approvals", "approve", "last", "--note", "only this once", "--resume").says("Done.")
	contains(t, <-requests, "approved this call, with the note: only this once")
}

func TestAnEditIsWhatRunsAndTheModelIsTold(t *testing.T) {
	u := newUser(t).withShop(refundRules, refund250)
	u.troupe(4, "run", "go")
	// A mistake leaves the approval open.
	for arguments, says := range map[string]string{`{"amount": "lots"}`: "amount", `120`: "JSON object", ``: "JSON object"} {
		u.troupe(2, "approvals", "approve", "last", "--arguments", arguments).says(says)
	}
	u.troupe(0, "approvals", "approve", "last", "--arguments", `{"amount": "120"}`, "--note", "only 120", "--resume").
		says(`changed this call's arguments to {"amount":120}`, "only 120")
	u.serverGot(`refund_order {"amount":120}`)
	u.troupe(0, "runs", "show", "last", "--events").says(`{"amount":250}`, `"decision":"edit"`, `"type":"tool.edited"`)
	u.troupe(0, "runs", "show", "last").says("edited", `{"amount":120}`)

	// A fork from before the call had its result asks anew, about the model's arguments.
	wait := u.start("runs", "fork", "last", "--at", "6", "--json").asks("manager", policy.RuleApplies)
	contains(t, string(wait.Arguments), "250")
}

func TestTheRulesJudgeAnEditAgain(t *testing.T) {
	u := newUser(t).withShop(refundRules+", deny: {tool: s__refund_order, when: args.amount > 9000}", refund250)
	u.troupe(4, "run", "go")
	u.troupe(2, "approvals", "approve", "last", "--arguments", `{"amount": 9999}`).says("still open", "rules deny")

	// The rules may change between an edit and its call.
	u.troupe(0, "approvals", "approve", "last", "--arguments", `{"amount": 8500}`)
	u.edit("args.amount > 9000", "args.amount > 8400")
	u.troupe(0, "runs", "resume", "last").says("rules deny", "8500")
	u.serverGot()
	u.edit("args.amount > 8400", "args.amount > 9000")

	u.troupe(4, "run", "go")
	wait := u.start("approvals", "approve", "last", "--arguments", `{"amount": 5000}`, "--resume", "--json").
		asks("cfo", policy.RuleApplies)
	contains(t, string(wait.Arguments), "5000")
	u.troupe(0, "approvals", "approve", "last", "--resume")
	u.serverGot(`refund_order {"amount":5000}`)

	// A saved test holds both decisions, and notices when either is no longer asked.
	u.troupe(0, "runs", "save", "last", "tests/edit.yaml")
	contains(t, u.read("tests/edit.yaml"), "decision: edit", "then:", "cfo")
	u.troupe(0, "test").says("1 passed")
	u.edit("args.amount > 1000", "args.amount > 8000")
	u.troupe(1, "test").says("an approval is no longer asked")
	u.edit("args.amount > 9000", "args.amount > 200")
	u.troupe(1, "test").says("no longer allowed")
}

func TestAnEditOverHTTPNeedsTheRoleAndItsArguments(t *testing.T) {
	const customer, manager = "customer-0123456789", "manager-0123456789"
	u := newUser(t).withShop(`approve: {tool: s__refund_order, when: "'buyer' in user.roles", by: manager}`, refund250)
	u.write("troupe.yaml", u.read("troupe.yaml")+fmt.Sprintf(
		"users: {ann: {token: %s, roles: [buyer]}, max: {token: %s, roles: [manager]}}", customer, manager))
	_, url := u.serve()
	_, body := request(t, "POST", url+"/run", customer, `{"input": "go"}`)
	run := decode[runner.Result](t, body)
	const edit = `{"decision": "edit", "arguments": {"amount": 120}}`
	for _, c := range []struct {
		token, body string
		status      int
	}{
		{customer, edit, http.StatusForbidden},
		{manager, `{"decision": "edit"}`, http.StatusBadRequest},
		{manager, `{"decision": "edit", "arguments": null}`, http.StatusBadRequest},
		{manager, `{"decision": "edit", "arguments": {}}`, http.StatusBadRequest},
		{manager, `{"decision": "approve", "arguments": {"amount": 120}}`, http.StatusBadRequest},
		{manager, edit, http.StatusOK},
		{manager, edit, http.StatusConflict},
	} {
		if status, body := request(t, "POST", url+"/v1/approvals/"+run.Waiting[0].ID, c.token, c.body); status != c.status {
			t.Errorf("%s: got %d %s, want %d", c.body, status, body, c.status)
		}
	}
	_, events := request(t, "GET", url+"/v1/runs/"+run.ID+"/events", customer, "")
	contains(t, events, "max changed this call's arguments")
	u.serverGot(`refund_order {"amount":120}`)

	// The saved test is for the same user, or the rule would not ask.
	u.troupe(0, "runs", "save", run.ID, "tests/edit.yaml")
	u.troupe(0, "test").says("1 passed")
}

func TestAWorkerOfTheFirstReleaseNeverRunsTheOriginalOfAnEdit(t *testing.T) {
	first := buildFirstRelease(t)
	// waiting starts a server of that release, and on it a run that waits for the manager.
	waiting := func(t *testing.T) (u *user, worker *process, events string) {
		u = newUser(t).withShop(refundRules, refund250)
		worker = u.startCommand(u.command(first, "serve", "--addr", "127.0.0.1:0"))
		url := worker.prints(`(http://127\.0\.0\.1:\d+)\D`)
		_, body := request(t, "POST", url+"/run", "", `{"input": "go"}`)
		return u, worker, url + "/v1/runs/" + decode[runner.Result](t, body).ID + "/events"
	}

	t.Run("it reads the edit as a denial", func(t *testing.T) {
		u, _, events := waiting(t)
		u.troupe(0, "approvals", "approve", "last", "--arguments", `{"amount": 120}`)
		_, body := request(t, "GET", events, "", "")
		contains(t, body, `"decision":"edit"`, `"outcome":"denied"`, `"completed"`)
		u.serverGot()
	})
	t.Run("it leaves a run that has an edit to a later worker", func(t *testing.T) {
		u, worker, _ := waiting(t)
		u.freeze(worker)
		u.troupe(4, "approvals", "approve", "last", "--arguments", `{"amount": 5000}`, "--resume")
		u.troupe(0, "approvals", "approve", "last")
		worker.signal(syscall.SIGCONT)
		worker.prints("written by a later version")
		worker.kill()
		u.serverGot()
		u.troupe(0, "runs", "resume", "last")
		u.serverGot(`refund_order {"amount":5000}`)
	})
}
