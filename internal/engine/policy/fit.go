package policy

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/tool"
)

// fit is how a sound rule's condition fits the arguments of one of the tools that it covers.
type fit struct {
	missing string // an argument that it reads, and that the tool does not list
	// blind says that the rule names the tool in full, and the tool lists no arguments.
	// Only a call can then show whether it has any.
	blind bool
}

// fittedTo returns the rule as it bears on one tool. A glob may cover tools that never had an argument,
// so one that is missing breaks the rule only where the tool has another that looks like its new name.
// A condition that reads tool tells the tools apart itself.
func (r boundRule) fittedTo(spec tool.Spec) boundRule {
	if r.broken() || !r.When.Reads("args") || r.When.Reads("tool") {
		return r
	}
	missing, like := contract.MissingArgument(r.When.source, spec.Input)
	if like != "" {
		return r.flawed(noField, fmt.Sprintf("for %s, args has no field %q; did you mean %q?", spec.Name, missing, like))
	}
	r.fit = fit{missing: missing, blind: missing != "" && !IsGlob(r.Pattern()) && contract.ListsNoArguments(spec.Input)}
	return r
}

// holdsFor is that of the rule's condition, for the tool that it is fitted to.
func (r boundRule) holdsFor(call Call, readings []json.RawMessage) (some, all bool, failure error) {
	some, all, failure = r.When.holdsFor(call, readings)
	if r.fit.blind && failure == nil && isEmpty(call.Arguments) {
		failure = errors.New("neither the tool's schema nor the call has " + r.fit.missing)
	}
	return some, all, failure
}

func isEmpty(object json.RawMessage) bool {
	var members map[string]json.RawMessage
	return json.Unmarshal(object, &members) != nil || len(members) == 0
}
