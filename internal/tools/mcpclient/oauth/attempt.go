package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// The SDK's flow keeps its verifier in one process's memory, so a login by a link uses package oauth2 directly.

// clientLife is how long new logins use one registered client. An issuer may forget a client, and then tells only the browser.
const clientLife = 24 * time.Hour

// ErrRefused is wrapped by the error of a login that the user, or the issuer, turned down.
var ErrRefused = errors.New("the sign-in was refused")

// attempt is one browser's visit to an issuer.
type attempt struct {
	Browser     string `json:"browser"`
	State       string `json:"state"`
	Verifier    string `json:"verifier"`
	AuthURL     string `json:"auth_url"`
	NamesItself bool   `json:"names_itself,omitempty"` // the issuer sends iss
	NoResource  bool   `json:"no_resource,omitempty"`  // the issuer has refused the parameter
	Grant       grant  `json:"grant"`                  // all but its token
}

// sharedClient is the client that all of a server's users sign in through.
type sharedClient struct {
	grant
	Redirect string    `json:"redirect"`
	Made     time.Time `json:"made"`
}

// Begin ties a link to a browser, and returns the issuer's page for it to visit.
func (c *Credentials) Begin(ctx context.Context, l *Link, browser string) (string, error) {
	if browser == "" || !l.OpensIn(browser) {
		return "", ErrLink
	}
	old, err := c.load(ctx)
	if err != nil {
		return "", err
	}
	s, err := c.discover(ctx, old.Challenge)
	if err != nil {
		return "", err
	}
	authURL := cmp.Or(s.authority.AuthorizationEndpoint, s.authority.Issuer+"/authorize")
	if page, err := url.Parse(authURL); err != nil || page.Scheme != "https" && page.Scheme != "http" {
		return "", fmt.Errorf("its login page %q is not a web address", authURL)
	}
	g, err := c.clientAt(ctx, s, l.Address+CallbackPath)
	if err != nil {
		return "", err
	}
	g.Resource, g.Scopes = s.resource, c.scopesAt(s, old)
	l.Attempt = &attempt{
		Browser: browser, State: c.newToken(), Verifier: oauth2.GenerateVerifier(), AuthURL: authURL,
		NamesItself: s.authority.AuthorizationResponseIssParameterSupported, Grant: g,
	}
	return c.page(l), c.vault.saveLink(ctx, l)
}

// scopesAt chooses scopes as the SDK does for a login at the command line.
func (c *Credentials) scopesAt(s *site, old *grant) []string {
	advertised := strings.Fields(s.scope)
	if len(advertised) == 0 {
		advertised = s.supported
	}
	const offline = "offline_access"
	scopes := c.scopes(old, advertised)
	if slices.Contains(s.authority.ScopesSupported, offline) && !slices.Contains(scopes, offline) {
		scopes = append(scopes, offline)
	}
	return scopes
}

// clientAt returns the configured client, or else one that is registered once for many users.
func (c *Credentials) clientAt(ctx context.Context, s *site, redirect string) (grant, error) {
	key := "client " + c.serverKey()
	var known sharedClient
	if _, err := c.vault.get(ctx, key, &known); err != nil {
		return grant{}, err
	}
	if err := c.checkIssuerOfUsers(ctx, s, &known.grant); err != nil {
		return grant{}, err
	}
	byHand := "register a client there with the redirect URI " + redirect + ", and set the server's `oauth.client_id`"
	hasClient, err := c.checkAuthority(s.authority, byHand)
	if err != nil {
		return grant{}, err
	}

	g := grant{Issuer: s.authority.Issuer, TokenURL: s.authority.TokenEndpoint}
	methods := s.authority.TokenEndpointAuthMethodsSupported
	stillGood := known.Issuer == g.Issuer && known.Redirect == redirect && time.Since(known.Made) < clientLife
	switch {
	case hasClient:
		g.ClientID, g.AuthStyle = c.config.ClientID, authStyle(methods...)
	case stillGood:
		return known.grant, nil
	default:
		made, err := oauthex.RegisterClient(ctx, s.authority.RegistrationEndpoint, s.registration(redirect), c.client)
		if err != nil {
			return grant{}, fmt.Errorf("%w: %s", err, byHand)
		}
		g.ClientID, g.ClientSecret = made.ClientID, made.ClientSecret
		g.AuthStyle = authStyle(made.TokenEndpointAuthMethod)
	}
	shared := &sharedClient{grant: g, Redirect: redirect}
	if !hasClient {
		shared.Made = time.Now()
	}
	return g, c.vault.replace(ctx, key, "", shared)
}

