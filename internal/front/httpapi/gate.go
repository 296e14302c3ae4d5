package httpapi

import (
	"net/http"

	"github.com/troupe/troupe/internal/engine/runner"
)

// Gate applies a Server's rules on tokens and loopback to a listener that serves only MCP.
// If no token is set it also returns the one that it made, which deciding an approval needs.
func Gate(addr string, users []User, adminToken string) (authenticate func(*http.Request) (runner.User, bool, error), made string, err error) {
	t, err := newTokens(users, adminToken)
	if err != nil {
		return nil, "", err
	}
	return t.authenticate, t.generated, t.checkBind(addr)
}
