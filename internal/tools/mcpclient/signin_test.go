package mcpclient

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/tools/mcpclient/oauth"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func newPerUser(t *testing.T, w way) *guarded {
	g := newGuarded(t, w, &OAuth{PerUser: true})
	g.Registers, g.opts.PublicURL = true, "http://127.0.0.1:1/"
	g.config.Required, g.config.QuestionsBy = true, "staff"
	if g.legacy {
		g.config.Transport = viaSSE
	}
	return g
}

// asked is a call that waits for its user to sign in.
type asked struct {
	rig   *rig
	call  *tool.Call
	token string // of its link
}

func (r *rig) expectLink(call *tool.Call) asked {
	r.t.Helper()
	result, err := r.Call(r.t.Context(), call)
	if err != nil || result.Pending == nil || result.Pending.Questions[0].Role != "" {
		r.t.Fatalf("%s got %+v, %v", call.Name, result, err)
	}
	token, ok := strings.CutPrefix(result.Pending.Questions[0].URL, "http://127.0.0.1:1/oauth/login?link=")
	if !ok {
		r.t.Fatalf("the link is %s", token)
	}
	resumed := *call
	resumed.Resume = &tool.Resume{State: result.Pending.State, Answers: map[string]tool.Answer{SignInKey("s"): {Accepted: true}}}
	return asked{r, &resumed, token}
}

func (r *rig) askAs(user, name string) asked {
	r.t.Helper()
	return r.expectLink(&tool.Call{Name: name, Arguments: json.RawMessage(`{"a":1}`), User: userNamed(user)})
}

func (a asked) resume() string {
	result, err := a.rig.Call(a.rig.t.Context(), a.call)
	if err != nil {
		return err.Error()
	}
	return model.TextOf(result.Content)
}

// visit takes a browser to the issuer, by way of a process of its own, and returns the query that it comes back with.
func (g *guarded) visit(token, browser string) (url.Values, error) {
	node := g.process()
	link, err := node.FindLink(g.t.Context(), token)
	if err != nil {
		return nil, err
	}
	page, err := node.BeginLogin(g.t.Context(), link, browser)
	if err != nil {
		return nil, err
	}
	return comeBack(page)
}

func comeBack(page string) (url.Values, error) {
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Get(page)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	back, err := resp.Location()
	if err != nil {
		return nil, err
	}
	return back.Query(), nil
}

func (g *guarded) signIn(token string) {
	g.t.Helper()
	query, err := g.visit(token, "browser")
	for page := "-"; err == nil && page != ""; {
		if _, page, err = g.process().FinishLogin(g.t.Context(), query, "browser"); page != "" {
			query, err = comeBack(page)
		}
	}
	if err != nil {
		g.t.Fatal(err)
	}
}

func TestEachUserSignsInForThemselves(t *testing.T) {
	on(t, webWays, func(t *testing.T, w way) {
		g := newPerUser(t, w)
		g.login() // the operator's login is no user's
		r, stranger := g.process(), []string{"s__troupe_sign_in"}
		expect := func(user string, signedIn bool) {
			t.Helper()
			if names := r.namesFor(user); slices.Equal(names, stranger) == signedIn {
				t.Errorf("%s has %v", user, names)
			}
		}
		expect("ann", false)
		ann := r.askAs("ann", "s__troupe_sign_in")
		g.signIn(ann.token)
		expect("ann", true)
		contains(t, ann.resume(), "signed in")
		expect("bob", false)
		g.expectNoPlainToken()

		g.Revoke(false) // a refresh needs nobody
		contains(t, r.callAs("ann", "s__echo", `{"a":1}`), `{"a":1}`)
		g.Revoke(true)
		again := r.askAs("ann", "s__echo")
		g.signIn(again.token)
		contains(t, again.resume(), `{"a":1}`)

		if logins, err := g.process().Forget(t.Context(), "ann"); logins != 1 || err != nil {
			t.Fatal(logins, err)
		}
		r.namesFor("ann")
		r.askAs("ann", "s__echo")
	})
}

func TestALinkWorksOnceAndInOneBrowser(t *testing.T) {
	g := newPerUser(t, plainJSON)
	r := g.process()
	ann := r.askAs("ann", "s__echo")
	if other := r.askAs("ann", "s__echo"); other.token != ann.token || r.askAs("bob", "s__echo").token == ann.token {
		t.Error("a user has one link, and it is nobody else's")
	}
	refused := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, oauth.ErrLink) {
			t.Errorf("%s got %v", what, err)
		}
	}
	finish := func(query url.Values, browser string) error {
		_, _, err := g.process().FinishLogin(t.Context(), query, browser)
		return err
	}
	_, err := g.visit(ann.token[:len(ann.token)-1], "hers")
	refused("a link that was cut short", err)
	query, err := g.visit(ann.token, "hers")
	if err != nil {
		t.Fatal(err)
	}
	_, err = g.visit(ann.token, "his")
	refused("a second browser", err)
	refused("a return in another browser", finish(query, "his"))
	if err := finish(url.Values{"state": query["state"], "error": {"access_denied"}}, "hers"); !errors.Is(err, oauth.ErrRefused) {
		t.Errorf("a refusal got %v", err)
	}
	if err := finish(query, "hers"); err != nil {
		t.Fatal(err)
	}
	refused("a second return", finish(query, "hers"))
	_, err = g.visit(ann.token, "hers")
	refused("a spent link", err)
	if g.lastRequest().Get("code_verifier") == "" || g.lastRequest().Get("resource") != g.config.URL {
		t.Errorf("the issuer got %v", g.lastRequest())
	}
}

func TestAUserWhoCannotFinishGetsANewLinkOrMayDecline(t *testing.T) {
	g := newPerUser(t, plainJSON)
	r := g.process()
	first := r.askAs("ann", "s__echo")
	if _, err := g.visit(first.token, "lost"); err != nil {
		t.Fatal(err)
	}
	second := r.expectLink(first.call)
	if second.token == first.token {
		t.Error("the link is still the lost browser's")
	}
	second.call.Resume.Answers = nil
	contains(t, second.resume(), "declined to sign in")

	g.opts.PublicURL = ""
	contains(t, g.process().callAs("ann", "s__echo", `{}`), "TROUPE_PUBLIC_URL")
	contains(t, g.process().callAs("", "s__echo", `{}`), "troupe login s")
}

func TestALinkWorksAtAnIssuerThatRefusesTheResource(t *testing.T) {
	g := newPerUser(t, plainJSON)
	g.refuse("invalid_target", func(r *http.Request, _ string) bool { return r.URL.Query().Has("resource") })
	ann := g.process().askAs("ann", "s__echo")
	g.signIn(ann.token)
	contains(t, ann.resume(), `{"a":1}`)
}

func TestAUsersTokenIsHiddenWithoutGrowingThePacksRedactor(t *testing.T) {
	on(t, webWays, func(t *testing.T, w way) {
		g := newPerUser(t, w)
		g.opts.Redactor = redact.New()
		r := g.process()
		ann := r.askAs("ann", "s__echo")
		g.signIn(ann.token)
		ann.resume()
		const token = "access-token-1"
		contains(t, r.callAs("ann", "s__echo", fmt.Sprintf(`{"sent":"Bearer %s"}`, token)), "Bearer [redacted]")
		if g.opts.Redactor.String(token) != token {
			t.Error("the pack's redactor has learnt it")
		}
	})
}
