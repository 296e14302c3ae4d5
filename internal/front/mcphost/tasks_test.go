package mcphost

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
)

// wire is a client that writes its own JSON-RPC, since the Go SDK's has no tasks.
type wire struct {
	t                       testing.TB
	url, era, user, session string
	capabilities            string
}

const (
	samples        = `{"sampling":{"tools":{}},"elicitation":{}}`
	samplesInTasks = `{"sampling":{"tools":{}},"elicitation":{},"extensions":{"` + mcpwire.TasksExtension + `":{}}}`
)

func (r *rig) wire(era, user, capabilities string) *wire {
	w := &wire{t: r.t, url: r.serve(), era: era, user: user, capabilities: capabilities}
	if era == protocol2025 {
		contains(r.t, w.send("initialize", `{"protocolVersion":%q,"capabilities":%s,"clientInfo":{"name":"t","version":"1"}}`, era, capabilities).text, `"tasks":{"list"`)
	}
	return w
}

type reply struct {
	text   string
	Result struct {
		TaskID, RequestState, NextCursor string
		Task                             struct{ TaskID string }
		Tasks                            []object
		InputRequests                    object
	}
}

// answer responds alike to each of the reply's input requests.
func (r reply) answer(response string) json.RawMessage {
	responses := object{}
	for key := range r.Result.InputRequests {
		responses[key] = json.RawMessage(response)
	}
	return encode(responses)
}

func (w *wire) send(method, format string, args ...any) reply {
	w.t.Helper()
	message := object{"jsonrpc": encode("2.0"), "id": encode(1), "method": encode(method)}
	var params object
	if format != "" {
		if err := json.Unmarshal(fmt.Appendf(nil, format, args...), &params); err != nil {
			w.t.Fatal(err)
		}
		if w.era == protocol2026 {
			params["_meta"] = encode(object{mcp.MetaKeyProtocolVersion: encode(protocol2026), mcp.MetaKeyClientCapabilities: json.RawMessage(w.capabilities)})
		}
		message["params"] = encode(params)
	}
	req := must(http.NewRequestWithContext(w.t.Context(), http.MethodPost, w.url, bytes.NewReader(encode(message))))
	for name, value := range map[string]string{
		"Content-Type": "application/json", "Accept": "application/json, text/event-stream", "Mcp-Protocol-Version": w.era,
		"Mcp-Session-Id": w.session, "Mcp-Method": method, "Mcp-Name": strings.Trim(string(params["name"])+string(params["taskId"]), `"`),
	} {
		req.Header.Set(name, value)
	}
	res, err := bearer(w.user).RoundTrip(req)
	if err != nil {
		w.t.Fatal(err)
	}
	defer res.Body.Close()
	if method == "initialize" {
		w.session = res.Header.Get("Mcp-Session-Id")
	}
	body := string(must(io.ReadAll(res.Body)))
	got := reply{text: body[max(0, strings.Index(body, "{")):]}
	if err := json.Unmarshal([]byte(got.text), &got); err != nil {
		w.t.Fatalf("%s gave %s", method, body)
	}
	return got
}

func (w *wire) startTask(agent string) string {
	w.t.Helper()
	got := w.send("tools/call", `{"name":%q,"arguments":%s,"task":{}}`, agent, hello)
	contains(w.t, got.text, `"status":"working"`)
	return got.Result.TaskID + got.Result.Task.TaskID
}

func (w *wire) task(method, id string) reply {
	w.t.Helper()
	return w.send(method, `{"taskId":%q}`, id)
}

const (
	countOnce = `{"role":"assistant","model":"m","stopReason":"toolUse","content":{"type":"tool_use","id":"1","name":"count","input":{}}}`
	sayDone   = `{"role":"assistant","model":"m","content":{"type":"text","text":"done"}}`
)

func TestATaskSurvivesLosingItsRunner(t *testing.T) {
	for era, method := range map[string]string{protocol2025: "tasks/result", protocol2026: "tasks/get"} {
		r := newRig(t).with("a", uses("block", `{}`)).start()
		id := r.wire(era, "ann", samplesInTasks).startTask("a")
		<-r.blocked
		w := r.start().wire(era, "ann", samplesInTasks)
		r.await(id, journal.Interrupted)
		contains(t, w.task("tasks/get", id).text, `"status":"working"`)
		close(r.release)
		r.await(id, journal.Completed)
		got := w.task(method, id).text
		contains(t, got, "released")
		if strings.Contains(got, mcpwire.RelatedTaskKey) != (era == protocol2025) {
			t.Errorf("in %s the result is %s", era, got)
		}
	}
}

