package oauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/troupe/troupe/store"
)

const loginTimeout = 10 * time.Minute

// Login has a person authorize troupe in a browser, and stores the tokens. header is the
// server's challenge to a request without a token, if it sent one.
func (c *Credentials) Login(ctx context.Context, header []string, open func(url string)) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	if c.config.Grant == clientCredentials {
		return c.authorizeMachine(ctx, header)
	}
	if c.records == nil {
		return errors.New("there is no store to keep the tokens in")
	}
	old, err := c.load(ctx)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", c.config.Port))
	if err != nil {
		return fmt.Errorf("listening for the browser's return: %w", err)
	}
	defer listener.Close()

	g := new(grant)
	config := c.flow(listener, old, g, open)
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return err
	}
	if len(header) == 0 {
		header = old.Challenge
	}
	if err := c.authorize(ctx, handler.Authorize, header); err != nil {
		if c.config.ClientID == "" && strings.Contains(err.Error(), "regist") {
			return fmt.Errorf("%w: register a client there, and set the server's `oauth` client id and port", err)
		}
		return err
	}
	c.token.Store(g.Token)
	return c.replace(ctx, g)
}

// flow configures the SDK's authorization code flow to fill in g.
func (c *Credentials) flow(listener net.Listener, old, g *grant, open func(url string)) *auth.AuthorizationCodeHandlerConfig {
	config := &auth.AuthorizationCodeHandlerConfig{
		Client:                c.client,
		RedirectURL:           "http://" + listener.Addr().String() + "/callback",
		RequestRefreshToken:   true,
		AcceptUnadvertisedIss: true,
		ScopeFilter:           func(advertised []string) []string { return c.scopes(advertised, old) },
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			page, err := url.Parse(args.URL)
			if err != nil || page.Scheme != "https" && page.Scheme != "http" {
				return nil, fmt.Errorf("its login page %q is not a web address", args.URL)
			}
			g.Resource = page.Query().Get("resource")
			return awaitBrowser(ctx, listener, page.Query().Get("state"), func() { open(args.URL) })
		},
		NewTokenSource: func(_ context.Context, used *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			g.Token, g.ClientID, g.Scopes = token, used.ClientID, used.Scopes
			g.TokenURL, g.AuthStyle = used.Endpoint.TokenURL, used.Endpoint.AuthStyle
			if used.ClientSecret != c.config.ClientSecret {
				g.ClientSecret = used.ClientSecret
			}
			return oauth2.StaticTokenSource(token), nil
		},
	}
	if c.config.ClientID != "" && !strings.HasPrefix(c.config.ClientID, "https://") || c.config.ClientSecret != "" {
		config.PreregisteredClient = c.fixedClient()
		return config
	}
	if c.config.ClientID != "" {
		config.ClientIDMetadataDocumentConfig = &auth.ClientIDMetadataDocumentConfig{URL: c.config.ClientID}
	}
	config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
		ClientName: "troupe", RedirectURIs: []string{config.RedirectURL},
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}}
	return config
}

// scopes returns what to ask for: exactly what is configured, or else what the server advertises,
// what it last found lacking, and what was granted before.
func (c *Credentials) scopes(advertised []string, old *grant) []string {
	if len(c.config.Scopes) > 0 {
		return slices.Clone(c.config.Scopes)
	}
	scopes := slices.Concat(advertised, strings.Fields(parameter(old.Challenge, "scope")), old.Scopes)
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// replace stores g, whatever other processes have written meanwhile.
func (c *Credentials) replace(ctx context.Context, g *grant) error {
	for {
		current, err := c.load(ctx)
		if err != nil {
			return err
		}
		g.version = current.version
		if err := c.save(ctx, g); !errors.Is(err, store.ErrExists) {
			return err
		}
	}
}

// awaitBrowser returns the first redirect that carries this login's state.
func awaitBrowser(ctx context.Context, listener net.Listener, state string, open func()) (*auth.AuthorizationResult, error) {
	redirects := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: requestTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the login that troupe is waiting for.", http.StatusBadRequest)
			return
		}
		select {
		case redirects <- r.URL.Query():
		default:
		}
		_, _ = io.WriteString(w, "You can close this page and go back to troupe.\n")
	})}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // lets the page reach the browser
		server.Close()
	}()
	open()
	select {
	case query := <-redirects:
		if query.Get("code") == "" {
			return nil, fmt.Errorf("it was refused: %q", strings.TrimSpace(query.Get("error")+" "+query.Get("error_description")))
		}
		return &auth.AuthorizationResult{Code: query.Get("code"), State: state, Iss: query.Get("iss")}, nil
	case <-time.After(loginTimeout):
		return nil, fmt.Errorf("the browser did not come back within %v", loginTimeout)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
