package mcpclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/tools/mcpclient/oauth"
	"github.com/troupe/troupe/tool"
)

// Login has the operator authorize troupe at a remote server, and stores the tokens. It calls
// open with the page to visit, and returns once the browser has come back from it.
func (p *Pool) Login(ctx context.Context, name string, open func(url string)) error {
	s, err := p.find(name)
	if err != nil {
		return err
	}
	if !s.takesLogin() {
		return fmt.Errorf("server %q takes no login: that needs a url, and no Authorization header", name)
	}
	// A request without a token draws the challenge that says where to log in.
	var challenge oauth.Challenged
	session, err := s.operator.connect(ctx, &challenge)
	if err == nil {
		session.retire()
	} else if !errors.Is(err, ErrLogin) {
		return fmt.Errorf("server %q: %w", name, err)
	}
	if err := s.operator.credentials.Login(ctx, challenge.Header(), open); err != nil {
		return fmt.Errorf("logging in to %q: %w", name, err)
	}
	s.operator.changed()
	return nil
}

// LogoutAll deletes every login of the pack, the operator's and the users'. It needs no key.
func (p *Pool) LogoutAll(ctx context.Context) error { return p.vault.Reset(ctx) }

// Link is a user's login that waits for them.
type Link = oauth.Link

// ServesAt gives the address for links, if Options has no PublicURL.
func (p *Pool) ServesAt(address string) { p.address.Store(&address) }

// FindLink returns the link that has a token, or oauth.ErrLink.
func (p *Pool) FindLink(ctx context.Context, token string) (*Link, error) {
	return p.vault.FindLink(ctx, token)
}

// BeginLogin ties a link to a browser, and returns the page of the server's issuer.
func (p *Pool) BeginLogin(ctx context.Context, link *Link, browser string) (page string, err error) {
	credentials, err := p.credentialsOf(link)
	if err != nil {
		return "", err
	}
	return credentials.Begin(ctx, link, browser)
}

// FinishLogin takes the query that a browser came back with, and stores the tokens of the link's user.
// If it returns a page, the login is not finished, and the browser must go there.
func (p *Pool) FinishLogin(ctx context.Context, query url.Values, browser string) (link *Link, page string, err error) {
	link, err = p.vault.FindReturn(ctx, query.Get("state"), browser)
	if err != nil {
		return nil, "", err
	}
	credentials, err := p.credentialsOf(link)
	if err != nil {
		return nil, "", err
	}
	page, err = credentials.Finish(ctx, link, query)
	return link, page, err
}

func (p *Pool) credentialsOf(link *Link) (*oauth.Credentials, error) {
	s, err := p.find(link.Server)
	if err != nil || !s.perUserLogin {
		return nil, oauth.ErrLink // the pack has changed
	}
	return s.credentials(link.Account), nil
}

// SignInKey is the key of the question that asks a user to sign in to a server.
func SignInKey(server string) string { return policy.Join(server, policy.SignIn) }

// withSignIn returns the catalog of a server with a login for each user. Most such servers list nothing
// to a stranger, so it has a tool of troupe's own with which the model can ask the user to sign in.
// That is always there, since its call is resumed after the login.
func (s *server) withSignIn(old, next *state) *catalog {
	switch {
	case s.wantsSignIn(next.err) && old.catalog != noTools:
		return old.catalog // the login has run out, and a call of any tool asks for another
	case s.fault(next) != nil:
		return noTools
	}
	cat := &catalog{specs: slices.Clone(next.catalog.specs), how: map[string]calling{}, notes: next.catalog.notes}
	maps.Copy(cat.how, next.catalog.how)
	description := "Asks the user to sign in to %s. Its other tools ask by themselves when they need that."
	if next.err != nil {
		description = "Asks the user to sign in to %s. Its tools appear once they have, so call this if the task needs them."
	}
	cat.specs = append(cat.specs, tool.Spec{
		Name: policy.SignIn, Description: fmt.Sprintf(description, s.Name),
		Input: json.RawMessage(`{"type":"object","properties":{}}`), ReadOnly: true,
	})
	return cat
}

// reloadLogin gives up a session whose login has been made or deleted elsewhere.
func (in *instance) reloadLogin(ctx context.Context) {
	if !in.credentials.Reload(ctx) {
		return
	}
	if session := in.state.Load().session; session != nil {
		session.retire()
	}
	in.changed()
}

// signIn runs troupe's own tool.
func (in *instance) signIn(ctx context.Context) (*tool.Result, error) {
	token, err := in.credentials.Token(ctx)
	if err == nil && token == "" {
		err = ErrLogin
	}
	if err != nil {
		return nil, unsentError{err}
	}
	return tool.Text(fmt.Sprintf("The user is signed in to %s.", in.server.Name)), nil
}

// askToSignIn parks a call until its user has signed in. With again, they were asked before.
func (in *instance) askToSignIn(ctx context.Context, tc *tool.Call, p *parked, again bool) (*tool.Result, error) {
	s := in.server
	address := s.pool.opts.PublicURL
	if served := s.pool.address.Load(); served != nil {
		address = cmp.Or(address, *served)
	}
	switch {
	case address == "" && in.account == "":
		return nil, fmt.Errorf("%w: server %q: %w: run `troupe login %[2]s`", tool.ErrNotStarted, s.Name, ErrLogin)
	case address == "":
		return nil, fmt.Errorf("%w: server %q: %w, and there is no address for the link: "+
			"set TROUPE_PUBLIC_URL to that of `troupe serve`", tool.ErrNotStarted, s.Name, ErrLogin)
	}
	link, err := in.credentials.Link(ctx, strings.TrimRight(address, "/"), tc.User, again)
	if err != nil {
		return nil, fmt.Errorf("%w: server %q: %w", tool.ErrNotStarted, s.Name, err)
	}
	p.SigningIn = true
	question := tool.Question{Key: SignInKey(s.Name), Message: fmt.Sprintf("Sign in to %s to go on.", s.Name), URL: link}
	return p.pending(0, []tool.Question{question}), nil
}

// learn is told of each token that the instance sends.
func (in *instance) learn(token string) {
	cmp.Or(in.ownTokens, in.server.pool.opts.Redactor).Rotate(in.server.Name, token)
}

// hide takes a user's own tokens out of what their server has sent.
func (in *instance) hide(data []byte) []byte {
	switch {
	case in.ownTokens == nil:
	case json.Valid(data):
		data, _ = in.ownTokens.JSON(data)
	default:
		data = []byte(in.ownTokens.String(string(data)))
	}
	return data
}

func isSignIn(pending *tool.Pending) bool { return as[parked](pending.State).SigningIn }