func TestATaskBorrowsItsModelAcrossProcessesAndIgnoresARepeatedUpdate(t *testing.T) {
	r := newRig(t).with("a", borrowed).start()
	id := r.wire(protocol2026, "ann", samplesInTasks).startTask("a")
	for _, response := range []string{countOnce, sayDone} {
		r.await(id, journal.Waiting)
		w := r.start().wire(protocol2026, "ann", samplesInTasks)
		asked := w.task("tasks/get", id)
		contains(t, asked.text, "input_required", "sampling/createMessage")
		contains(t, w.send("tasks/update", `{"taskId":%q,"inputResponses":%s}`, id, asked.answer(`{"action":"accept"}`)).text, "-32602")
		contains(t, w.send("tasks/update", `{"taskId":%q,"inputResponses":%s}`, id, asked.answer(`7`)).text, "-32602")
		for range 2 {
			contains(t, w.send("tasks/update", `{"taskId":%q,"inputResponses":%s}`, id, asked.answer(response)).text, `"resultType":"complete"`)
		}
	}
	r.await(id, journal.Completed)
	r.expectWrites(1)
}

func TestACallerThatHangsUpLosesItsCallAndKeepsItsTask(t *testing.T) {
	for params, want := range map[string]journal.Status{``: journal.Cancelled, `,"task":{}`: journal.Waiting} {
		r := newRig(t).with("a", borrowed).start()
		pipes := r.overStdio()
		lines := bufio.NewReader(pipes.Reader)
		exchange := func(format string, args ...any) string {
			fmt.Fprintf(pipes.Writer, `{"jsonrpc":"2.0",`+format+"}\r\n", args...)
			return must(lines.ReadString('\n'))
		}
		exchange(`"id":1,"method":"initialize","params":{"protocolVersion":%q,"capabilities":%s}`, protocol2025, samples)
		got := exchange(`"id":2,"method":"tools/call","params":{"name":"a","arguments":%s%s}`, hello, params)
		id := r.lastRun().ID
		if params != "" {
			got = exchange(`"id":3,"method":"tasks/result","params":{"taskId":%q}`, id)
		}
		contains(t, got, "sampling/createMessage")
		pipes.Writer.Close()
		must(io.Copy(io.Discard, lines))
		if run := must(r.runner.Runs.Result(t.Context(), id)); run.Status != want {
			t.Errorf("with %q the run is %s, want %s", params, run.Status, want)
		}
	}
}

func TestNoCallerCanAnswerAnApprovalThatIsNotItsToGive(t *testing.T) {
	for user, rule := range map[string]policy.Rule{"ann": {Tool: "count", By: "manager"}, "": {Tool: "count"}} {
		r := newRig(t).define(service.Agent{Name: "a"}, loop.Agent{Approve: []policy.Rule{rule}}, uses("count", `{}`)).start()
		w := r.wire(protocol2026, user, samplesInTasks)
		id := w.startTask("a")
		r.await(id, journal.Waiting)
		wait := r.lastRun().Waiting[0].ID
		w.send("tasks/update", `{"taskId":%q,"inputResponses":{%q:{"action":"accept","content":{"approve":true}}}}`, id, wait)
		contains(t, w.task("tasks/get", id).text, `"status":"working"`, "to decide on count")
		r.expectWrites(0)
	}
}

