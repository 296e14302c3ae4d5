package daemon

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/internal/service"
)

func TestRunAnswersWithTheResult(t *testing.T) {
	r := newRig(t, setup{})
	r.do("", "POST /run", task("echo")).expect(200, `"status":"completed"`, `"output":"you said hi"`)
	r.do("", "POST /run", "\ufeff"+task("echo")+"\r\n").expect(200, `"status":"completed"`)
	r.do("", "POST /run", `{"agent":"echo","input":"caf`+"\xe9"+`"}`).expect(400, "not UTF-8")
}

func TestInputMayBeJSONThatMeetsAContract(t *testing.T) {
	r := newRig(t, setup{}, func(r *rig) {
		schema := must(contract.Compile([]byte(`{"type":"object","required":["order"]}`)))
		r.define(loop.Agent{Name: "typed", Input: schema}, scripted(script.Reply{Text: "got {{ input }}"}))
	})
	r.do("", "POST /run", `{"agent":"typed","input":{"order": 12345678901234567890}}`).expect(200, `got {\"order\":12345678901234567890}`)
	r.do("", "POST /run", `{"agent":"typed","input":{}}`).expect(400, "order")
}

func TestBadRequestsAreToldWhatIsWrong(t *testing.T) {
	r := newRig(t, setup{Options: Options{MaxBodyBytes: 100 << 10}})
	for _, c := range []struct {
		route, body string
		status      int
		want        string
	}{
		{"POST /run", task("ecko"), 404, `did you mean \"echo\"`},
		{"POST /run", `{"input":"hi"}`, 400, "agent is missing"},
		{"POST /run", `{"agent":"echo"}`, 400, "input is missing"},
		{"POST /run", `{"agent":"echo","input":null}`, 400, "input is missing"},
		{"POST /run", `{"agent":"echo","prompt":"hi"}`, 400, "prompt"},
		{"POST /run", `{"agent":7}`, 400, "agent must be a string"},
		{"POST /run", `[]`, 400, "JSON object"},
		{"POST /run", `agent=echo`, 400, "not the JSON"},
		{"POST /run", task("echo") + "{}", 400, "goes on"},
		{"POST /run", `{"agent":"echo","input":` + strings.Repeat("[", 50000), 400, "depth"},
		{"POST /run", `{"agent":"echo","input":"hi","limits":{"turns":-1}}`, 400, "limits.turns"},
		{"POST /run", `{"agent":"echo","input":"hi","limits":{"turns":11}}`, 403, "at most 10"},
		{"POST /run", strings.Repeat(" ", 101<<10), 413, "102400 bytes"},
		{"GET /run", "", 405, "takes POST"},
		{"GET /v1/nothing", "", 404, "no route"},
		{"GET /v1/runs/none", "", 404, "no run"},
		{"GET /v1/runs/%00", "", 400, "plain text"},
		{"GET /v1/runs?status=done", "", 400, "completed"},
		{"GET /v1/runs?limit=-1", "", 400, "limit must be"},
	} {
		r.do("", c.route, c.body).expect(c.status, c.want)
	}
	r.do("", "GET /v1/runs", "").expect(200, `{"runs":[]}`)
}

func TestAnIdempotencyKeyStartsOneRunForEachUser(t *testing.T) {
	r := newRig(t, setup{Users: staff})
	body := `{"agent":"echo","thread":"t","input":"the key is ` + secret + `"}`
	answers := make([]answer, 8)
	var wg sync.WaitGroup
	for i := range answers {
		wg.Go(func() { answers[i] = r.do("owner", "POST /v1/runs", body, idempotencyKey, "k") })
	}
	wg.Wait()
	id := decode[service.Result](answers[0]).ID
	for _, a := range answers {
		a.expect(202, id)
	}
	r.do("owner", "POST /v1/runs", task("echo"), idempotencyKey, "k").expect(422, "idempotency_key_reused")
	r.do("other", "POST /v1/runs", body, idempotencyKey, "k").expect(202).lacks(id)
}

func TestAThreadTakesOneRunAtATime(t *testing.T) {
	r := newRig(t, setup{Users: staff})
	body := `{"agent":"refund","input":"hi","thread":"t"}`
	id := decode[service.Result](r.do("owner", "POST /run", body)).ID
	r.do("owner", "POST /run", body).expect(409, "thread_busy", id)
	r.do("other", "POST /run", body).expect(200)
	r.do("owner", "POST /v1/runs/"+id+"/cancel", "").expect(200, `"status":"cancelled"`)
	r.do("owner", "POST /run", body).expect(200)
}

