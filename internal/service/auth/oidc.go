package auth

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/userid"
)

// rediscoverAfter bounds how long a key is trusted once its provider has withdrawn it.
const rediscoverAfter = 15 * time.Minute

// algorithms are those with a public key. A provider's own list is of its ID tokens alone.
var algorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
}

// Provider accepts the tokens of an OpenID Connect provider. It asks the provider for nothing
// until a token needs it, so a server starts, and serves the pack's users, while the provider is down.
type Provider struct {
	config    *pack.OIDC
	packUsers []string
	publicURL string

	// unsigned checks all but the signature. It needs no key, and so can say why a foreign token is refused.
	unsigned  *oidc.IDTokenVerifier
	documents documents
	latest    atomic.Pointer[discovery]
}

// discovery is what a provider has said of itself.
type discovery struct {
	verifier *oidc.IDTokenVerifier
	endpoint oauth2.Endpoint
	keysURL  string
	made     time.Time
}

func newProvider(p *pack.Pack) *Provider {
	config := p.Provider()
	provider := &Provider{
		config:    config,
		publicURL: strings.TrimSuffix(p.Getenv("TROUPE_PUBLIC_URL"), "/"),
		documents: documents{byURL: map[string]*document{}},
		unsigned: oidc.NewVerifier(config.Issuer, nil, &oidc.Config{
			ClientID: config.Audience, SupportedSigningAlgs: algorithms, InsecureSkipSignatureCheck: true,
		}),
	}
	for name := range p.Users {
		provider.packUsers = append(provider.packUsers, name)
	}
	return provider
}

func (p *Provider) discover(ctx context.Context) (*discovery, error) {
	last := p.latest.Load()
	if last != nil && time.Since(last.made) < rediscoverAfter {
		return last, nil
	}
	ctx = oidc.ClientContext(ctx, &http.Client{Transport: &p.documents})
	found, err := oidc.NewProvider(ctx, p.config.Issuer)
	var metadata struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err == nil {
		err = found.Claims(&metadata)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	fresh := &discovery{
		verifier: found.Verifier(&oidc.Config{ClientID: p.config.Audience, SupportedSigningAlgs: algorithms}),
		endpoint: found.Endpoint(),
		keysURL:  metadata.KeysURL,
		made:     time.Now(),
	}
	p.latest.Store(fresh)
	return fresh, nil
}

func unavailable(cause error) error {
	return service.Refuse(service.ProviderUnavailable, "the identity provider cannot be used just now: %.300v", cause)
}

func badToken(format string, args ...any) error {
	return service.Refuse(service.Unauthorized, format, args...)
}

// identify names the holder of a token.
func (p *Provider) identify(ctx context.Context, raw string) (service.User, error) {
	_, err := p.unsigned.Verify(ctx, raw)
	if expired, ok := errors.AsType[*oidc.TokenExpiredError](err); ok {
		return service.User{}, badToken("the token expired at %s: sign in again", expired.Expiry.UTC().Format(time.RFC3339))
	}
	if err != nil {
		return service.User{}, badToken("the token is refused: %.300s", strings.TrimPrefix(err.Error(), "oidc: "))
	}
	found, err := p.discover(ctx)
	if err != nil {
		return service.User{}, err
	}
	token, err := found.verifier.Verify(ctx, raw)
	if err != nil {
		if down := p.documents.failure(found.keysURL); down != nil { // the key may be a new one
			return service.User{}, unavailable(down)
		}
		return service.User{}, badToken("the token is not signed by a key of %s", p.config.Issuer)
	}

	var claims map[string]any
	if token.Claims(&claims) != nil || service.CheckName(token.Subject) != nil {
		return service.User{}, badToken("the token's sub does not name a user")
	}
	roles := p.rolesIn(claims)
	return service.User{
		Name:  userid.Join(p.config.Issuer, token.Subject, p.packUsers),
		Roles: roles,
		Guest: len(roles) == 0,
	}, nil
}

// rolesIn reads the roles claim, which is a list or a single role.
func (p *Provider) rolesIn(claims map[string]any) (roles []string) {
	if p.config.RolesClaim == "" {
		return nil
	}
	claim := claimAt(claims, p.config.RolesClaim)
	values, isList := claim.([]any)
	if !isList {
		values = []any{claim}
	}
	for _, value := range values {
		role, _ := value.(string)
		counts := p.config.Roles == nil || slices.Contains(p.config.Roles, role)
		if counts && role != "" && role != service.RoleGuest {
			roles = append(roles, role)
		}
	}
	return roles
}

// claimAt finds a claim by its name, which may be a URL, or else by a path such as realm_access.roles.
func claimAt(claims map[string]any, path string) any {
	if claim, found := claims[path]; found {
		return claim
	}
	first, rest, _ := strings.Cut(path, ".")
	inner, nested := claims[first].(map[string]any)
	if !nested {
		return nil
	}
	return claimAt(inner, rest)
}
