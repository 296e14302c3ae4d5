// Package version tells which troupe this is.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// Module is troupe's module path.
const Module = "github.com/troupe/troupe"

// linked is set by the linker in a packaged build.
var linked string

// nextRelease is what a build from a checkout leads up to.
const nextRelease = "v0.1.0"

// String returns troupe's version.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && linked == "" {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == Module && strings.HasPrefix(module.Version, "v") {
				return module.Version
			}
		}
	}
	return cmp.Or(linked, nextRelease+"+devel")
}