// checkIssuerOfUsers holds a fixed client to the issuer that the users, or the operator, have signed in at.
func (c *Credentials) checkIssuerOfUsers(ctx context.Context, s *site, shared *grant) error {
	operators, err := New(c.name, c.url, &c.config, c.vault, "", nil).load(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(c.checkIssuer(s, shared), c.checkIssuer(s, operators))
}

func authStyle(methods ...string) oauth2.AuthStyle {
	switch {
	case slices.Contains(methods, "client_secret_post"):
		return oauth2.AuthStyleInParams
	case slices.Contains(methods, "client_secret_basic"):
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleAutoDetect
}

func (c *Credentials) clientOf(l *Link) *oauth2.Config {
	g := &l.Attempt.Grant
	client := &oauth2.Config{
		ClientID: g.ClientID, ClientSecret: g.ClientSecret, Scopes: g.Scopes, RedirectURL: l.Address + CallbackPath,
		Endpoint: oauth2.Endpoint{AuthURL: l.Attempt.AuthURL, TokenURL: g.TokenURL, AuthStyle: g.AuthStyle},
	}
	if g.ClientID == c.config.ClientID {
		client.ClientSecret = c.config.ClientSecret
	}
	return client
}

func (c *Credentials) page(l *Link) string {
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(l.Attempt.Verifier)}
	if !l.Attempt.NoResource {
		options = append(options, oauth2.SetAuthURLParam("resource", l.Attempt.Grant.Resource))
	}
	return c.clientOf(l).AuthCodeURL(l.Attempt.State, options...)
}

// Finish takes the query that a browser came back with, and stores the tokens. If the issuer
// must be asked another way, it returns the page for that instead. After a failure the link still works.
func (c *Credentials) Finish(ctx context.Context, l *Link, query url.Values) (again string, err error) {
	a := l.Attempt
	switch {
	case !isFrom(query, a.Grant.Issuer, a.NamesItself):
		return "", fmt.Errorf("the browser came back with an answer that is not from its issuer %s", a.Grant.Issuer)
	case query.Get("error") == invalidTarget && !a.NoResource:
		a.NoResource = true
		return c.page(l), c.vault.saveLink(ctx, l)
	case query.Get("code") == "":
		return "", fmt.Errorf("%w: %.200q", ErrRefused, query.Get("error"))
	}
	// Spending the state first lets only one of two equal requests through.
	a.State = c.newToken()
	if err := c.vault.saveLink(ctx, l); err != nil {
		return "", err
	}

	ctx = context.WithoutCancel(ctx) // the code works once
	requestCtx, cancel := c.tokenRequest(ctx)
	defer cancel()
	a.Grant.Token, err = c.clientOf(l).Exchange(requestCtx, query.Get("code"),
		oauth2.VerifierOption(a.Verifier), oauth2.SetAuthURLParam("resource", a.Grant.Resource))
	if isWrongClient(err) {
		return "", fmt.Errorf("%w: %s", err, checkClient)
	}
	if err != nil {
		return "", err
	}
	if err := c.replace(ctx, &a.Grant); err != nil {
		return "", err
	}
	return "", c.vault.delete(ctx, c.vault.scope, linkKey(l.Token))
}
