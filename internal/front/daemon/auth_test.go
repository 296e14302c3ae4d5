package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
)

const approve = `{"decision":"approve","note":"fine"}`

// mounted gives a server a console and metrics.
func mounted(c setup) setup {
	text := func(s string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, s) })
	}
	c.Console, c.Metrics = text("the console"), text("the metrics")
	return c
}

func TestOnceATokenIsSetOnlyHealthAndTheConsoleAreOpen(t *testing.T) {
	r := newRig(t, mounted(setup{AdminToken: "the-admin-token\n"}))
	patterns := []string{"POST /mcp", "GET /metrics", "GET /v1/nothing", "DELETE /run"}
	for _, route := range r.routes {
		if route.ID != "" && route.Pattern != "GET /health" {
			patterns = append(patterns, route.Pattern)
		}
	}
	for _, pattern := range patterns {
		r.do("", pattern, "").expect(401, "unauthorized")
		r.do("the-admin-toke", pattern, "").expect(401)
	}
	r.do("", "GET /health", "").expect(200, `{"status":"ok"}`)
	r.do("", "GET /app.js", "").expect(200, "the console")
	r.do("the-admin-token", "GET /metrics", "").expect(200, "the metrics")
	r.do("the-admin-token", "GET /v1/me", "", "Host", "troupe.example").expect(200, `"admin":true`, `"can_decide":true`)
	if link := r.ConsoleLink(r.addr); link != r.url+"/" {
		t.Errorf("the console's link is %s", link)
	}
}

func TestWithNoTokenSetOnlyDecidingNeedsTheOneInTheLink(t *testing.T) {
	r := newRig(t, mounted(setup{}))
	_, token, _ := strings.Cut(r.ConsoleLink(r.addr), "/#token=")
	decide := "POST /v1/approvals/" + r.run("", "refund").Waiting[0].ID
	r.do("", decide, approve).expect(401, "console's link")
	r.do("a-guess", decide, approve).expect(401)
	r.do(token, decide, approve).expect(200, `"by":"local"`)
}

func TestWithNoTokenSetWebPagesAreKeptOut(t *testing.T) {
	r := newRig(t, mounted(setup{}))
	for _, route := range []string{"POST /run", "POST /mcp", "GET /health", "GET /"} {
		r.do("", route, "", "Host", "localhost.example").expect(403, "foreign_host")
		for _, origin := range []string{"https://example.com", "http://127.0.0.1:1", "null"} {
			r.do("", route, "", "Origin", origin).expect(403, "foreign_origin")
		}
	}
	r.do("", "POST /run", task("echo"), "Sec-Fetch-Site", "cross-site", "Content-Type", "text/plain").expect(415)
	r.do("", "POST /run", task("echo"), "Origin", r.url, "Content-Type", "application/json; charset=utf-8").expect(200)
	r.do("", "GET /health", "", "Host", "localhost:8080").expect(200)
	r.do("", "GET /health", "", "Host", "[::1]:8080").expect(200)
}

func TestAnUnsafeConfigIsRefused(t *testing.T) {
	for want, c := range map[string]setup{
		"set TROUPE_TOKEN":   {Options: Options{Addr: ":8080"}},
		"other machines":     {Options: Options{Addr: "0.0.0.0:8080"}},
		"HOST:PORT":          {Options: Options{Addr: "8080"}},
		"is empty":           {Users: []*pack.User{{Entry: pack.Entry{Name: "ops"}}}},
		"the same token":     {Users: []*pack.User{{Entry: pack.Entry{Name: "ops"}, Token: "x"}}, AdminToken: "x"},
		"would own the runs": {Users: []*pack.User{{Entry: pack.Entry{Name: "admin"}, Token: "x"}}, AdminToken: "y"},
		"needs both":         {Options: Options{TLSCert: "cert.pem"}},
		"loading the TLS":    {Options: Options{TLSCert: "missing.pem", TLSKey: "missing.pem"}},
		"not one of":         {Options: Options{Role: "leader"}},
		"negative":           {Options: Options{Load: service.Load{MaxRunning: -1}}},
	} {
		_, err := c.build()
		contains(t, fmt.Sprint(err), want)
	}
}

// exposed is a loopback listener that claims to be on every interface.
type exposed struct{ net.Listener }

func (exposed) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 8080} }

