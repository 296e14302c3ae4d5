package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/troupe/troupe/tool"
)

// Separator stands between a server's name and its tool's. No server's name has it.
const Separator = "__"

// Join returns the full name of a server's tool, or a glob of such names.
func Join(server, name string) string { return server + Separator + name }

// Split parts a full name, or a glob of them. A bare name has no server.
func Split(full string) (server, name string, hasServer bool) {
	server, name, hasServer = strings.Cut(full, Separator)
	if !hasServer {
		return "", full, false
	}
	return server, name, true
}

// OnServer reports whether a full name is that of one of a server's tools.
// Unlike Split, it is right for a server whose name ends in an underscore.
func OnServer(full, server string) bool { return strings.HasPrefix(full, Join(server, "")) }

// SinglePrefix turns mem__mem__add into mem__add. Stored runs and tests may hold the first,
// which is what a tool was called when its server had already put its own name in front.
func SinglePrefix(full string) string {
	if server, name, hasServer := Split(full); hasServer && OnServer(name, server) {
		return name
	}
	return full
}

// MayName reports whether a pattern could match a tool of a server.
func MayName(pattern, server string) bool {
	servers, _, hasServer := Split(pattern)
	return !hasServer || Glob(servers, server) || OnServer(pattern, server)
}

// IsGlob reports whether a pattern has a wildcard. One that has none names a tool in full.
func IsGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

// ValidGlob reports whether a pattern is well formed.
func ValidGlob(pattern string) bool {
	_, err := path.Match(pattern, "")
	return err == nil
}

// Glob reports whether a pattern matches the whole of a name. A slash is an ordinary character.
func Glob(pattern, name string) bool {
	if pattern == name {
		return true
	}
	matches, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return matches
}

// Match reports whether a pattern names a tool, by its full name or by its name on its server.
func Match(pattern, full string) bool {
	if Glob(pattern, full) {
		return true
	}
	_, name, hasServer := Split(full)
	return hasServer && !strings.Contains(pattern, Separator) && Glob(pattern, name)
}

// Select returns the tools that any of the patterns names, in their own order.
// A bare name selects nothing if several servers have a tool of that name.
func Select(patterns []string, available []tool.Spec) []tool.Spec {
	chosen := make([]bool, len(available))
	for _, pattern := range patterns {
		var matches []int
		for i, spec := range available {
			if Match(pattern, spec.Name) {
				matches = append(matches, i)
			}
		}
		if len(matches) > 1 && !IsGlob(pattern) {
			matches = slices.DeleteFunc(matches, func(i int) bool { return available[i].Name != pattern })
		}
		for _, i := range matches {
			chosen[i] = true
		}
	}
	var selected []tool.Spec
	for i, spec := range available {
		if chosen[i] {
			selected = append(selected, spec)
		}
	}
	return selected
}

// Names returns the names of tools.
func Names(specs []tool.Spec) []string {
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	return names
}

// SignIn is the name, on its server, of the tool that asks a user to sign in there. It is troupe's own.
const SignIn = "troupe_sign_in"

// SignsIn returns the server that a tool asks the user to sign in to, if it is such a tool.
func SignsIn(full string) (server string, ok bool) { return strings.CutSuffix(full, Separator+SignIn) }

// AwaitsSignIn reports whether a pattern may name a tool of a server that lists none until its user has signed in.
func AwaitsSignIn(pattern string, available []tool.Spec) bool {
	return slices.ContainsFunc(available, func(spec tool.Spec) bool {
		server, ok := SignsIn(spec.Name)
		isAnother := func(other tool.Spec) bool { return other.Name != spec.Name && OnServer(other.Name, server) }
		return ok && MayName(pattern, server) && !slices.ContainsFunc(available, isAnother)
	})
}

// WithdrawTool is offered to a model while it answers a message and its earlier calls still wait.
const WithdrawTool = "troupe__withdraw"

// LoadSkill is the tool that reads a skill. An agent that has skills has it, whatever its globs say.
const LoadSkill = "troupe__load_skill"
