package policy

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/tool"
)

// The names of the labels, as packs, rules and journals spell them.
const (
	Untrusted = "untrusted"
	Private   = "private"
	Sends     = "sends"
)

// LabelNames returns the names of the labels that are set. It is never nil.
func LabelNames(l tool.Labels) []string {
	names := []string{}
	if l.Untrusted {
		names = append(names, Untrusted)
	}
	if l.Private {
		names = append(names, Private)
	}
	return names
}

// LabelsNamed is the inverse of LabelNames.
func LabelsNamed(names []string) tool.Labels {
	return tool.Labels{Untrusted: slices.Contains(names, Untrusted), Private: slices.Contains(names, Private)}
}

// Labelling is what a pack says of one server's tools. Each list holds globs.
// One that is not nil, even if it is empty, replaces what the server says.
type Labelling struct{ Untrusted, Private, Sends []string }

// Apply returns a tool, which has its full name, with the pack's labels.
func (l Labelling) Apply(spec tool.Spec) tool.Spec {
	if _, own := SignsIn(spec.Name); own {
		return spec
	}
	label := func(globs []string, byDefault bool) bool {
		if globs == nil {
			return byDefault
		}
		return slices.ContainsFunc(globs, func(glob string) bool { return Match(glob, spec.Name) })
	}
	spec.Untrusted = label(l.Untrusted, spec.Untrusted)
	spec.Private = label(l.Private, spec.Private)
	spec.Sends = label(l.Sends, spec.Sends)
	return spec
}

// Fit fits the lists to the full names of a server's tools. A glob that matches none may have
// meant any, so its list then covers them all, and a problem says so.
func (l Labelling) Fit(names []string) (fitted Labelling, problems []string) {
	fit := func(label string, globs []string) []string {
		for _, glob := range globs {
			if !slices.ContainsFunc(names, func(name string) bool { return Match(glob, name) }) {
				const problem = "%s: it has no tool that matches %q%s, so the label goes on all its tools"
				problems = append(problems, fmt.Sprintf(problem, label, glob, nearName(glob, names)))
				return []string{"*"}
			}
		}
		return globs
	}
	fitted = Labelling{fit(Untrusted, l.Untrusted), fit(Private, l.Private), fit(Sends, l.Sends)}
	return fitted, problems
}

// nearName suggests a tool by its name on its server.
func nearName(glob string, names []string) string {
	own := make([]string, len(names))
	for i, name := range names {
		_, own[i], _ = Split(name)
	}
	if near, found := suggest.Nearest(glob, own); found {
		return fmt.Sprintf(" (did you mean %q?)", near)
	}
	return ""
}