func TestServeChecksTheListenerItIsGiven(t *testing.T) {
	s := must(setup{Site: Site{Service: service.Config{Runner: runner.New(runner.Config{})}}}.build())
	contains(t, fmt.Sprint(s.Serve(t.Context(), exposed{must(net.Listen("tcp", "127.0.0.1:0"))})), "no token is set")
}

func TestARunIsSeenByItsOwnerAndByTheRoleThatItAsks(t *testing.T) {
	r := newRig(t, setup{Users: staff})
	waiting := r.run("owner", "refund")
	run, wait := "/v1/runs/"+waiting.ID, "/v1/approvals/"+waiting.Waiting[0].ID
	for _, route := range []string{"GET " + run, "GET " + run + "/events", "POST " + run + "/cancel", "POST " + run + "/resume", "GET " + wait} {
		r.do("other", route, "").expect(404)
	}
	r.do("other", "GET /v1/approvals", "").expect(200, `{"approvals":[],"decidable":[]}`)
	r.do("boss", "GET /v1/runs/"+r.run("owner", "echo").ID, "").expect(404)
	for _, token := range []string{"owner", "boss", "root"} {
		r.do(token, "GET "+run, "").expect(200, `"status":"waiting"`)
		r.do(token, "GET "+wait, "").expect(200, `"amount":250`)
		r.do(token, "GET /v1/approvals", "").expect(200, `"role":"manager"`)
	}
	r.do("boss", "POST "+run+"/cancel", "").expect(403)
}

func TestTheFirstDecisionByTheRightRoleStands(t *testing.T) {
	r := newRig(t, setup{Users: staff})
	waiting := r.run("owner", "refund")
	decide := "POST /v1/approvals/" + waiting.Waiting[0].ID
	r.do("owner", decide, approve).expect(403, "manager")
	r.do("boss", decide, `{}`).expect(400, "approve")
	r.do("boss", decide, `{"decision":"approve","content":{"amount":1}}`).expect(400, "takes no content")
	r.do("boss", "POST /v1/approvals/last", approve).expect(404)
	r.do("boss", decide[:len(decide)-1], approve).expect(404)
	r.do("boss", decide, approve).expect(200, waiting.ID)
	r.do("root", decide, `{"decision":"deny"}`).expect(409, "already_decided")
	r.do("boss", "GET /v1/runs/"+waiting.ID+"/events", "").expect(200, `"by":"boss","note":"fine"`, "refunded", `"status":"completed"`)
}

func TestHealthShowsDetailsOnlyWithATokenAndNeverASecret(t *testing.T) {
	details := map[string]string{"orders": "refused " + secret}
	r := newRig(t, setup{Users: staff, Site: Site{API: httpapi.API{
		Version: "1.2.3",
		Health:  func(context.Context) (any, bool) { return details, false },
		Wiring:  func(context.Context) any { return details },
	}}})
	r.do("", "GET /health", "").expect(503, `"status":"unready"`).lacks("orders", "1.2.3")
	r.do("owner", "GET /health", "").expect(503, `"orders":"refused [redacted]"`, "1.2.3")
	r.do("owner", "GET /agents", "").expect(200, `"orders":"refused [redacted]"`)
}

func TestLogsHoldNoTokenOrQuery(t *testing.T) {
	r := newRig(t, setup{AdminToken: "hush-token"})
	r.do("hush-token", "GET /v1/runs/"+secret+"?key=hush-query", "").expect(404).lacks(secret)
	r.do("hush-wrong", "GET /v1/me", "").expect(401)
	r.stop()
	logs := answer{t: t, body: r.logs.String()}
	logs.lacks("hush", secret)
	contains(t, logs.body, `"path":"/v1/runs/[redacted]","status":404`, `"user":"admin"`)
}

func TestReadsThatSucceedAreLoggedOnlyForDebugging(t *testing.T) {
	r := newRig(t, setup{Users: staff})
	r.do("owner", "GET /v1/approvals", "").expect(200)
	r.do("owner", "POST /v1/markdown", `{"texts":[]}`).expect(200)
	r.do("wrong", "GET /v1/runs", "").expect(401)
	r.run("owner", "echo")
	r.stop()
	contains(t, r.logs.String(),
		`"DEBUG","msg":"request","method":"GET","path":"/v1/approvals"`, `"DEBUG","msg":"request","method":"POST","path":"/v1/markdown"`,
		`"INFO","msg":"request","method":"GET","path":"/v1/runs"`, `"INFO","msg":"request","method":"POST","path":"/run"`)
}
