package mcpclient

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/tool"
)

// fullName returns SERVER__TOOL. A tool that its server already names so does not get the prefix
// twice, unless another of its tools needs that name.
func (s *server) fullName(cat *catalog, own string) string {
	if short, prefixed := strings.CutPrefix(own, s.prefix); prefixed && !cat.has(short) {
		return own
	}
	return s.prefix + own
}

// ownName returns what the server calls a tool, given its full name less the prefix.
func (s *server) ownName(cat *catalog, short string) string {
	if !cat.has(short) && cat.has(s.prefix+short) {
		return s.prefix + short
	}
	return short
}

func (cat *catalog) has(own string) bool {
	if cat.how == nil { // a built-in's, which has few tools
		return slices.ContainsFunc(cat.specs, func(spec tool.Spec) bool { return spec.Name == own })
	}
	_, ok := cat.how[own]
	return ok
}

// enables reports whether the pack takes a tool from the server.
func (s *server) enables(own string) bool {
	matches := func(glob string) bool { return policy.Glob(glob, own) || policy.Glob(s.prefix+glob, own) }
	if s.EnabledTools != nil && !slices.ContainsFunc(s.EnabledTools, matches) {
		return false
	}
	return !slices.ContainsFunc(s.DisabledTools, matches)
}
