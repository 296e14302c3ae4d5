package mcpserve

import (
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Caller is who sent an HTTP request. The zero Caller is anonymous.
type Caller struct {
	Name  string
	Roles []string
	Admin bool
}

func (c Caller) anonymous() bool { return c.Name == "" && len(c.Roles) == 0 && !c.Admin }

type callerKey struct{}

// CallerOf returns who sent the request being served, and whether it came through a [Handler] at all.
func CallerOf(ctx context.Context) (caller Caller, overHTTP bool) {
	caller, overHTTP = ctx.Value(callerKey{}).(Caller)
	return caller, overHTTP
}

const callerField = "caller"

// serveAs hands the caller to the SDK, which then binds each session to whoever opened it.
// The SDK takes an identity only from its bearer middleware, so that gets a stand-in token;
// this also keeps the real one out of the headers that tools can read.
func serveAs(caller Caller, next http.Handler, w http.ResponseWriter, r *http.Request) {
	r = r.Clone(context.WithValue(r.Context(), callerKey{}, caller))
	r.Header.Set("Authorization", "Bearer checked")
	verify := func(context.Context, string, *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: "user:" + caller.Name, Extra: map[string]any{callerField: caller}}, nil
	}
	auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(next).ServeHTTP(w, r)
}

// identifying replaces the caller who opened the session with the one who sent this
// message, whose roles may have changed since.
func identifying(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if extra := req.GetExtra(); extra != nil && extra.TokenInfo != nil {
			caller, _ := extra.TokenInfo.Extra[callerField].(Caller)
			ctx = context.WithValue(ctx, callerKey{}, caller)
		}
		return next(ctx, method, req)
	}
}
