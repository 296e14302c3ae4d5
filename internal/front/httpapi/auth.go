package httpapi

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/mcpserve"
	"github.com/troupe/troupe/internal/front/web"
)

const (
	admin     = "admin" // the role that sees all, and the name of whoever has the admin token
	localUser = "local" // everyone's name when no token is set
)

// caller is who sent a request.
type caller struct {
	runner.User
	canDecide bool // they showed a token
}

// tokens knows who each token belongs to.
type tokens struct {
	holders []holder
	// generated is set when no token was. Then all is open on loopback but deciding.
	generated string
}

type holder struct {
	digest [sha256.Size]byte
	user   runner.User
}

func newTokens(users []User, adminToken string) (*tokens, error) {
	t := new(tokens)
	if adminToken != "" {
		users = append(slices.Clip(users), User{Name: admin, Token: adminToken, Roles: []string{admin}})
	}
	if len(users) == 0 {
		t.generated = rand.Text()
		users = []User{{Name: localUser, Token: t.generated, Roles: []string{admin}}}
	}
	for _, u := range users {
		token := strings.TrimSpace(u.Token) // as read from a file, it may end in a line break
		if token == "" {
			return nil, fmt.Errorf("the token of user %s is empty: set it, or remove the user", u.Name)
		}
		if other, taken := t.find(token); taken {
			return nil, fmt.Errorf("users %s and %s have the same token: give each their own", other.Name, u.Name)
		}
		user := runner.User{Name: u.Name, Roles: u.Roles, Admin: slices.Contains(u.Roles, admin)}
		if u.Name == admin && !user.Admin && adminToken != "" {
			return nil, fmt.Errorf("user %s would own the runs of TROUPE_TOKEN: rename the user, or give them the role %s", admin, admin)
		}
		t.holders = append(t.holders, holder{sha256.Sum256([]byte(token)), user})
	}
	return t, nil
}

// find takes the same time whichever token matches, and however nearly.
func (t *tokens) find(token string) (user runner.User, found bool) {
	digest := sha256.Sum256([]byte(token))
	for _, h := range t.holders {
		if subtle.ConstantTimeCompare(digest[:], h.digest[:]) == 1 {
			user, found = h.user, true
		}
	}
	return user, found
}

// identify lets a wrong token in where none is needed, since OpenAI clients always send one.
func (t *tokens) identify(r *http.Request) (caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	user, found := t.find(strings.TrimSpace(token))
	switch {
	case found && strings.EqualFold(scheme, "Bearer"):
		return caller{User: user, canDecide: true}, nil
	case t.generated != "":
		return caller{User: t.holders[0].user}, nil
	}
	return caller{}, web.Errorf(http.StatusUnauthorized, "unauthorized", "send a known token, as Authorization: Bearer TOKEN")
}

func (t *tokens) authenticate(r *http.Request) (runner.User, bool, error) {
	c, err := t.identify(r)
	return c.User, c.canDecide, err
}

func (t *tokens) checkBind(addr string) error {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return fmt.Errorf("%q is not an address to listen on: write HOST:PORT, such as %s", addr, DefaultAddr)
	}
	if t.generated != "" && !mcpserve.IsLoopback(addr) {
		return fmt.Errorf("%s can be reached from other machines, and no token is set: set TROUPE_TOKEN, list users in the pack, or listen on %s", addr, DefaultAddr)
	}
	return nil
}

// checkSite keeps web pages away from a server that has no token. The Host gives away a
// name that was rebound to loopback, and the Origin a page that is not the console.
func (s *Server) checkSite(r *http.Request) error {
	if s.tokens.generated == "" {
		return nil
	}
	if !mcpserve.IsLoopback(r.Host) {
		return web.Errorf(http.StatusForbidden, "foreign_host", "with no token set, the Host must be localhost or a loopback address: set TROUPE_TOKEN to serve under another name")
	}
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host {
		return web.Errorf(http.StatusForbidden, "foreign_origin", "with no token set, pages from other origins are refused")
	}
	return nil
}
