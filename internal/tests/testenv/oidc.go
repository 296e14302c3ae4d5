package testenv

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// What a pack says of the Provider, beside its Issuer and roles_claim: groups.
const (
	OIDCAudience = "https://troupe.test"
	OIDCClient   = "page" // public, with PKCE
)

// Provider is npm's oidc-provider on loopback. Its sign-in page has the field input[name=login] and the
// button Continue, and takes any name. The claim groups makes mia a manager, root an admin and eve one of everyone.
type Provider struct {
	Issuer string
	// Stop takes it down. Start brings it back, with a new key.
	Stop func()

	t    testing.TB
	args []string
}

// OIDC starts a Provider that lasts as long as the test. It redirects to http://127.0.0.1/ and
// to the given loopback addresses, each on any port.
func OIDC(t testing.TB, redirects ...string) *Provider {
	t.Helper()
	if _, err := os.Stat(filepath.Join(NodeModules(t), "oidc-provider")); err != nil {
		Missing(t, "npm's oidc-provider", "npm install what .ci/package.json lists")
	}
	p := &Provider{Issuer: "http://" + FreeAddr(t), t: t}
	script := filepath.Join(Root(t), "internal/tests/testenv/testdata/oidc/provider.ts")
	p.args = append(append(TypeScript(t, script), p.Issuer), redirects...)
	p.Start()
	return p
}

// Start starts a Provider that has been stopped.
func (p *Provider) Start() {
	p.t.Helper()
	stop, err := Serve(p.Issuer+"/.well-known/openid-configuration", os.Environ(), "node", p.args...)
	if err != nil {
		p.t.Fatal(err)
	}
	p.Stop = sync.OnceFunc(stop)
	p.t.Cleanup(p.Stop)
}

// Token returns a person's access token. Settings come as name, value: its audience, or the seconds that it lasts.
func (p *Provider) Token(name string, settings ...string) string {
	p.t.Helper()
	query := url.Values{"name": {name}}
	for i := 0; i < len(settings); i += 2 {
		query.Set(settings[i], settings[i+1])
	}
	resp, err := http.Get(p.Issuer + "/test/token?" + query.Encode())
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	token, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		p.t.Fatalf("no token for %s: %v %s", name, err, token)
	}
	return string(token)
}
