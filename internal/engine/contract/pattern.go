package contract

import (
	"errors"
	"fmt"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// These bound one match, since a pattern with lookaheads needs an engine that backtracks.
const (
	maxMatchTime  = time.Second
	maxMatchStack = 1 << 23 // in words: enough for a group that repeats a million times
)

// dialects are tried in order: JSON Schema's own; that of Python, Rust and Go, for \A and (?P<name>);
// and JavaScript's without the u flag.
var dialects = []regexp2.RegexOptions{regexp2.ECMAScript | regexp2.Unicode, regexp2.RE2, regexp2.ECMAScript}

type pattern struct{ *regexp2.Regexp }

func compilePattern(source string) (_ jsonschema.Regexp, err error) {
	for _, dialect := range dialects {
		var re *regexp2.Regexp
		re, err = regexp2.Compile(source, dialect, regexp2.OptionMaxBacktrackingStackSize(maxMatchStack))
		if err == nil {
			re.MatchTimeout = maxMatchTime
			return pattern{re}, nil
		}
	}
	return nil, err
}

// patternFailure ends a check whose match gave no verdict. It travels as a panic, because the
// validator takes only yes or no, and under `not` a no would let the value through.
type patternFailure struct{ error }

func (p pattern) MatchString(text string) bool {
	matches, err := p.Regexp.MatchString(text)
	if err != nil {
		panic(patternFailure{fmt.Errorf("%s takes too long to match against the pattern %s", show(text), p)})
	}
	return matches
}

// catchPatternFailure must be deferred by whatever calls the validator.
func catchPatternFailure(err *error) {
	switch cause := recover().(type) {
	case nil:
	case patternFailure:
		*err = cause.error
	default:
		panic(cause)
	}
}

// localDateTime is date-time as servers take it: many want a local time, without an offset.
var localDateTime = &jsonschema.Format{Name: "date-time", Validate: func(value any) error {
	text, isString := value.(string)
	if !isString {
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime} {
		if _, err := time.Parse(layout, text); err == nil {
			return nil
		}
	}
	return errors.New("not a date and time")
}}
