// Package oauth gets, keeps and renews the tokens of one remote MCP server.
//
// A person signs in at the command line with [Credentials.Login], or through a server by a [Link].
// Everything else either works unattended or fails at once with [ErrLogin].
package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth/extauth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// Config says how troupe identifies itself. With none, it registers a client at login.
type Config struct {
	ClientID     string // a fixed client, or the https URL of a client metadata document
	ClientSecret string
	Scopes       []string // in place of those that the server advertises
	Port         int      // of the loopback redirect; zero picks a free one
	RedirectURI  string   // the whole loopback redirect, in place of Port
	Issuer       string   // the only one to use; by default a fixed client keeps to its first
	Grant        string   // authorization_code (the default) or client_credentials
	PerUser      bool     // each user signs in for themselves
}

// ErrLogin is wrapped by an error that only a new login can mend.
var ErrLogin = errors.New("it needs a login")

const (
	clientCredentials = "client_credentials"
	challengeHeader   = "Www-Authenticate"
	requestTimeout    = 20 * time.Second
)

// Credentials are safe for concurrent use, also by processes that share a store.
type Credentials struct {
	name, url string
	config    Config
	vault     *Vault
	account   string // whose they are; empty is the operator's
	client    *http.Client

	token   atomic.Pointer[oauth2.Token] // nil until the store is read, and empty if it had none
	busy    chan struct{}                // held to change the token
	machine *extauth.ClientCredentialsHandler
}

// New returns an account's credentials for the server called name. config may be nil.
func New(name, url string, config *Config, vault *Vault, account string, transport http.RoundTripper) *Credentials {
	return &Credentials{
		name: name, url: url, config: *cmp.Or(config, new(Config)),
		vault: vault, account: account,
		client: &http.Client{Transport: optionalResource{transport}, Timeout: requestTimeout},
		busy:   make(chan struct{}, 1),
	}
}

// IsChallenge reports whether a response asks for a token, or for one with more scopes.
func IsChallenge(resp *http.Response) bool {
	if resp.StatusCode == http.StatusForbidden {
		return parameter(resp.Header[challengeHeader], "error") == "insufficient_scope"
	}
	return resp.StatusCode == http.StatusUnauthorized
}

// parameter returns a parameter of the Bearer challenge, or else of another.
func parameter(header []string, name string) string {
	var other string
	challenges, _ := oauthex.ParseWWWAuthenticate(header) // a garbled one has no parameters
	for _, c := range challenges {
		if c.Scheme == "bearer" && c.Params[name] != "" {
			return c.Params[name]
		}
		other = cmp.Or(other, c.Params[name])
	}
	return other
}

func usable(token *oauth2.Token) bool {
	return token != nil && (token.AccessToken == "" || token.Valid())
}

// Token returns the access token to send, or nothing if there is none yet.
func (c *Credentials) Token(ctx context.Context) (string, error) {
	if token := c.token.Load(); usable(token) {
		return token.AccessToken, nil
	}
	if err := c.lock(ctx); err != nil {
		return "", err
	}
	defer c.unlock()
	token := c.token.Load()
	if !usable(token) {
		var err error
		token, err = c.fetch(ctx, "")
		if err != nil {
			return "", err
		}
		c.token.Store(token)
	}
	return token.AccessToken, nil
}

// Renew replaces the token that resp refused.
func (c *Credentials) Renew(ctx context.Context, refused string, resp *http.Response) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	if token := c.token.Load(); token != nil && token.AccessToken != "" && token.AccessToken != refused {
		return nil // another call has renewed it
	}
	header := resp.Header[challengeHeader]
	if c.config.Grant == clientCredentials {
		return c.authorizeMachine(ctx, header)
	}
	spent := refused
	if resp.StatusCode == http.StatusForbidden {
		spent = "" // a refresh adds no scope, though a login elsewhere may have
	}
	token, err := c.fetch(ctx, spent)
	if err != nil {
		return err
	}
	c.token.Store(token)
	if token.AccessToken != "" && token.AccessToken != refused {
		return nil
	}
	c.remember(ctx, header)
	if resp.StatusCode == http.StatusForbidden {
		return fmt.Errorf("%w for the scope %q: run `troupe login %s`", ErrLogin, parameter(header, "scope"), c.name)
	}
	return fmt.Errorf("%w: run `troupe login %s`, or give it a key in `headers`", ErrLogin, c.name)
}

// fetch returns a valid token other than spent, or an empty one if that takes a challenge or a login.
func (c *Credentials) fetch(ctx context.Context, spent string) (*oauth2.Token, error) {
	switch c.config.Grant {
	case "", "authorization_code":
		return c.stored(ctx, spent)
	case clientCredentials:
		if c.machine != nil {
			if source, _ := c.machine.TokenSource(ctx); source != nil {
				return source.Token()
			}
		}
		return new(oauth2.Token), nil
	}
	return nil, fmt.Errorf("the OAuth grant %q is not authorization_code or client_credentials", c.config.Grant)
}

func (c *Credentials) lock(ctx context.Context) error {
	select {
	case c.busy <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Credentials) unlock() { <-c.busy }

// Challenged stands in for credentials, sends no token, and keeps the challenge that this draws.
type Challenged struct{ header atomic.Value }

// Token returns none.
func (*Challenged) Token(context.Context) (string, error) { return "", nil }

// Renew keeps the challenge and fails with ErrLogin.
func (c *Challenged) Renew(_ context.Context, _ string, resp *http.Response) error {
	c.header.Store(resp.Header[challengeHeader])
	return ErrLogin
}

// Header returns the challenge, if one came.
func (c *Challenged) Header() []string {
	header, _ := c.header.Load().([]string)
	return header
}
