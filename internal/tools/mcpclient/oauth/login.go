package oauth

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

const registerByHand = "register a client there, and set the server's `oauth.client_id` and `oauth.port`"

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
	if err := c.vault.Ready(ctx); err != nil {
		return err
	}
	old, err := c.load(ctx)
	if err != nil {
		return err
	}
	if len(header) == 0 {
		header = old.Challenge
	}
	s, err := c.discover(ctx, header)
	if err != nil {
		return err
	}
	if err := c.checkIssuer(s, old); err != nil {
		return err
	}
	listener, redirects, err := c.listen()
	if err != nil {
		return fmt.Errorf("listening for the browser's return: %w", err)
	}
	defer listener.Close()

	l := &login{Credentials: c, site: s, old: old, listener: listener, open: open}
	if err := l.run(ctx, redirects); err != nil {
		return err
	}
	c.token.Store(l.granted.Token)
	return c.replace(ctx, &l.granted)
}

// listen opens the loopback port, and returns the redirect URIs that lead to it, the best first.
func (c *Credentials) listen() (net.Listener, []string, error) {
	if c.config.RedirectURI != "" {
		redirect, err := url.Parse(c.config.RedirectURI)
		if err != nil {
			return nil, nil, err
		}
		listener, err := net.Listen("tcp", "127.0.0.1:"+redirect.Port())
		return listener, []string{c.config.RedirectURI}, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(c.config.Port))
	if err != nil {
		return nil, nil, err
	}
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	// RFC 8252 prefers the address, but some issuers register only the name.
	return listener, []string{"http://127.0.0.1:" + port + "/callback", "http://localhost:" + port + "/callback"}, nil
}

// login is one authorization code flow.
type login struct {
	*Credentials
	site     *site
	old      *grant
	listener net.Listener
	open     func(url string)

	opened  bool // it got as far as the browser, so it has a client
	granted grant
}

// run tries each redirect URI until the issuer registers a client with it.
func (l *login) run(ctx context.Context, redirects []string) error {
	hasClient, err := l.checkAuthority(l.site.authority, registerByHand)
	if err != nil {
		return err
	}

	var refusal error
	for _, redirect := range redirects {
		handler, err := auth.NewAuthorizationCodeHandler(l.handlerConfig(redirect))
		if err != nil {
			return err
		}
		err = l.site.authorize(ctx, handler.Authorize)
		if isWrongClient(err) && hasClient {
			return fmt.Errorf("%w: %s", err, checkClient)
		}
		if err == nil || l.opened || hasClient {
			return err
		}
		refusal = err
	}
	return fmt.Errorf("%w: %s", refusal, registerByHand)
}

// checkAuthority reports whether the configured client will do at an issuer, or else one can be registered.
func (c *Credentials) checkAuthority(authority *oauthex.AuthServerMeta, byHand string) (hasClient bool, err error) {
	hasClient = c.config.hasFixedClient() || c.config.ClientID != "" && authority.ClientIDMetadataDocumentSupported
	switch {
	case authority.AuthorizationEndpoint != "" && !slices.Contains(authority.CodeChallengeMethodsSupported, "S256"):
		return false, fmt.Errorf("its issuer %s does not offer PKCE with S256, which MCP requires", authority.Issuer)
	case !hasClient && authority.RegistrationEndpoint == "":
		return false, fmt.Errorf("its issuer %s does not let troupe register itself: %s", authority.Issuer, byHand)
	}
	return hasClient, nil
}

func (s *site) registration(redirect string) *oauthex.ClientRegistrationMetadata {
	return &oauthex.ClientRegistrationMetadata{
		ClientName:              "troupe",
		RedirectURIs:            []string{redirect},
		GrantTypes:              []string{"authorization_code", "refresh_token"},
		ResponseTypes:           []string{"code"},
		TokenEndpointAuthMethod: methodAmong(s.authority.TokenEndpointAuthMethodsSupported),
	}
}

// methodAmong returns the way of authenticating to register for. Naming none means client_secret_basic,
// which an issuer may register and then refuse, as the TypeScript SDK's does.
func methodAmong(supported []string) string {
	if slices.Contains(supported, "client_secret_basic") {
		return ""
	}
	for _, method := range []string{"client_secret_post", "none"} {
		if slices.Contains(supported, method) {
			return method
		}
	}
	return ""
}

func (l *login) handlerConfig(redirect string) *auth.AuthorizationCodeHandlerConfig {
	config := &auth.AuthorizationCodeHandlerConfig{
		Client:                   l.client,
		RedirectURL:              redirect,
		RequestRefreshToken:      true,
		AcceptUnadvertisedIss:    true,
		ScopeFilter:              func(advertised []string) []string { return l.scopes(l.old, advertised) },
		AuthorizationCodeFetcher: l.fetchCode,
		NewTokenSource:           l.keep,
	}
	if l.config.hasFixedClient() {
		config.PreregisteredClient = l.fixedClient(l.site)
		return config
	}
	if l.config.ClientID != "" {
		config.ClientIDMetadataDocumentConfig = &auth.ClientIDMetadataDocumentConfig{URL: l.config.ClientID}
	}
	config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: l.site.registration(redirect)}
	return config
}

// scopes returns what to ask for: exactly what is configured, or else what the server advertises,
// what it last found lacking, and what was granted before.
func (c *Credentials) scopes(old *grant, advertised []string) []string {
	if len(c.config.Scopes) > 0 {
		return slices.Clone(c.config.Scopes)
	}
	scopes := slices.Concat(advertised, strings.Fields(parameter(old.Challenge, "scope")), old.Scopes)
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

func (l *login) fetchCode(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
	l.opened = true
	page, err := url.Parse(args.URL)
	if err != nil || page.Scheme != "https" && page.Scheme != "http" {
		return nil, fmt.Errorf("its login page %q is not a web address", args.URL)
	}
	l.granted.Resource = page.Query().Get("resource")
	query, err := l.awaitBrowser(ctx, page)
	switch {
	case err != nil:
		return nil, err
	case query.Get("code") != "": // the SDK checks its iss
		return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
	case !l.fromIssuer(query):
		return nil, fmt.Errorf("the browser came back with an answer that is not from its issuer %s",
			l.site.authority.Issuer)
	}
	return nil, fmt.Errorf("it was refused: %q", strings.TrimSpace(query.Get("error")+" "+query.Get("error_description")))
}

// fromIssuer makes the check of RFC 9207, before which an error may be neither shown nor acted on.
func (l *login) fromIssuer(redirect url.Values) bool {
	return isFrom(redirect, l.site.authority.Issuer, l.site.authority.AuthorizationResponseIssParameterSupported)
}

func isFrom(redirect url.Values, issuer string, namesItself bool) bool {
	if !redirect.Has("iss") {
		return !namesItself
	}
	return redirect.Get("iss") == issuer
}

// keep notes all that a refresh will need.
func (l *login) keep(_ context.Context, used *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
	g := &l.granted
	g.Token, g.ClientID, g.Scopes = token, used.ClientID, used.Scopes
	g.Issuer, g.TokenURL, g.AuthStyle = l.site.authority.Issuer, used.Endpoint.TokenURL, used.Endpoint.AuthStyle
	if used.ClientSecret != l.config.ClientSecret {
		g.ClientSecret = used.ClientSecret
	}
	return oauth2.StaticTokenSource(token), nil
}
