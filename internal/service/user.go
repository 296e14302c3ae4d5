package service

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/userid"
)

// The roles that mean something to troupe itself. A pack's rules name any others.
const (
	RoleAdmin   = "admin"      // sees, changes and decides everything
	RoleMetrics = "metrics"    // reads the metrics, which cover every user's runs
	RoleGuest   = policy.Guest // nobody holds it: a wait that names it is for its run's owner
)

// User is whoever is calling. A front end fills in the facts, and permission.go says what follows from them.
type User struct {
	// Name is the user's ID, as package userid writes it. No two people have the same.
	Name  string
	Roles []string
	// Agents and Models, unless nil, are the only agents and aliases that the user may call.
	Agents, Models []string
	// ActsFor is a back end, whose word is taken for who its customers are.
	ActsFor bool

	// Guest is a customer. They reach only public agents, and are shown only what guest.go lets through.
	Guest bool
	// Operator is someone who can write the store, at the command line or in a Go program.
	// No rule could bind them. Their runs have no owner, and Name only signs their decisions.
	Operator bool
	// Anonymous is a caller who showed no token. It may be one of an agent's own tools, so it decides nothing.
	Anonymous bool
	// Delegated is a program that acts for the user, as an MCP client does. A model may be behind it,
	// so it has the rights of an owner, and none of those that come with a role.
	Delegated bool

	escorted bool   // a guest whom a caller has brought to an agent, which need not be public
	endUser  string // whom a caller says it acts for, where its word counts only to keep threads apart
}

// Admin reports whether the user sees and changes every run.
func (u User) Admin() bool { return u.Operator || u.holds(RoleAdmin) }

func (u User) holds(role string) bool { return slices.Contains(u.rolesInForce(), role) }

func (u User) rolesInForce() []string {
	if u.Delegated || u.Guest {
		return nil
	}
	return u.Roles
}

// owner is the name that the user's runs and threads are stored under.
func (u User) owner() string {
	if u.Operator {
		return ""
	}
	return u.Name
}

// storedThread is the name that one of the user's threads is stored under.
func (u User) storedThread(name string) string {
	if u.endUser == "" || name == "" {
		return name
	}
	return runner.HashID(u.endUser, name)
}

const maxNameBytes = 255 // OpenID Connect's limit on a subject

// CheckName refuses what cannot be the name of someone whom a back end or an identity provider vouches for.
func CheckName(name string) error {
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return Refuse(Invalid, "a user's name is 1 to %d bytes of UTF-8 text on one line", maxNameBytes)
	}
	return nil
}

// Customer returns the guest for whom a back end acts. They have none of its roles.
func (u User) Customer(name string, packUsers []string) (User, error) {
	if !u.ActsFor {
		return User{}, Refuse(Forbidden, "only a user with acts_for: true in the pack may send Troupe-User")
	}
	if err := CheckName(name); err != nil {
		return User{}, err
	}
	return User{Name: userid.Join(u.Name, name, packUsers), Guest: true, Agents: u.Agents}, nil
}

// The owners of runs whose MCP clients have no name. They are stored, so they must not change.
const (
	parentClient    = "mcp:local"
	anonymousClient = "mcp:anonymous"
)

// ParentClient returns the MCP client that has started this process, and whose word therefore counts.
func ParentClient() User { return User{Name: parentClient, ActsFor: true, Delegated: true} }

// Client returns an MCP client that calls for the user.
func (u User) Client() User {
	if u.Anonymous {
		u.Name = anonymousClient
		u.ActsFor = true // it is on this machine, and the server has no users
	}
	u.Delegated = true
	return u
}

// EndUser is whom an MCP caller says it acts for, as another troupe does.
type EndUser struct {
	Name  string   `json:"name"`
	Via   string   `json:"via"`
	Roles []string `json:"roles"`
}

// OnBehalf returns the user that an MCP caller is while it acts for someone. It never has more rights than the
// caller. If the caller's word counts, it is a user of their own, with their own memories, logins and budgets.
// Otherwise it is still the caller, with other threads: or anyone could name a customer to a pinned argument.
func (s *Service) OnBehalf(caller User, end EndUser) (User, error) {
	if err := CheckName(end.Name); err != nil {
		return User{}, err
	}
	if end.Via == "" && userid.IsOperator(end.Name) { // whoever runs the caller is no user of it
		return caller, nil
	}
	via := caller.Name
	if end.Via != "" {
		if err := CheckName(end.Via); err != nil {
			return User{}, err
		}
		via += ">" + end.Via
	}
	id := userid.Join(via, end.Name, s.config.Users)

	user := caller
	if end.Via != "" && len(end.Roles) == 0 && !caller.Guest {
		user.Guest, user.escorted = true, true
	}
	if caller.ActsFor || slices.Contains(caller.Roles, RoleAdmin) {
		user.Name, user.Roles = id, nil
	} else {
		user.endUser = id
	}
	return user, nil
}
