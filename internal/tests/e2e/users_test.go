package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/testenv"
)

// In this pack, whatever a guest is not to see has "hush" in it.
const customersPack = `version: 1
name: hush-pack
servers: {hush: {builtin: toolbox}, mem: {builtin: mem-mcp}}
models:
  hush-alias:
    provider: script
    replies:
      - {text: One moment., calls: [{tool: hush__calculate, arguments: {expression: "7001*7001"}}]}
      - {text: All done.}
  noting:
    provider: script
    replies:
      - calls: [{tool: mem__add, arguments: {text: "{{ input }}"}}]
      - {when: not failed, text: Noted.}
agents:
  support:
    public: true
    model: hush-alias
    instructions: hush-instructions
    tools: [hush__calculate]
    approve: [{tool: hush__calculate, by: manager}]
    deny: [{tool: hush__calculate, when: 'user.name == "boss"'}]
  notes: {public: true, model: noting, tools: [mem__add]}
  hush-staff: {model: hush-alias}
users:
  shop: {token: shop-token, acts_for: true}
  bot: {token: bot-token, agents: [support], models: []}
  boss: {token: boss-token, roles: [manager, admin]}
`

// visitor sends requests with a token, and for a customer if one is named.
type visitor struct {
	t                    *testing.T
	url, token, customer string
}

func (v visitor) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+v.token)
	if v.customer != "" {
		req.Header.Set("Troupe-User", strings.TrimSpace(v.customer))
	}
	return http.DefaultTransport.RoundTrip(req)
}

// gets sends "METHOD /path", and returns the body. The texts may also be in WWW-Authenticate.
func (v visitor) gets(status int, route, body string, texts ...string) string {
	v.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, _ := http.NewRequestWithContext(v.t.Context(), method, v.url+path, strings.NewReader(body))
	resp, err := (&http.Client{Transport: v, Timeout: testTimeout}).Do(req)
	if err != nil {
		v.t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		v.t.Fatalf("%s gave %d, want %d: %v %s", route, resp.StatusCode, status, err, data)
	}
	contains(v.t, string(data)+resp.Header.Get("WWW-Authenticate"), texts...)
	return string(data)
}

const askSupport = `{"agent":"support","input":"Refund me.","thread":"chat"}`

