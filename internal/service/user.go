package service

import "slices"

// The roles that mean something to troupe itself. A pack's rules name any others.
const (
	RoleAdmin   = "admin"   // sees, changes and decides everything
	RoleMetrics = "metrics" // reads the metrics, which cover every user's runs
)

// User is whoever is calling. A front end fills in the facts, and permission.go says what follows from them.
type User struct {
	Name  string
	Roles []string

	// Operator is someone who can write the store, at the command line or in a Go program.
	// No rule could bind them. Their runs have no owner, and Name only signs their decisions.
	Operator bool
	// Anonymous is a caller who showed no token. It may be one of an agent's own tools, so it decides nothing.
	Anonymous bool
	// Delegated is a program that acts for the user, as an MCP client does. A model may be behind it,
	// so it has the rights of an owner, and none of those that come with a role.
	Delegated bool
}

// Admin reports whether the user sees and changes every run.
func (u User) Admin() bool { return u.Operator || u.holds(RoleAdmin) }

func (u User) holds(role string) bool { return slices.Contains(u.rolesInForce(), role) }

func (u User) rolesInForce() []string {
	if u.Delegated {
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
