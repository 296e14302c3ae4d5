package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/tool"
)

// Pin sets an argument of a tool, which the model then neither sees nor chooses.
type Pin struct {
	Tool     string // a name or a glob; of a glob's tools, it is for those that have the argument
	Argument string
	Value    *Value
	Source   string // where it is written, for messages
}

// Value is the expression of a pin.
type Value Condition

// NewValue compiles source. Its error is one line.
func NewValue(source string) (*Value, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("it is empty: write an expression, such as user.name")
	}
	c, err := compile(source)
	switch {
	case err != nil && strings.HasPrefix(err.Error(), "unknown name"):
		return nil, fmt.Errorf(`%w: a pin is an expression, so fixed text needs quotes of its own, as in "'eu'"`, err)
	case err != nil:
		return nil, err
	case c.Reads("args"):
		return nil, errors.New("it reads args, which the model chooses: a pin may read user, input and tool")
	}
	return (*Value)(c), nil
}

func (v *Value) condition() *Condition { return (*Condition)(v) }

// of evaluates the expression. It gives no value that was found empty, since to a server that may mean everyone.
func (v *Value) of(call Call) (json.RawMessage, error) {
	if v.reads.variable("user") && call.User.ID == "" {
		return nil, errors.New("the run has no user")
	}
	env, err := v.condition().environmentOf(call)
	if err != nil {
		return nil, err
	}
	result, err := expr.Run(v.program, env)
	if err != nil {
		return nil, clip.Error(err)
	}
	value, err := plainjson.Marshal(result)
	if err == nil && len(v.reads.variables) > 0 && slices.Contains([]string{"null", `""`, "[]", "{}"}, string(value)) {
		err = errors.New("it is empty")
	}
	return value, err
}

// boundPin is a pin, and what is wrong with it under a listing.
type boundPin struct {
	Pin
	flaw    flaw
	problem string
}

func (b *Bound) bindPins(l Listing) {
	for i, pin := range b.rules.Pins {
		bound := boundPin{Pin: pin}
		bound.flaw, bound.problem = b.rules.flawOf(pin, b.rules.Pins[:i], l)
		b.pins = append(b.pins, bound)
		if bound.flaw == sound {
			continue
		}
		message := boundRule{Rule: Rule{Source: pin.Source}, problem: bound.problem}.describe("pin")
		if IsGlob(pin.Tool) && !slices.ContainsFunc(l.Offered, bound.mayMean) {
			b.Warnings = append(b.Warnings, message)
		} else {
			b.Faults = append(b.Faults, message+" (the entry pins nothing: correct it, or remove it)")
		}
	}
}

func (r Rules) flawOf(pin Pin, earlier []Pin, l Listing) (flaw, string) {
	if problem := r.strayInput(pin.Value.condition()); problem != "" {
		return noField, problem
	}
	var stray string
	var pinsListed, pinsAny bool
	for _, spec := range l.Available {
		if !Match(pin.Tool, spec.Name) {
			continue
		}
		argument, problem := contract.Argument(spec.Input, pin.Argument)
		if problem != "" {
			stray = fmt.Sprintf("for %s, %s", pin.Tool, problem)
			continue
		}
		pinsAny = true
		pinsListed = pinsListed || !contract.TakesAnyArgument(spec.Input)
		for _, other := range earlier {
			if other.argumentOf(spec) == argument && other.Value.source != pin.Value.source {
				return noField, fmt.Sprintf("%s of %s is also pinned to %s", argument, spec.Name, other.Value.source)
			}
		}
	}
	// While part of the listing is absent, what the pin names may be in that part.
	complete := l.Unlisted == nil || !l.Unlisted(pin.Tool)
	switch {
	case pinsListed, pinsAny && stray == "": // a tool that takes anything must not hide a typo
		return sound, ""
	case !complete && (stray == "" || IsGlob(pin.Tool)):
		return sound, ""
	case stray != "":
		return noField, stray
	}
	return noTool, NoSuchTool(pin.Tool, Names(l.Available))
}

// argumentOf returns the argument of a tool that a pin sets, as the tool spells it, or "".
func (p Pin) argumentOf(spec tool.Spec) string {
	if !Match(p.Tool, spec.Name) {
		return ""
	}
	argument, _ := contract.Argument(spec.Input, p.Argument)
	return argument
}

// mayMean reports whether a flawed pin may have been meant for a tool. Unlike a rule's, that
// takes in the reads, since a pin is what keeps one user from reading another's data.
func (p boundPin) mayMean(spec tool.Spec) bool {
	if _, ok := SignsIn(spec.Name); ok {
		return false
	}
	if p.flaw != noTool {
		return Match(p.Tool, spec.Name)
	}
	spec.ReadOnly = false
	return boundRule{Rule: Rule{Tool: p.Tool}, flaw: noTool}.mayMean(spec)
}

// pinsOf gives a guard the pins of its tool.
func (b *Bound) pinsOf(spec tool.Spec, g *Guard) {
	for _, p := range b.pins {
		if p.flaw != sound {
			if p.mayMean(spec) {
				g.brokenPin = "an entry of the agent's pin may have meant it, and must be corrected: " + p.problem
			}
			continue
		}
		if argument := p.argumentOf(spec); argument != "" && !slices.Contains(g.pinned, argument) {
			g.pinned = append(g.pinned, argument)
			g.values = append(g.values, p.Value)
		}
	}
}

// Pinned returns the names of the tool's pinned arguments. Nobody may modify them.
func (g *Guard) Pinned() []string { return g.pinned }

// Pins returns the expression of each pinned argument.
func (g *Guard) Pins() map[string]string {
	if g.pinned == nil {
		return nil
	}
	pins := map[string]string{}
	for i, argument := range g.pinned {
		pins[argument] = g.values[i].source
	}
	return pins
}

// Pin returns a call's arguments with the pinned ones set, in place of whatever was given
// under any spelling of their names. Or it says why the call must not be made.
func (g *Guard) Pin(call Call) (arguments json.RawMessage, refusal string) {
	if g.brokenPin != "" || g.pinned == nil {
		return call.Arguments, g.brokenPin
	}
	arguments = contract.WithoutMembers(call.Arguments, g.pinned)
	for i, argument := range g.pinned {
		value, err := g.values[i].of(call)
		if err != nil {
			const cannot = "the agent pins %s to %s, which could not be evaluated: %v"
			return nil, fmt.Sprintf(cannot, argument, g.values[i].source, err)
		}
		arguments = contract.WithMember(arguments, argument, value)
	}
	return arguments, ""
}
