// Package userid writes and reads the IDs that runs, memories and logins are stored under.
//
// A pack's user has their name for an ID. Anyone else is vouched for by a back end or an identity
// provider, and has the ID via:VOUCHER:NAME. No pack's user has a colon in their name, and NAME has
// its colons escaped, so no two people share an ID. IDs are stored: the form must not change.
package userid

import (
	"slices"
	"strings"
)

const (
	prefix        = "via:"
	triggerPrefix = "trigger:"
)

var (
	escaper   = strings.NewReplacer("%", "%25", ":", "%3A")
	unescaper = strings.NewReplacer("%25", "%", "%3A", ":")
)

// operators are the IDs of whoever runs troupe: at the command line or in Go, with
// TROUPE_TOKEN, on a server that has no token, and over MCP with no token.
var operators = []string{"", "admin", "local", "mcp:local", "mcp:anonymous"}

// IsOperator reports whether troupe itself gives out an ID. A pack may still list a user of that name.
func IsOperator(id string) bool { return slices.Contains(operators, id) }

// IsVouched reports whether an ID is one that Join made.
func IsVouched(id string) bool { return strings.HasPrefix(id, prefix) }

// OfTrigger returns the ID that owns a trigger's runs. Nobody can sign in under it.
func OfTrigger(name string) string { return triggerPrefix + name }

// Join returns the ID of someone whom via vouches for, under a name that is not empty. If the name is
// an operator's, a trigger's or one of packUsers, the ID ends in a colon, which keeps Split from giving the name out.
func Join(via, name string, packUsers []string) string {
	id := prefix + via + ":" + escaper.Replace(name)
	same := func(other string) bool { return strings.EqualFold(other, name) }
	likeTrigger := strings.HasPrefix(strings.ToLower(name), triggerPrefix)
	if likeTrigger || slices.ContainsFunc(packUsers, same) || slices.ContainsFunc(operators, same) {
		id += ":"
	}
	return id
}

// Split returns who vouches for a user, which is empty for a pack's own, and the name that rules and
// tools see. For someone who would pass for a pack's user, that name is the whole ID.
func Split(id string) (via, name string) {
	rest, vouched := strings.CutPrefix(id, prefix)
	rest, namesake := strings.CutSuffix(rest, ":")
	last := strings.LastIndexByte(rest, ':')
	switch {
	case !vouched || last < 0:
		return "", id
	case namesake:
		return rest[:last], id
	}
	return rest[:last], unescaper.Replace(rest[last+1:])
}
