package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const (
	metadataPath     = "/.well-known/oauth-protected-resource"
	maxMetadataBytes = 1 << 20
)

// site is where a server's tokens come from.
type site struct {
	resource    string   // the server, as its tokens name it
	metadataURL string   // empty for a server of 2025-03-26, which is its own issuer
	scope       string   // that its challenge asked for
	supported   []string // the scopes that its metadata lists
	authority   *oauthex.AuthServerMeta
}

// discover finds the server's issuer. The SDK does so again in its flows, but only under a URL that
// is the metadata's resource letter for letter, and it does not say what it found or passed over.
func (c *Credentials) discover(ctx context.Context, header []string) (*site, error) {
	server, err := url.Parse(c.url)
	if err != nil {
		return nil, err
	}
	issuer := server.Scheme + "://" + server.Host
	s := &site{resource: issuer + server.EscapedPath(), scope: parameter(header, "scope")} // the query may hold a key

	var passedOver error
	for _, address := range metadataURLs(server, header) {
		metadata, err := c.readMetadata(ctx, address, server)
		if metadata != nil {
			s.resource, s.metadataURL, issuer = metadata.Resource, address, metadata.AuthorizationServers[0]
			s.supported = metadata.ScopesSupported
			passedOver = nil
			break
		}
		passedOver = cmp.Or(passedOver, err)
	}

	s.authority, err = auth.GetAuthServerMetadata(ctx, issuer, c.client)
	switch {
	case s.authority != nil:
		return s, nil
	case passedOver != nil:
		return nil, passedOver
	case err != nil:
		return nil, fmt.Errorf("reading the metadata of its issuer %s: %w", issuer, err)
	}
	// An issuer of 2025-03-26 may have no metadata, and then has its endpoints at fixed paths.
	s.authority = &oauthex.AuthServerMeta{
		Issuer: issuer, TokenEndpoint: issuer + "/token", RegistrationEndpoint: issuer + "/register",
	}
	return s, nil
}

// metadataURLs returns where the server's metadata may be, in the order that MCP gives.
func metadataURLs(server *url.URL, header []string) (addresses []string) {
	if named := parameter(header, "resource_metadata"); named != "" {
		if address, err := server.Parse(named); err == nil { // some are relative
			addresses = append(addresses, address.String())
		}
	}
	root := url.URL{Scheme: server.Scheme, Host: server.Host, Path: metadataPath}
	atPath := root.JoinPath(server.EscapedPath())
	atPath.RawQuery = server.RawQuery
	return append(addresses, atPath.String(), root.String())
}

// readMetadata returns nothing if the address holds no metadata, and an error if what it holds is of no use.
func (c *Credentials) readMetadata(
	ctx context.Context, address string, server *url.URL,
) (*oauthex.ProtectedResourceMetadata, error) {
	resource := c.resourceAt(ctx, address)
	if resource == "" {
		return nil, nil
	}
	if !covers(resource, server) {
		return nil, fmt.Errorf("its OAuth metadata is for %q, which is another address: "+
			"put that in the server's `url`, or have the metadata mended", resource)
	}
	metadata, err := oauthex.GetProtectedResourceMetadata(ctx, address, resource, c.client)
	if err != nil {
		return nil, fmt.Errorf("its OAuth metadata cannot be used: %w", err)
	}
	if len(metadata.AuthorizationServers) == 0 {
		return nil, fmt.Errorf("its OAuth metadata for %q names no authorization server", resource)
	}
	return metadata, nil
}

// resourceAt returns the resource that the metadata at an address is for, or "" if there is none.
func (c *Credentials) resourceAt(ctx context.Context, address string) string {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || !isSecure(req.URL) {
		return ""
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	var metadata struct{ Resource string }
	if resp.StatusCode == http.StatusOK {
		_ = json.NewDecoder(io.LimitReader(resp.Body, maxMetadataBytes)).Decode(&metadata) // it may be a web page
	}
	return metadata.Resource
}

// isSecure is the SDK's rule for what a server may send troupe to: https, or this machine.
func isSecure(u *url.URL) bool {
	return u.Scheme == "https" || u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

// covers reports whether a token for resource is one for the server: it has the server's origin, and
// its path or a folder above that. Otherwise a server could collect tokens that are meant for another.
func covers(resource string, server *url.URL) bool {
	r, err := url.Parse(resource)
	if err != nil || originOf(r) != originOf(server) {
		return false
	}
	return strings.HasPrefix(server.Path+"/", strings.TrimSuffix(r.Path, "/")+"/")
}

func originOf(u *url.URL) string {
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return u.Scheme + " " + strings.ToLower(u.Hostname()) + " " + port
}

// flow is the Authorize method of one of the SDK's handlers.
type flow func(context.Context, *http.Request, *http.Response) error

// authorize runs a flow as if the server had just sent a challenge that leads to this site.
func (s *site) authorize(ctx context.Context, run flow) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.resource, nil)
	if err != nil {
		return err
	}
	challenge := fmt.Sprintf("Bearer resource_metadata=%q, scope=%q", s.metadataURL, s.scope)
	return run(ctx, req, &http.Response{
		StatusCode: http.StatusUnauthorized, Header: http.Header{challengeHeader: {challenge}}, Body: http.NoBody,
	})
}
