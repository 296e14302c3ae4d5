// Package auth finds out who sent an HTTP request. What they may do is up to package service.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
)

const (
	adminName = "admin" // of whoever has TROUPE_TOKEN
	localName = "local" // of everyone, when no token is set
)

// Identify names the sender of a request, or refuses it.
type Identify func(*http.Request) (service.User, error)

// Tokens knows who each bearer token belongs to.
type Tokens struct {
	holders   []holder
	generated string
	packUsers []string
	provider  *Provider // nil if the pack has none
	delegate  Identify  // if set, it is asked in place of all the above
}

type holder struct {
	digest [sha256.Size]byte
	user   service.User
}

// TokensOf returns the tokens of a pack's users and of its identity provider, and TROUPE_TOKEN.
func TokensOf(p *pack.Pack) (*Tokens, error) {
	users := pack.InOrder(p.Users)
	var unset pack.Problems
	for _, user := range users {
		unset = append(unset, user.Unset...)
	}
	var provider *Provider
	if config := p.Provider(); config != nil {
		unset = append(unset, config.Unset...)
		provider = newProvider(p)
	}
	if err := unset.Err(); err != nil {
		return nil, err
	}
	return NewTokens(users, p.Getenv("TROUPE_TOKEN"), provider)
}

// Delegate returns Tokens that know none, and leave it to a program to say who sent a request.
func Delegate(identify Identify) *Tokens { return &Tokens{delegate: identify} }

// NewTokens returns the tokens of the users, of the admin unless that is empty, and of a provider unless that is nil.
// Given none, it generates one.
func NewTokens(users []*pack.User, adminToken string, provider *Provider) (*Tokens, error) {
	t := &Tokens{provider: provider}
	admin := []string{service.RoleAdmin}
	for _, u := range users {
		user := service.User{Name: u.Name, Roles: u.Roles, ActsFor: u.ActsFor, Agents: u.Agents, Models: u.Models}
		t.packUsers = append(t.packUsers, u.Name)
		if u.Name == adminName && adminToken != "" && !slices.Contains(u.Roles, service.RoleAdmin) {
			return nil, invalid("user %s would own the runs of TROUPE_TOKEN: rename the user, or give them the role %s",
				adminName, service.RoleAdmin)
		}
		if u.Token == "" && u.Slack != "" {
			continue // they only decide, in Slack
		}
		if err := t.add(user, u.Token); err != nil {
			return nil, err
		}
	}
	switch {
	case adminToken != "":
		return t, t.add(service.User{Name: adminName, Roles: admin}, adminToken)
	case len(users) == 0 && provider == nil:
		t.generated = rand.Text()
		return t, t.add(service.User{Name: localName, Roles: admin}, t.generated)
	}
	return t, nil
}

func (t *Tokens) add(user service.User, token string) error {
	token = strings.TrimSpace(token) // as read from a file, it may end in a line break
	if token == "" {
		return invalid("the token of user %s is empty: set it, or remove the user", user.Name)
	}
	if other, taken := t.find(token); taken {
		return invalid("users %s and %s have the same token: give each their own", other.Name, user.Name)
	}
	t.holders = append(t.holders, holder{sha256.Sum256([]byte(token)), user})
	return nil
}

func invalid(format string, args ...any) error {
	return service.Refuse(service.Invalid, format, args...)
}

// find takes the same time whichever token matches, and however nearly.
func (t *Tokens) find(token string) (user service.User, found bool) {
	digest := sha256.Sum256([]byte(token))
	for _, h := range t.holders {
		if subtle.ConstantTimeCompare(digest[:], h.digest[:]) == 1 {
			user, found = h.user, true
		}
	}
	return user, found
}

// Provider returns the pack's identity provider, or nil.
func (t *Tokens) Provider() *Provider { return t.provider }

// Generated returns the token that was made because none was set, or else nothing.
// While there is one, the server is open to this machine, and only deciding needs it.
func (t *Tokens) Generated() string { return t.generated }

// UserHeader is where a back end names the customer for whom it acts.
const UserHeader = "Troupe-User"

// Identify names the user of a request: its sender, or the customer for whom the sender acts.
func (t *Tokens) Identify(r *http.Request) (service.User, error) {
	if t.delegate != nil {
		return t.delegate(r)
	}
	sender, err := t.sender(r)
	// An empty header is refused, or a back end that has lost a customer's name would lend them its own rights.
	switch customers := r.Header.Values(UserHeader); {
	case err != nil || len(customers) == 0:
		return sender, err
	case len(customers) > 1 || customers[0] == "":
		return service.User{}, invalid("send %s once, with the customer's name", UserHeader)
	default:
		return sender.Customer(customers[0], t.packUsers)
	}
}

// sender names the holder of a request's token. Where no token is needed it lets a wrong one in as
// anonymous, since OpenAI's clients always send one.
func (t *Tokens) sender(r *http.Request) (service.User, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	isBearer := strings.EqualFold(scheme, "Bearer")
	if user, found := t.find(token); found && isBearer {
		return user, nil
	}
	if isJWT := strings.Count(token, ".") == 2; isJWT && isBearer && t.provider != nil {
		return t.provider.identify(r.Context(), token)
	}
	if token != "" && t.provider != nil {
		return service.User{}, badToken("the token is neither a user's of the pack nor a JWT of its identity provider")
	}
	if t.generated == "" {
		return service.User{}, service.Refuse(service.Unauthorized, "send a known token, as Authorization: Bearer TOKEN")
	}
	local := t.holders[0].user
	local.Anonymous = true
	return local, nil
}

// CheckBind refuses to listen where other machines could reach a server that has no token.
func (t *Tokens) CheckBind(addr string) error {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return invalid("%q is not an address to listen on: write HOST:PORT, such as 127.0.0.1:8080", addr)
	}
	if t.generated != "" && !IsLoopback(addr) {
		return invalid("%s can be reached from other machines, and no token is set: "+
			"set TROUPE_TOKEN, list users in the pack, or listen on 127.0.0.1:8080", addr)
	}
	return nil
}

// CheckSite keeps web pages away from a server that has no token.
func (t *Tokens) CheckSite(r *http.Request) error {
	if t.generated == "" {
		return nil
	}
	return CheckLocal(r)
}

// CheckLocal refuses a request that does not come from a program on this machine, or from the server's own
// pages. The Host gives away a name that was rebound to loopback, and the Origin another site's page.
func CheckLocal(r *http.Request) error {
	reached, overTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if overTCP && !reached.IP.IsLoopback() || !IsLoopback(r.Host) {
		return service.Refuse(service.ForeignHost,
			"with no token set, the Host must be localhost or a loopback address: set TROUPE_TOKEN to serve under another name")
	}
	origin := r.Header.Get("Origin")
	if origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host {
		return service.Refuse(service.ForeignOrigin, "with no token set, pages from other origins are refused")
	}
	return nil
}

// IsLoopback reports whether a host, with or without a port, can only mean this machine.
func IsLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