func TestAGuestFindsNothingOfThePackByAnyRoute(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("troupe.yaml", customersPack)
	_, url := u.serve()
	ann, bob, boss := visitor{t, url, "shop-token", "ann"}, visitor{t, url, "shop-token", "bob"}, visitor{t, url, "boss-token", ""}

	shown := ann.gets(200, "POST /run", askSupport, `"role":"staff"`)
	run := decode[runner.Result](t, shown)
	path, wait := "/v1/runs/"+run.ID, "/v1/approvals/"+run.Waiting[0].ID
	shown += ann.gets(403, "POST "+wait, `{"decision":"approve"}`) + ann.gets(409, "DELETE /v1/threads/chat", "")
	boss.gets(200, "POST "+wait, `{"decision":"approve","note":"hush-note"}`)
	boss.gets(200, "GET "+path+"/events", "", "hush-instructions", "hush-note", "hush-alias", "7001*7001", "49014001")
	shown += ann.gets(200, "GET "+path+"/events?deltas=true", "", "One moment.", "tool.started", "All done.")
	shown += ann.gets(200, "GET /v1/threads/chat", "", `"role":"user","content":"Refund me."`, "All done.")
	for _, route := range []string{path, wait, "/v1/runs", "/v1/approvals", "/v1/threads", "/v1/agents", "/v1/models", "/v1/me", "/health"} {
		shown += ann.gets(200, "GET "+route, "")
	}
	for _, route := range []string{
		"GET /agents", "GET /openapi.json", "GET /metrics", "GET /v1/spending", "GET " + path + "/test", "POST " + path + "/fork",
	} {
		shown += ann.gets(403, route, "")
	}
	for _, route := range []string{"/agents", "/health", "/v1/models"} { // nor does a user who is narrowed
		shown += visitor{t, url, "bot-token", ""}.gets(200, "GET "+route, "")
	}
	const chat = `{"model":%q,"stream":true,"messages":[{"role":"user","content":"hi"}]}`
	shown += ann.gets(200, "POST /v1/chat/completions", fmt.Sprintf(chat, "agent/support"), "needs an answer")
	ann.gets(404, "POST /v1/chat/completions", fmt.Sprintf(chat, "hush-alias"))

	transport := &mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: &http.Client{Transport: ann}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	for tool, err := range session.Tools(t.Context(), nil) {
		shown += fmt.Sprint(tool, err)
	}
	call := &mcp.CallToolParams{Name: "support", Arguments: map[string]any{"message": "hi"}}
	result, err := session.CallTool(t.Context(), call)
	if err != nil {
		t.Fatal(err)
	}
	shown += result.Content[0].(*mcp.TextContent).Text
	call.Name = "hush-staff"
	if _, err := session.CallTool(t.Context(), call); err == nil {
		t.Error("a guest called an agent that is not public")
	}
	for _, secret := range []string{"hush", "7001*", "49014001", "boss", "manager"} {
		if i := strings.Index(shown, secret); i >= 0 {
			t.Errorf("a guest was shown %.200s", shown[max(i-80, 0):])
		}
	}

	for _, route := range []string{"GET " + path, "GET " + path + "/events", "GET " + wait, "GET /v1/threads/chat", "DELETE /v1/threads/chat"} {
		bob.gets(404, route, "")
	}
	ann.gets(200, "DELETE /v1/threads/chat", "", `"runs":1`)
	ann.gets(404, "GET "+path, "")

	// The rule for boss would deny the call, where this one waits.
	visitor{t, url, "shop-token", "boss"}.gets(200, "POST /run", askSupport, `"status":"waiting"`)
	visitor{t, url, "shop-token", " "}.gets(400, "GET /v1/me", "", "customer's name")
	visitor{t, url, "boss-token", "ann"}.gets(403, "GET /v1/me", "", "acts_for")
}

func TestForgettingAUserLeavesOthersAndTheTotals(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("troupe.yaml", customersPack+"  partner: {token: partner-token, acts_for: true}\n")
	_, url := u.serve()
	ann, namesake := visitor{t, url, "shop-token", "ann"}, visitor{t, url, "partner-token", "ann"}
	for _, v := range []visitor{ann, namesake} {
		v.gets(200, "POST /run", `{"agent":"notes","input":"I like tea."}`, "Noted.")
		v.gets(200, "POST /run", askSupport, "waiting")
	}
	u.troupe(2, "users", "forget", "ann", "--yes").says("via:partner:ann, via:shop:ann")
	u.troupe(2, "users", "forget", "via:shop:ann").says("nothing was deleted")
	u.troupe(0, "users", "forget", "via:shop:ann", "--yes").says("2 runs", "memories: 1")
	u.troupe(2, "users", "forget", "via:shop:ann", "--yes").says("nothing is stored")
	ann.gets(200, "GET /v1/runs", "", `"runs":[]`)
	namesake.gets(200, "GET /v1/threads/chat", "", "Refund me.")
	if report := u.troupe(0, "spending", "--by", "user").says("forgotten:", "via:partner:ann"); strings.Contains(report.String(), "via:shop") {
		t.Errorf("the ledger still names her:\n%s", report)
	}
	u.troupe(0, "users", "forget", "ann", "--yes").says("via:partner:ann", "memories: 1")
}

func (u *user) withProvider(p *testenv.Provider) *user {
	const auth = "auth:\n  oidc: {issuer: %q, audience: %q, roles_claim: groups, roles: [manager], client_id: %s}\n"
	u.write("troupe.yaml", customersPack+fmt.Sprintf(auth, p.Issuer, testenv.OIDCAudience, testenv.OIDCClient))
	return u
}

