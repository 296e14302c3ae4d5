package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
)

func TestShopTakesItsThreePathsOnOneThread(t *testing.T) {
	u := newUser(t).set("TROUPE_PACK=" + example("shop"))
	u.troupe(0, "run", "--thread", "t", "Where is order 1001?").says("orders__get_order", "is on its way")
	u.troupe(0, "run", "--thread", "t", "Where is order 9999?").says("there is no order")
	u.troupe(0, "run", "--thread", "t", "How long does delivery take?").says("orders__search_help", "two to four")
	u.troupe(0, "run", "--thread", "t", "Refund order 1001").says("refunded 35")
}

func TestLargeRefundWaitsForAManagerAndGoesOnFromAnyFolder(t *testing.T) {
	u := newUser(t)
	started := u.troupe(4, "run", "-f", example("shop"), "--yes", "--json", "Please refund order 1002.")
	w := started.result().Waiting[0]
	if w.Kind != journal.Approval || w.Role != "manager" || w.Tool != "orders__refund_order" {
		t.Fatalf("got %+v", w)
	}
	started.says("troupe approvals approve " + w.ID + " --resume")
	u.troupe(0, "approvals", "list").says(w.ID, `"amount":250`)
	u.troupe(0, "runs", "prune", "--older-than", "0", "--yes").says("Nothing to delete")
	resumed := u.troupe(0, "approvals", "approve", w.ID[:10], "--note", "fine", "--resume").says("refunded 250", " “fine” ")
	if !strings.Contains(started.String(), "marked untrusted") || strings.Contains(resumed.String(), "marked untrusted") {
		t.Errorf("the mark should be shown once, before the wait:\n%s\n%s", started, resumed)
	}
	u.troupe(1, "approvals", "deny", w.ID).says("already")
	u.troupe(0, "runs", "show", "last", "--events").says(`"type":"wait.closed"`, `"note":"fine"`, `"by":"`)

	u.troupe(0, "runs", "prune", "--older-than", "0").says(w.Run, "Nothing was deleted")
	u.troupe(0, "runs", "prune", "--older-than", "0", "--yes").says("Deleted 1 run.")
	u.troupe(2, "runs", "show", w.Run)
}

func TestServersOwnQuestionGatesTheRefund(t *testing.T) {
	u := newUser(t)
	w := u.troupe(4, "run", "-f", example("shop"), "--station", "confirm", "--json", "Refund order 1002").result().Waiting[0]
	if w.Kind != journal.Input || w.Message != "Refund 250 for order 1002?" {
		t.Fatalf("got %+v", w)
	}
	u.troupe(2, "approvals", "answer", w.ID, `{"confirm": "yes"}`).says("confirm")
	u.troupe(0, "approvals", "answer", w.ID, `{"confirm": true}`, "--resume").says("refunded 250")
}

func TestOlderServersQuestionHoldsTheCallOpen(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  m: {provider: script, replies: [{call: {tool: o__refund_order, arguments: {order_id: "1001", amount: 5}}}, "{{ last }}"]}
servers:
  o: {command: %q, args: [-confirm], protocol: "2025-11-25"}
agents:
  a: {tools: [o__*], approve: none}
`, program(t, "./examples/shop/orders")))
	run := u.start("run", "go")
	id := run.prints(`approvals answer (\S+) `)
	u.troupe(0, "approvals", "answer", id, `{"confirm": true}`).says("answered " + id)
	run.exits(0).says("stays open", `"refunded":5`)
}

func TestRefundOverHTTPOutlastsADeploy(t *testing.T) {
	const clerk, manager, secret = "storefront-token", "manager-token", "webhook-secret"
	var heard output
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		if r.Header.Get("Webhook-Signature") == "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			fmt.Fprintf(&heard, "%s\n", body)
		}
	}))
	defer hook.Close()
	u := newUser(t).set("TROUPE_PACK="+example("shop"), "TROUPE_STATION=production",
		"STOREFRONT_TOKEN="+clerk, "OPS_TOKEN="+manager, "HOOK_URL="+hook.URL, "HOOK_SECRET="+secret)

	before, url := u.serve()
	_, body := request(t, "POST", url+"/run", clerk, `{"agent": "support", "input": "Refund order 1002"}`)
	w := decode[runner.Result](t, body).Waiting[0]
	eventually(t, &heard, func() bool { return strings.Contains(heard.String(), w.ID) })
	before.signal(syscall.SIGTERM)
	before.exits(0)

	_, url = u.serve()
	for _, try := range []struct {
		token string
		want  int
	}{{"", 401}, {clerk, 403}, {manager, 200}, {manager, 409}} {
		if got, body := request(t, "POST", url+"/v1/approvals/"+w.ID, try.token, `{"decision": "approve"}`); got != try.want {
			t.Errorf("with token %q: %d, want %d: %s", try.token, got, try.want, body)
		}
	}
	_, events := request(t, "GET", url+"/v1/runs/"+w.Run+"/events", clerk, "")
	contains(t, events, `"by":"ops"`, "refunded 250")
	eventually(t, &heard, func() bool { return strings.Contains(heard.String(), `"run.ended"`) })
	_, health := request(t, "GET", url+"/health", manager, "")
	contains(t, health, `"orders"`, `"demo"`)
}

func TestServeSaysWhichNameKeepsAnUnnamedPacksRuns(t *testing.T) {
	const pack = "version: 1\nagents: {a: {model: fixed}}\n"
	u := newUser(t)
	u.write("troupe.yaml", pack)
	id := u.troupe(0, "run", "--json", "hi").result().ID
	unnamed, _ := u.serve()

	moved, url := u.serve("-f", u.write("moved/troupe.yaml", pack+unnamed.prints(`add (name: [\w-]+)"`)))
	if _, runs := request(t, "GET", url+"/v1/runs", "", ""); !strings.Contains(runs, id) || strings.Contains(moved.String(), "has no name") {
		t.Errorf("the moved pack lists %s, after:\n%s", runs, moved)
	}
}
