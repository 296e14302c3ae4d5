package pack

import (
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

// versionRange is a range in Cargo's syntax. Go's libraries read npm's, where a bare 1.2 means less.
type versionRange []comparator

// comparator is an operator and a version that may lack its last parts.
type comparator struct {
	operator string // "*" for a wildcard, which compares as "=" does
	version  string
}

func isVersion(version string) bool {
	return semver.IsValid("v"+version) && strings.Count(version, ".") >= 2
}

func parseRange(text string) (r versionRange, ok bool) {
	if slices.Contains([]string{"*", "x", "X"}, strings.TrimSpace(text)) {
		return nil, true
	}
	for part := range strings.SplitSeq(text, ",") {
		part = strings.TrimSpace(part)
		version := strings.TrimLeft(part, "=<>~^")
		c := comparator{part[:len(part)-len(version)], strings.TrimSpace(version)}
		for !isVersion(c.version) && slices.Contains([]string{".*", ".x", ".X"}, c.version[max(len(c.version)-2, 0):]) {
			if c.version = c.version[:len(c.version)-2]; c.operator == "" {
				c.operator = "*"
			}
		}
		if c.operator == "" {
			c.operator = "^"
		}
		if !slices.Contains([]string{"*", "^", "~", "=", ">", ">=", "<", "<="}, c.operator) || !semver.IsValid("v"+c.version) {
			return nil, false
		}
		r = append(r, c)
	}
	return r, true
}

// String gives the range as Cargo prints it.
func (r versionRange) String() string {
	if r == nil {
		return "*"
	}
	parts := make([]string, len(r))
	for i, c := range r {
		if parts[i] = c.operator + c.version; c.operator == "*" {
			parts[i] = c.version + ".*"
		}
	}
	return strings.Join(parts, ", ")
}

func (r versionRange) allows(version string) bool {
	// A pre-release is allowed only by a range that names one of the same release.
	allowed := semver.Prerelease("v"+version) == ""
	for _, c := range r {
		if !c.allows(version) {
			return false
		}
		allowed = allowed || semver.Prerelease("v"+c.version) != "" && slices.Equal(numbers(c.version), numbers(version))
	}
	return allowed
}

func (c comparator) allows(version string) bool {
	want, have := numbers(c.version), numbers(version)
	if len(want) < 3 {
		version = strings.Join(have[:len(want)], ".")
	}
	order := semver.Compare("v"+version, "v"+c.version)
	fixed := 0 // how many leading numbers must be equal
	switch c.operator {
	case "^":
		for fixed = 1; fixed < len(want) && want[fixed-1] == "0"; {
			fixed++
		}
	case "~":
		fixed = min(len(want), 2)
	case ">":
		return order > 0
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case "=", "*":
		return order == 0
	}
	return order >= 0 && slices.Equal(want[:fixed], have[:fixed])
}

// numbers returns a version's major, minor and patch numbers, as far as it has them.
func numbers(version string) []string {
	if end := strings.IndexAny(version, "-+"); end >= 0 {
		version = version[:end]
	}
	return strings.Split(version, ".")
}