func TestOnlyAnAdminResumesARunAboveItsAgentsLimits(t *testing.T) {
	r := newRig(t, setup{Users: staff})
	first := r.do("owner", "POST /run", `{"agent":"loop","input":"hi","limits":{"turns":1}}`).expect(200, "limit_reached", `"turns":1,"tool`)
	id := decode[service.Result](first).ID
	resume := func(token string, turns int) answer {
		return r.do(token, "POST /v1/runs/"+id+"/resume", fmt.Sprintf(`{"limits":{"turns":%d}}`, turns))
	}
	resume("owner", 2).expect(202)
	must(r.service.Await(t.Context(), operator, id))
	resume("owner", 3).expect(403, "limit_too_high")
	resume("root", 3).expect(202)
	if turns := must(r.service.Await(t.Context(), operator, id)).Turns; turns != 3 {
		t.Errorf("%d turns, want 3", turns)
	}
	r.do("owner", "POST /v1/runs/"+r.run("owner", "echo").ID+"/resume", "").expect(409, "not_resumable")
}

func (r *rig) listAll(token, query string) (ids []string) {
	for cursor := ""; ; {
		page := decode[runPage](r.do(token, "GET /v1/runs?"+query+"&cursor="+cursor, "").expect(200))
		for _, run := range page.Runs {
			ids = append(ids, run.ID)
		}
		if cursor = page.NextCursor; cursor == "" {
			return ids
		}
	}
}

func TestPagesHoldEachRunThatAUserMaySeeOnce(t *testing.T) {
	twice := script.Reply{Calls: []script.Call{{Tool: "refund", Arguments: []byte(`{"amount":1}`)}, {Tool: "refund", Arguments: []byte(`{"amount":2}`)}}}
	r := newRig(t, setup{Users: staff}, func(r *rig) {
		r.define(loop.Agent{Name: "twice", Approve: []policy.Rule{{Tool: "refund", By: "manager"}}}, scripted(twice))
	})
	a, b, c := r.run("owner", "twice").ID, r.run("boss", "echo").ID, r.run("owner", "echo").ID
	d, e, f := r.run("other", "refund").ID, r.run("boss", "refund").ID, r.run("other", "twice").ID
	for _, c := range []struct {
		token, query string
		want         []string
	}{
		{"root", "", []string{f, e, d, c, b, a}},
		{"owner", "", []string{c, a}},
		{"boss", "", []string{f, d, a, e, b}},
		{"boss", "status=completed", []string{b}},
		{"boss", "agent=refund", []string{d, e}},
		{"boss", "root=" + a, []string{a}},
	} {
		for _, limit := range []string{"1", "2", "3", "50"} {
			if got := r.listAll(c.token, c.query+"&limit="+limit); !slices.Equal(got, c.want) {
				t.Errorf("%s, %s, pages of %s: got %v, want %v", c.token, c.query, limit, got, c.want)
			}
		}
	}
	r.do("other", "GET /v1/runs?root="+a, "").expect(404)

	first := decode[approvalPage](r.do("boss", "GET /v1/approvals?limit=1", ""))
	rest := decode[approvalPage](r.do("boss", "GET /v1/approvals?cursor="+first.NextCursor, ""))
	if first.Approvals[0].Run != f || rest.Approvals[0].ID == first.Approvals[0].ID || rest.Approvals[len(rest.Approvals)-1].Run != a || rest.NextCursor != "" {
		t.Errorf("the approvals page as %+v and %+v", first, rest)
	}
}

func TestACursorThatNamesNothingIsRefused(t *testing.T) {
	r := newRig(t, setup{Users: staff})
	id := r.run("owner", "refund").ID
	for _, token := range []string{"root", "boss"} {
		for _, query := range []string{"runs?cursor=bad", "runs?cursor=" + id[:8], "runs?cursor=asking.bad", "approvals?cursor=bad", "approvals?cursor=last"} {
			r.do(token, "GET /v1/"+query, "").expect(400, "start again")
		}
	}
}

func TestOnlyItsOwnerForksOrSavesARun(t *testing.T) {
	r := newRig(t, setup{Users: staff})
	waiting := "/v1/runs/" + r.run("owner", "refund").ID
	r.do("other", "POST "+waiting+"/fork", `{"at":1}`).expect(404)
	r.do("boss", "POST "+waiting+"/fork", `{"at":1}`).expect(403)
	r.do("boss", "GET "+waiting+"/test", "").expect(403)
	r.do("owner", "POST "+waiting+"/fork", `{"at":99}`).expect(400, "no event 99")

	fork := decode[service.Result](r.do("owner", "POST /v1/runs/"+r.run("owner", "echo").ID+"/fork", `{"at":1,"input":"again"}`).expect(202))
	r.do("owner", "GET /v1/runs/"+fork.ID+"/events", "").expect(200, "you said again")
}

func TestSpendingCountsOnlyTheCallersRuns(t *testing.T) {
	r := newRig(t, setup{Users: staff})
	r.run("owner", "echo")
	r.run("other", "loop")
	r.do("owner", "GET /v1/spending", "").expect(200, `"agent":"echo"`).lacks("loop")
	r.do("root", "GET /v1/spending", "").expect(200, `"agent":"echo"`, `"agent":"loop"`)
	r.do("root", "GET /v1/spending?since=yesterday", "").expect(400, "since must be")
}