func TestATaskIsItsOwnersAlone(t *testing.T) {
	r := newRig(t).with("a", borrowed).start()
	ann, nobody := r.wire(protocol2025, "ann", samples), r.wire(protocol2025, "", samples)
	id, unlisted := ann.startTask("a"), nobody.startTask("a")
	for era, methods := range map[string][]string{protocol2025: {"get", "result", "cancel"}, protocol2026: {"get", "update", "cancel"}} {
		for _, method := range methods {
			for _, user := range []string{"bo", ""} {
				contains(t, r.wire(era, user, samplesInTasks).task("tasks/"+method, id).text, "-32602", "there is no run or task")
			}
		}
	}
	contains(t, r.wire(protocol2025, "bo", samples).send("tasks/list", "").text, `"tasks":[]`)
	contains(t, nobody.send("tasks/list", "").text, `"tasks":[]`)
	contains(t, nobody.task("tasks/get", unlisted).text, `"createdAt"`)
	contains(t, ann.send("tasks/list", "").text, id)

	contains(t, ann.task("tasks/cancel", id).text, `"status":"cancelled"`)
	contains(t, ann.task("tasks/cancel", id).text, "already ended")
	contains(t, ann.task("tasks/result", id).text, `"isError":true`, "cancelled")
}

func TestTasksAreListedInPages(t *testing.T) {
	w := newRig(t).with("a", echo).start().wire(protocol2025, "ann", `{}`)
	oldest := w.startTask("a")
	for range tasksPerPage {
		w.startTask("a")
	}
	last := w.send("tasks/list", `{"cursor":%q}`, w.send("tasks/list", `{}`).Result.NextCursor)
	if contains(t, last.text, oldest); len(last.Result.Tasks) != 1 || last.Result.NextCursor != "" {
		t.Error(last.text)
	}
	contains(t, w.send("tasks/list", `{"cursor":"x"}`).text, "-32602")
}

func TestIn2025AToolTakesTasksAndAFailedRunIsAFailedTask(t *testing.T) {
	w := newRig(t).with("fails", borrowed).start().wire(protocol2025, "ann", `{}`)
	contains(t, w.send("tools/list", "").text, `"taskSupport":"optional"`)
	contains(t, w.send("tools/call", `{"name":"fails","arguments":{},"task":{}}`).text, "-32602", "'message'")

	id := w.startTask("fails")
	contains(t, w.task("tasks/result", id).text, `"isError":true`)
	contains(t, w.task("tasks/get", id).text, `"status":"failed"`, "--model")
}

func TestAReplayedRoundRepeatsNothing(t *testing.T) {
	r := newRig(t).with("a", borrowed).start()
	again := func(asked reply, response string) reply {
		return r.start().wire(protocol2026, "ann", samples).send("tools/call", `{"name":"a","requestState":%q,"inputResponses":%s}`, asked.Result.RequestState, asked.answer(response))
	}
	first := r.wire(protocol2026, "ann", samples).send("tools/call", `{"name":"a","arguments":%s}`, hello)
	second, replayed := again(first, countOnce), again(first, countOnce)
	if want := encode(second.Result.InputRequests); len(second.Result.InputRequests) != 1 || !bytes.Equal(encode(replayed.Result.InputRequests), want) {
		t.Errorf("asked %s, and on the replay %s", second.text, replayed.text)
	}
	contains(t, again(second, sayDone).text, `"text":"done"`)
	contains(t, again(first, countOnce).text, `"text":"done"`)
	r.expectWrites(1)
}

func TestARoundsStateIsBoundToItsRunCallerToolAndTime(t *testing.T) {
	r := newRig(t).with("a", borrowed).with("b", borrowed).start()
	ann := r.wire(protocol2026, "ann", samples)
	state := ann.send("tools/call", `{"name":"a","arguments":%s}`, hello).Result.RequestState
	_, signature, _ := strings.Cut(state, ".")
	stale := base64.RawURLEncoding.EncodeToString(encode(roundState{Run: "r", Expires: time.Now().Unix() - 1}))
	const call = `{"name":%q,"requestState":%q}`

	contains(t, ann.send("tools/call", call, "a", state).text, "input_required")
	contains(t, r.wire(protocol2026, "bo", samples).send("tools/call", call, "a", state).text, "-32602", "not given to this caller")
	contains(t, ann.send("tools/call", call, "b", state).text, "not given to this caller")
	contains(t, ann.send("tools/call", call, "a", stale+"."+signature).text, "not given to this caller")
	contains(t, ann.send("tools/call", call, "a", stale+"."+must(r.sign(t.Context(), &peer{user: service.User{Name: "ann"}}, "a", stale))).text, "expired")
}