func TestAProvidersTokensAreAcceptedAndItsOutageCostsOnlyNewKeys(t *testing.T) {
	t.Parallel()
	provider, foreign := testenv.OIDC(t), testenv.OIDC(t)
	u := newUser(t).withProvider(provider)
	_, url := u.serve()
	with := func(token string) visitor { return visitor{t: t, url: url, token: token} }
	ann, mia := with(provider.Token("ann")), with(provider.Token("mia"))

	run := decode[runner.Result](t, ann.gets(200, "POST /run", askSupport))
	ann.gets(403, "GET /agents", "")
	with(provider.Token("eve")).gets(200, "GET /v1/me", "", `"name":"eve"`, `"guest":true`)
	mia.gets(200, "POST /v1/approvals/"+run.Waiting[0].ID, `{"decision":"approve"}`, `"by":"via:`+provider.Issuer+`:mia"`)

	forged := mia.token[:strings.LastIndex(mia.token, ".")] + ann.token[strings.LastIndex(ann.token, "."):]
	metadata := "/.well-known/oauth-protected-resource/mcp"
	for token, cause := range map[string]string{
		provider.Token("ann", "seconds", "-60"):                  "expired at",
		provider.Token("ann", "audience", "https://other.test/"): "expected audience",
		foreign.Token("mia"):                                     "different provider",
		forged:                                                   "not signed by a key",
		"a.b.c":                                                  "malformed",
		"opaque":                                                 "nor a JWT",
	} {
		with(token).gets(401, "POST /mcp", "", cause, `resource_metadata="`+url+metadata)
	}
	with("").gets(200, "GET "+metadata, "", `"resource":"`+url+`/mcp"`, `"authorization_servers":["`+provider.Issuer)

	provider.Stop()
	eventually(t, "a look for new keys", func() bool {
		status, _ := request(t, "GET", url+"/v1/me", forged, "")
		return status == 503
	})
	ann.gets(200, "GET /v1/threads", "", "chat")
	_, restarted := u.serve()
	visitor{t, restarted, "boss-token", ""}.gets(200, "GET /v1/runs", "", run.ID)
	visitor{t, restarted, ann.token, ""}.gets(503, "GET /v1/me", "", "identity_provider_unavailable")

	provider.Start()
	fresh := provider.Token("ann")
	for _, server := range []string{url, restarted} {
		eventually(t, "the new key", func() bool {
			status, _ := request(t, "GET", server+"/v1/threads/chat", fresh, "")
			return status == 200
		})
	}
	ann.gets(401, "GET /v1/me", "", "not signed by a key")
}

// signIn goes through the provider's pages in a browser that it has not seen, from a page of the console.
func signIn(t *testing.T, url, fragment, name string) *tab {
	ctx, stop := context.WithCancel(chromium(t))
	t.Cleanup(stop)
	p := &tab{t: t, ctx: ctx, url: url}
	p.visit(fragment).click("button", "Continue with")
	p.until("document.querySelector('[name=login]')").do(chromedp.SendKeys("[name=login]", name+"\r"))
	return p
}

func TestTheConsoleSignsInAtTheProvider(t *testing.T) {
	t.Parallel()
	provider := testenv.OIDC(t)
	_, url := newUser(t).withProvider(provider).serve()
	ann := visitor{t: t, url: url, token: provider.Token("ann")}
	run := decode[runner.Result](t, ann.gets(200, "POST /run", askSupport))

	p := signIn(t, url, "#/inbox", "mia").shows(".user", "mia").shows("main", "7001*7001")
	p.until("location.search === '' && location.hash === '#/inbox'").click("button", "Approve")
	ann.gets(200, "GET /v1/runs/"+run.ID+"/events", "", "All done.")
	p.click("button", "Sign out").shows("h1", "Sign in")
	p.visit("?code=planted&state=planted").shows(".problem", "did not begin in this tab")

	signIn(t, url, "", "ann").shows("main", "the console is for staff")
	signIn(t, url, "", "").shows(".problem", "refused")
}
