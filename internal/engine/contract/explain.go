package contract

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/plainjson"
)

// What one message may hold, so that a long value does not drown the rule.
const (
	maxFaults     = 5
	maxChoices    = 20
	maxShownBytes = 80
)

// explain words the validator's error for a small model: each place in the value, and what it must be.
func explain(err error, value any) error {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	var lines []string
	for _, fault := range faults(failure) {
		found, _ := lookUp(value, pointerTo(fault.InstanceLocation))
		lines = append(lines, prefix(fault.InstanceLocation)+describe(fault.ErrorKind, found))
	}
	slices.Sort(lines) // the validator's order is a map's
	lines = slices.Compact(lines)
	if len(lines) > maxFaults {
		lines = append(lines[:maxFaults], fmt.Sprintf("and %d more", len(lines)-maxFaults))
	}
	return errors.New(strings.Join(lines, "; "))
}

// faults returns the errors that say what to change, without those that only group them.
func faults(e *jsonschema.ValidationError) (found []*jsonschema.ValidationError) {
	if len(e.Causes) == 0 {
		return append(found, e)
	}
	switch e.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		return faultsOfNearestBranch(e)
	case *kind.Contains, *kind.MinContains, *kind.PropertyNames:
		return append(found, e)
	}
	for _, cause := range e.Causes {
		found = append(found, faults(cause)...)
	}
	return found
}

// faultsOfNearestBranch returns the faults of the branch that the value came closest to. If it is
// close to none, they become one fault that lists the alternatives.
func faultsOfNearestBranch(union *jsonschema.ValidationError) (nearest []*jsonschema.ValidationError) {
	choices := &alternatives{}
	for _, branch := range union.Causes {
		found := faults(branch)
		ofWholeValue := len(found[0].InstanceLocation) == len(union.InstanceLocation)
		if wanted := wantedBy(found[0].ErrorKind); ofWholeValue && wanted != nil {
			choices.wanted = append(choices.wanted, wanted...)
		} else if nearest == nil || distance(found) < distance(nearest) {
			nearest = found
		}
	}
	if nearest == nil {
		return append(nearest, &jsonschema.ValidationError{InstanceLocation: union.InstanceLocation, ErrorKind: choices})
	}
	return nearest
}

// alternatives is the fault of a value that is none of a union's types and constants.
type alternatives struct {
	kind.AnyOf
	wanted []string
}

// wantedBy lists what a value may be, for the faults that say so.
func wantedBy(fault jsonschema.ErrorKind) (wanted []string) {
	switch fault := fault.(type) {
	case *alternatives:
		return fault.wanted
	case *kind.Const:
		return []string{show(fault.Want)}
	case *kind.Enum:
		return showEach(fault.Want)
	case *kind.Type:
		for _, name := range fault.Want {
			wanted = append(wanted, typeInWords[name])
		}
	}
	return wanted
}

var typeInWords = map[string]string{
	"object": "an object", "array": "an array", "string": "a string", "number": "a number", "integer": "an integer",
	"boolean": "true or false", "null": "null",
}

// distance weighs a wrong constant most, since that is how a tagged union tells its branches apart.
func distance(faults []*jsonschema.ValidationError) (total int) {
	for _, fault := range faults {
		total++
		if is[*kind.Const](fault.ErrorKind) {
			total += 100
		}
	}
	return total
}

var formatExamples = map[string]string{
	"date": "2030-12-31", "time": "23:59:00Z", "date-time": "2030-12-31T23:59:00Z", "duration": "P1DT2H",
	"email": "name@example.com", "uri": "https://example.com/page", "uuid": "123e4567-e89b-42d3-a456-426614174000",
}

func describe(fault jsonschema.ErrorKind, value any) string {
	mustBe := func(wanted string) string { return "must be " + wanted + ", not " + show(value) }
	switch fault := fault.(type) {
	case *kind.Type, *kind.Const, *kind.Enum, *alternatives:
		return mustBe(join(wantedBy(fault), "or"))
	case *kind.Minimum:
		return mustBe("at least " + decimal(fault.Want))
	case *kind.Maximum:
		return mustBe("at most " + decimal(fault.Want))
	case *kind.ExclusiveMinimum:
		return mustBe("more than " + decimal(fault.Want))
	case *kind.ExclusiveMaximum:
		return mustBe("less than " + decimal(fault.Want))
	case *kind.MultipleOf:
		return mustBe("a multiple of " + decimal(fault.Want))
	case *kind.Format:
		if example, ok := formatExamples[fault.Want]; ok {
			return mustBe(fmt.Sprintf("a valid %s, such as %q", fault.Want, example))
		}
		return mustBe("a valid " + fault.Want)
	case *kind.Pattern:
		return fmt.Sprintf("%s does not match the pattern %s", show(value), fault.Want)
	case *kind.MinLength:
		return fmt.Sprintf("must have at least %d characters, not %d", fault.Want, fault.Got)
	case *kind.MaxLength:
		return fmt.Sprintf("must have at most %d characters, not %d", fault.Want, fault.Got)
	case *kind.MinItems:
		return fmt.Sprintf("must have at least %d items, not %d", fault.Want, fault.Got)
	case *kind.MaxItems:
		return fmt.Sprintf("must have at most %d items, not %d", fault.Want, fault.Got)
	case *kind.Required:
		return "missing the required " + join(showEach(fault.Missing), "and")
	case *kind.AdditionalProperties:
		return "must not have " + join(slices.Sorted(slices.Values(showEach(fault.Properties))), "or")
	case *kind.PropertyNames:
		return "must not have a key such as " + show(fault.Property)
	case *kind.FalseSchema:
		return "must be left out"
	case *kind.Not:
		return "must not be " + show(value)
	}
	return fault.LocalizedString(message.NewPrinter(language.English))
}

func decimal(number *big.Rat) string {
	digits, _ := number.FloatPrec()
	return number.FloatString(digits)
}

// show returns a decoded value as JSON, cut short if it is long.
func show(value any) string { return shorten(string(plainjson.Of(value))) }

func shorten(text string) string {
	if len(text) <= maxShownBytes {
		return text
	}
	return clip.Bytes(text, maxShownBytes) + "…"
}

func showEach[T any](values []T) (shown []string) {
	for _, value := range values {
		shown = append(shown, show(value))
	}
	return shown
}

// join lists words as a sentence does.
func join(words []string, conjunction string) string {
	words = slices.Compact(words)
	if len(words) > maxChoices {
		words = append(words[:maxChoices], fmt.Sprintf("%d more", len(words)-maxChoices))
	}
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}

func pointerTo(path []string) string {
	pointer := "#"
	for _, step := range path {
		pointer += "/" + pointerEscaper.Replace(step)
	}
	return pointer
}

// prefix returns a place in a value as the start of a message, such as "items[2].price: ".
func prefix(path []string) string {
	if len(path) == 0 {
		return ""
	}
	var place strings.Builder
	for _, step := range path {
		if _, err := strconv.Atoi(step); err == nil {
			place.WriteString("[" + shorten(step) + "]")
		} else {
			place.WriteString("." + shorten(step))
		}
	}
	return strings.TrimPrefix(place.String(), ".") + ": "
}
