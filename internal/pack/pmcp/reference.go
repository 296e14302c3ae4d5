package pmcp

import (
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/troupe/troupe/internal/pack/strictyaml"
)

// reference names another package, by a range of versions or by a version and digest.
type reference struct {
	Position position
	Kind     string `json:"kind" is:"required" oneof:"range pinned"`
	Name     string `json:"name" is:"required"`
	Range    string `json:"range"`
	Version  string `json:"version"`
	Digest   string `json:"digest"`
}

func (r *reference) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	d.Struct(n, r)
	if _, err := semver.NewConstraint(cargoRange(r.Range)); r.Kind == "range" && err != nil {
		d.Problems.Add(r.Position, "range must be like ^1.2, or >=1.0, <3")
	}
	if r.pinned() && (!isVersion(r.Version) || !strings.HasPrefix(r.Digest, "sha256:")) {
		d.Problems.Add(r.Position, "a pinned reference needs a version like 1.0.0 and a digest that starts with sha256:")
	}
}

func (r *reference) pinned() bool { return r.Kind == "pinned" }

// wanted returns the pinned version, or the range.
func (r *reference) wanted() string {
	if r.pinned() {
		return r.Version
	}
	return cargoRange(r.Range)
}

// id is what a member's tool is named after, so its spelling must never change.
func (r *reference) id() string { return r.Name + "@" + r.wanted() }

func (r *reference) allows(version string) bool {
	if r.pinned() {
		return version == r.Version
	}
	constraint, rangeErr := semver.NewConstraint(r.wanted())
	v, versionErr := semver.StrictNewVersion(version)
	if rangeErr != nil || versionErr != nil {
		return false
	}
	// Cargo allows a pre-release only if the range names one of the same release.
	release, _, _ := strings.Cut(version, "-")
	if v.Prerelease() != "" && !strings.Contains(r.wanted(), release+"-") {
		return false
	}
	return constraint.Check(v)
}

func isVersion(version string) bool {
	_, err := semver.StrictNewVersion(version)
	return err == nil
}

// cargoRange spells a range as Cargo prints it. A bare version gets the ^ that Cargo implies.
func cargoRange(written string) string {
	var comparators []string
	for part := range strings.SplitSeq(written, ",") {
		part = strings.TrimSpace(part)
		version := strings.TrimLeft(part, "=<>~^")
		operator := strings.TrimSuffix(part, version)
		version, wildcard := cutWildcards(strings.TrimSpace(version))
		switch {
		case operator != "":
			comparators = append(comparators, operator+version)
		case wildcard:
			comparators = append(comparators, strings.TrimPrefix(version+".*", "."))
		default:
			comparators = append(comparators, "^"+version)
		}
	}
	return strings.Join(comparators, ", ")
}

// cutWildcards turns 1.* and 1.x.x into 1.
func cutWildcards(version string) (fixed string, found bool) {
	parts := strings.SplitN(version, ".", 3)
	for i, part := range parts {
		if part == "*" || part == "x" || part == "X" {
			return strings.Join(parts[:i], "."), true
		}
	}
	return version, false
}
