package auth

import (
	"fmt"
	"net/http"
	"strings"
)

// MetadataPath is where RFC 9728 puts a resource's metadata. The resource's own path follows it.
const MetadataPath = "/.well-known/oauth-protected-resource"

// Metadata tells an MCP client where to sign in.
type Metadata struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
	Methods  []string `json:"bearer_methods_supported"`
}

// Metadata describes the resource at a path, which is empty for the whole server.
func (p *Provider) Metadata(r *http.Request, path string) Metadata {
	resource := p.origin(r) + path
	if p.isAudience(resource) {
		resource = p.config.Audience // to the letter, since it becomes the token's
	}
	return Metadata{Resource: resource, Issuers: []string{p.config.Issuer}, Scopes: p.scopes(), Methods: []string{"header"}}
}

// Challenge returns the WWW-Authenticate of a 401. It leads to the resource that is the audience, if one is.
func (p *Provider) Challenge(r *http.Request) string {
	origin, path := p.origin(r), "/mcp"
	if p.isAudience(origin) {
		path = ""
	}
	return fmt.Sprintf(`Bearer realm="troupe", resource_metadata=%q`, origin+MetadataPath+path)
}

func (p *Provider) isAudience(resource string) bool {
	return resource == strings.TrimSuffix(p.config.Audience, "/")
}

// origin is the server's address as a client knows it. A client that lies about it misleads only itself.
func (p *Provider) origin(r *http.Request) string {
	switch {
	case p.publicURL != "":
		return p.publicURL
	case r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https":
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
