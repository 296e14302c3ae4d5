package oauth

import (
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A server says who its issuer is, so a server that is taken over could name one that collects
// secrets. A fixed client therefore belongs to one issuer: the configured one, or else the first
// that gave it a token.

// hasFixedClient reports whether the client was registered by hand. A metadata document's URL suits any issuer.
func (c Config) hasFixedClient() bool {
	return c.ClientSecret != "" || c.ClientID != "" && !strings.HasPrefix(c.ClientID, "https://")
}

// checkIssuer refuses a site whose issuer is not the client's. Nothing may be sent to it before this.
func (c *Credentials) checkIssuer(s *site, old *grant) error {
	named := s.authority.Issuer
	switch {
	case c.config.Issuer != "":
		if !sameIssuer(named, c.config.Issuer) {
			return fmt.Errorf("it names the issuer %q, and `oauth.issuer` is %q, so nothing was sent there",
				named, c.config.Issuer)
		}
	case !c.config.hasFixedClient() || old.ClientID != c.config.ClientID:
	case old.Issuer != "" && !sameIssuer(named, old.Issuer):
		return issuerChanged(named, old.Issuer)
	case old.Issuer == "" && old.TokenURL != s.authority.TokenEndpoint: // a stored login may have only its token URL
		return issuerChanged(named, old.TokenURL)
	}
	return nil
}

func issuerChanged(named, bound string) error {
	return fmt.Errorf("it now names the issuer %q, but its client belongs to %q, so nothing was sent there: "+
		"if the change is right, set the server's `oauth.issuer`", named, bound)
}

func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// fixedClient returns the configured client, which the SDK then sends to no issuer but the site's.
func (c *Credentials) fixedClient(s *site) *oauthex.ClientCredentials {
	client := &oauthex.ClientCredentials{ClientID: c.config.ClientID, Issuer: s.authority.Issuer}
	if c.config.ClientSecret != "" {
		client.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: c.config.ClientSecret}
	}
	return client
}
