package oauth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/troupe/troupe/store"
)

const (
	lease    = requestTimeout + 10*time.Second // after which a refresher counts as dead
	lockPoll = 50 * time.Millisecond
)

// grant is what the store keeps of a login.
type grant struct {
	version int64

	Token *oauth2.Token `json:"token,omitempty"`

	Issuer       string           `json:"issuer,omitempty"`
	TokenURL     string           `json:"token_url,omitempty"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style,omitempty"`
	ClientID     string           `json:"client_id,omitempty"`
	ClientSecret string           `json:"client_secret,omitempty"` // only a registered client's
	Resource     string           `json:"resource,omitempty"`
	Scopes       []string         `json:"scopes,omitempty"`

	Challenge   []string  `json:"challenge,omitempty"` // the last that took a login, for the next one
	LockedUntil time.Time `json:"locked_until,omitzero"`
}

func (g *grant) holds() (secret, token bool) {
	return g.Token != nil || g.ClientSecret != "", g.Token != nil
}

// serverKey holds the server's address, so that a token never goes to another that takes its name.
func (c *Credentials) serverKey() string {
	return fmt.Sprintf("%s %x", c.name, sha256.Sum256([]byte(c.url)))
}

func (c *Credentials) key() string {
	if c.account == "" {
		return c.serverKey()
	}
	return c.serverKey() + " " + tag(c.account)
}

func (c *Credentials) load(ctx context.Context) (g *grant, err error) {
	g = new(grant)
	if c.account == "" {
		err = c.vault.migrate(ctx, c.key())
	}
	if err == nil {
		g.version, err = c.vault.get(ctx, c.key(), g)
	}
	if err != nil {
		return nil, fmt.Errorf("reading its login: %w", err)
	}
	return g, nil
}

// save fails with store.ErrExists if another process has written since g was read.
func (c *Credentials) save(ctx context.Context, g *grant) error {
	version, err := c.vault.put(ctx, c.key(), c.account, g, g.version)
	if err != nil {
		return fmt.Errorf("storing its login: %w", err)
	}
	g.version = version
	return nil
}

// replace stores g, whatever other processes have written meanwhile.
func (c *Credentials) replace(ctx context.Context, g *grant) error {
	if err := c.vault.replace(ctx, c.key(), c.account, g); err != nil {
		return fmt.Errorf("storing its login: %w", err)
	}
	return nil
}

// Reload reports whether another process has stored or deleted the login since this one read it.
// If so, the next request reads it again.
func (c *Credentials) Reload(ctx context.Context) (changed bool) {
	held := c.token.Load()
	if held == nil {
		return false
	}
	stored, _, err := c.vault.peek(ctx, c.key())
	return err == nil && stored.HasToken != (held.AccessToken != "") && c.token.CompareAndSwap(held, nil)
}

// remember leaves a challenge for the next login, which may not draw the same one.
func (c *Credentials) remember(ctx context.Context, header []string) {
	g, err := c.load(ctx)
	if err == nil && c.vault.records != nil && !slices.Equal(g.Challenge, header) && time.Now().After(g.LockedUntil) {
		g.Challenge = header
		_ = c.save(ctx, g) // the next refusal tries again
	}
}

// stored returns the stored token, refreshed if it is spent or has expired. A refresh token may
// work only once, so one process refreshes under a lock and the others wait for what it stores.
func (c *Credentials) stored(ctx context.Context, spent string) (*oauth2.Token, error) {
	for {
		g, err := c.load(ctx)
		switch {
		case err != nil:
			return nil, err
		case c.config.Issuer != "" && g.Issuer != "" && !sameIssuer(g.Issuer, c.config.Issuer):
			return new(oauth2.Token), nil // the configured secret must not go to the issuer of that login
		case g.Token.Valid() && g.Token.AccessToken != spent:
			return g.Token, nil
		case g.Token == nil || g.Token.RefreshToken == "":
			return new(oauth2.Token), nil
		case time.Now().After(g.LockedUntil):
			g.LockedUntil = time.Now().Add(lease)
			err := c.save(ctx, g)
			if err == nil {
				// Giving up half way would lose the only token that still works.
				return c.refresh(context.WithoutCancel(ctx), g)
			}
			if !errors.Is(err, store.ErrExists) {
				return nil, err
			}
		}
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// refresh spends the refresh token, stores the outcome and releases the lock.
func (c *Credentials) refresh(ctx context.Context, g *grant) (*oauth2.Token, error) {
	// Of the oauth2 package's requests, only this kind can name the resource, as MCP requires.
	request := clientcredentials.Config{
		ClientID: g.ClientID, ClientSecret: g.ClientSecret, TokenURL: g.TokenURL, AuthStyle: g.AuthStyle,
		EndpointParams: url.Values{
			"grant_type": {"refresh_token"}, "refresh_token": {g.Token.RefreshToken}, "resource": {g.Resource},
		},
	}
	if g.ClientID == c.config.ClientID {
		request.ClientSecret = cmp.Or(g.ClientSecret, c.config.ClientSecret)
	}
	requestCtx, cancel := c.tokenRequest(ctx)
	defer cancel()
	token, err := request.Token(requestCtx)
	switch {
	case err == nil:
		g.Token = token
	case isWrongClient(err) && g.ClientID == c.config.ClientID:
		err = fmt.Errorf("%w: %s", err, checkClient) // the other processes may have it right
	case isRevoked(err):
		g.Token = nil
		token, err = new(oauth2.Token), nil
	}
	releaseErr := c.release(ctx, g)
	if err := cmp.Or(err, releaseErr); err != nil {
		return nil, fmt.Errorf("refreshing its token: %w", err)
	}
	return token, nil
}

// tokenRequest returns the context of a request for a token. It follows no redirect, since it carries secrets.
func (c *Credentials) tokenRequest(ctx context.Context) (context.Context, context.CancelFunc) {
	client := *c.client
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, &client), requestTimeout)
}

// release stores g without its lock. It tries for as long as the lock lasts, since g may hold
// the only refresh token that works.
func (c *Credentials) release(ctx context.Context, g *grant) error {
	until := g.LockedUntil
	g.LockedUntil = time.Time{}
	for {
		err := c.save(ctx, g)
		if errors.Is(err, store.ErrExists) {
			return nil // a login meanwhile stands
		}
		if err == nil || time.Now().After(until) {
			return err
		}
		time.Sleep(lockPoll)
	}
}

const checkClient = "check oauth.client_id and oauth.client_secret"

func isWrongClient(err error) bool {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	return ok && refusal.ErrorCode == "invalid_client"
}

func isRevoked(err error) bool {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok || slices.Contains([]string{"temporarily_unavailable", "server_error", "slow_down"}, refusal.ErrorCode) {
		return false
	}
	return strings.HasPrefix(refusal.ErrorCode, "invalid_") || refusal.ErrorCode == "unauthorized_client" ||
		refusal.Response.StatusCode == http.StatusBadRequest || refusal.Response.StatusCode == http.StatusUnauthorized
}
