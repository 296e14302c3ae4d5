package mcpclient

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/tool"
)

// labelling fits the pack's labels to a catalog, and describes the globs that match none of its tools.
func (s *server) labelling(cat *catalog) (policy.Labelling, []string) {
	var names []string
	for _, spec := range cat.specs {
		if spec.Name != policy.SignIn {
			names = append(names, s.fullName(cat, spec.Name))
		}
	}
	if names == nil { // it is down, or waits for a login
		return s.Labels, nil
	}
	fitted, problems := s.Labels.Fit(names)
	for i, problem := range problems {
		problems[i] = fmt.Sprintf("server %s: %s", s.Name, problem)
	}
	return fitted, problems
}

// libraryLabels returns the labels for reading a server's resources and prompts. Those have no
// annotations, so they are taken to reach whatever the server's tools do.
func (cat *catalog) libraryLabels() tool.Spec {
	if len(cat.specs) == 0 {
		return tool.Spec{Untrusted: true, Sends: true}
	}
	return tool.Spec{
		Untrusted: slices.ContainsFunc(cat.specs, func(s tool.Spec) bool { return s.Untrusted }),
		Private:   slices.ContainsFunc(cat.specs, func(s tool.Spec) bool { return s.Private }),
		Sends:     slices.ContainsFunc(cat.specs, func(s tool.Spec) bool { return s.Sends }),
	}
}
