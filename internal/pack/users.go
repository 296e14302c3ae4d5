package pack

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/text/suggest"
)

// User may use troupe serve.
type User struct {
	Entry
	Token   string   `json:"token"`    // The user's bearer token.
	Roles   []string `json:"roles"`    // The roles whose approvals the user may decide. The role admin sees every run.
	Slack   string   `json:"slack"`    // The user's Slack member ID, by which their clicks are known. They then need no token.
	ActsFor bool     `json:"acts_for"` // Lets a back end name its customers, in the header Troupe-User.
	Agents  []string `json:"agents"`   // The only agents and teams that the user may start. All by default.
	Models  []string `json:"models"`   // The only aliases that the user may call directly. All by default.
}

// Auth says whose tokens are accepted beside those of the pack's users.
type Auth struct {
	OIDC *OIDC `json:"oidc"` // An OpenID Connect provider.
}

// OIDC is an identity provider.
type OIDC struct {
	Entry
	Issuer     string   `json:"issuer"`      // The provider's address, exactly as its tokens have it in iss.
	Audience   string   `json:"audience"`    // What a token must have in aud to be meant for this server.
	RolesClaim string   `json:"roles_claim"` // The claim that lists a person's roles. Whoever has none is a guest.
	Roles      []string `json:"roles"`       // The only values of that claim that count as roles. All by default.
	ClientID   string   `json:"client_id"`   // The public client by which the console signs in.
	Scopes     []string `json:"scopes"`      // What the console and MCP clients ask for, beside openid.
}

// Provider returns the pack's identity provider, or nil.
func (p *Pack) Provider() *OIDC {
	if p.Auth == nil {
		return nil
	}
	return p.Auth.OIDC
}

func (l *loader) checkUsers(users []*User) {
	owners := map[string]string{}
	l.roles = map[string]bool{}
	for _, u := range users {
		if !u.has("slack") {
			l.require(&u.Entry, "token")
		}
		for _, role := range u.Roles {
			l.roles[role] = true
		}
		u.Token = strings.TrimSpace(u.Token)
		if u.Token == "" {
			if u.has("token") && u.Unset == nil {
				l.missing(&u.Entry, "a token that is not blank")
			}
			continue
		}
		if other, taken := owners[u.Token]; taken {
			l.problems.Add(u.At("token"), "%q and %q have the same token", other, u.Name)
		} else if len(u.Token) < redact.MinLength {
			l.Warnings.Add(u.At("token"), "a token of under %d characters is easy to guess, and is not redacted",
				redact.MinLength)
		}
		owners[u.Token] = u.Name
	}
}

// checkReach checks what a user is narrowed to. A key with no value would narrow nothing, unnoticed.
func (l *loader) checkReach(u *User) {
	for _, list := range []struct {
		key, kind    string
		given, known []string
	}{
		{"agents", "agent or team", u.Agents, slices.Concat(names(l.Agents), names(l.Teams))},
		{"models", "model", u.Models, names(l.Models)},
	} {
		if u.Unset != nil {
			return
		}
		if n := u.node.Get(list.key); n != nil && n.Absent() {
			l.problems.Add(n.Position, "%s needs a list: write [] for none, or leave it out for all", list.key)
		}
		for _, name := range list.given {
			if !slices.Contains(list.known, name) {
				l.problems.Add(u.At(list.key), "there is no %s %q%s", list.kind, name, suggest.Hint(name, list.known))
			}
		}
	}
}

func (l *loader) checkAuth(auth *node) {
	o := l.Provider()
	if o == nil {
		return
	}
	n := auth.Get("oidc")
	o.Entry = Entry{Name: "oidc", Position: n.Position, Unset: n.AllUnset(), node: n}
	l.require(&o.Entry, "issuer")
	l.require(&o.Entry, "audience")
	l.checkURL(&o.Entry, "issuer", o.Issuer)
	if isPlainHTTPElsewhere(o.Issuer) {
		l.problems.Add(o.At("issuer"), "issuer must use https: over plain HTTP, anyone on the way could supply its keys")
	}
	if o.Roles != nil && !o.has("roles_claim") {
		l.problems.Add(o.At("roles"), "roles needs roles_claim, the claim that lists them")
	}
}

// nobodyHolds reports whether it is certain that no caller over HTTP has a role.
func (l *loader) nobodyHolds(role string) bool {
	if role == "" || role == policy.Guest || l.roles[role] {
		return false
	}
	if o := l.Provider(); o != nil {
		return !o.has("roles_claim") || o.Roles != nil && !slices.Contains(o.Roles, role)
	}
	return len(l.Users) > 0
}
