package mcphost

import (
	"context"
	"encoding/json"
	"net/http"

	sdkauth "github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
)

type senderKey struct{}

// Sender returns who sent the request being served, if it came over HTTP.
// Any other comes from whoever started the process.
func Sender(ctx context.Context) (user service.User, overHTTP bool) {
	user, overHTTP = ctx.Value(senderKey{}).(service.User)
	return user, overHTTP
}

// clientOf returns the user for whom an MCP client calls agents.
func clientOf(ctx context.Context) service.User {
	if user, overHTTP := Sender(ctx); overHTTP {
		return user.Client()
	}
	return service.ParentClient()
}

// userOf returns the user of a request with the given _meta.
func (h *host) userOf(ctx context.Context, meta map[string]any) (service.User, error) {
	caller := clientOf(ctx)
	if meta[mcpwire.UserKey] == nil {
		return caller, nil
	}
	var end service.EndUser
	if json.Unmarshal(encode(meta[mcpwire.UserKey]), &end) != nil {
		return caller, refuse(`_meta[%q] must be an object such as {"name": "ann"}`, mcpwire.UserKey)
	}
	return h.service.OnBehalf(caller, end)
}

const senderField = "sender"

// serveAs hands the user to the SDK, which then binds each session to whoever opened it.
// The SDK takes an identity only from its bearer middleware, so that gets a stand-in token;
// this also keeps the real one out of the headers that tools can read. It changes r's headers.
func serveAs(user service.User, next http.Handler, w http.ResponseWriter, r *http.Request) {
	r = r.WithContext(context.WithValue(r.Context(), senderKey{}, user))
	r.Header.Set("Authorization", "Bearer checked")
	verify := func(context.Context, string, *http.Request) (*sdkauth.TokenInfo, error) {
		return &sdkauth.TokenInfo{UserID: "user:" + user.Name, Extra: map[string]any{senderField: user}}, nil
	}
	options := &sdkauth.RequireBearerTokenOptions{AllowMissingExpiration: true}
	sdkauth.RequireBearerToken(verify, options)(next).ServeHTTP(w, r)
}

// identifying replaces the user who opened the session with the one who sent this
// message, whose roles may have changed since.
func identifying(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if extra := req.GetExtra(); extra != nil && extra.TokenInfo != nil {
			user, _ := extra.TokenInfo.Extra[senderField].(service.User)
			ctx = context.WithValue(ctx, senderKey{}, user)
		}
		return next(ctx, method, req)
	}
}
