package contract

import (
	"errors"
	"regexp"
	"strings"
	"sync"
)

const maxMessageBytes = 600

var (
	// fraction matches numbers as the validator prints them: 5/1 and 10.000000.
	fraction = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`-?\d+[/.]\d+`) })
	// noise matches the validator's trail through the schema, and its lists of subschemas.
	noise = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`validating \S+: | of \[(<anonymous schema> ?)+\]|<anonymous schema>`)
	})
)

// explain turns the validator's trail through the schema into a place in the value.
func explain(err error) string {
	var path, outer string
	for inner := errors.Unwrap(err); inner != nil; err, inner = inner, errors.Unwrap(inner) {
		at := strings.TrimSuffix(strings.TrimSuffix(err.Error(), inner.Error()), ": ")
		at = strings.TrimPrefix(strings.TrimPrefix(at, "validating "), "root")
		if step, ok := strings.CutPrefix(at, outer+"/"); ok {
			path += pathStep(step)
		}
		outer = at
	}
	message := reword(err.Error())
	if path != "" {
		message = strings.TrimPrefix(path, ".") + ": " + message
	}
	if len(message) > maxMessageBytes {
		// The offending value is in the middle; the place and the rule are at the ends.
		message = strings.ToValidUTF8(message[:maxMessageBytes/2]+" … "+message[len(message)-maxMessageBytes/2:], "")
	}
	return message
}

func pathStep(step string) string {
	keyword, name, named := strings.Cut(step, "/")
	switch {
	case strings.Contains(name, "/"): // a jump by $ref
	case keyword == "properties":
		return "." + strings.ReplaceAll(strings.ReplaceAll(name, "~1", "/"), "~0", "~")
	case keyword == "prefixItems", keyword == "items" && named:
		return "[" + name + "]"
	case keyword == "items":
		return "[*]"
	case keyword == "additionalProperties", keyword == "patternProperties":
		return ".*"
	}
	return ""
}

func reword(message string) string {
	keyword, rest, _ := strings.Cut(message, ": ")
	switch keyword {
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
		return fraction().ReplaceAllStringFunc(rest, decimal)
	case "anyOf", "oneOf", "not":
		return strings.ReplaceAll(strings.ReplaceAll(noise().ReplaceAllString(message, ""), ":\n", ": "), "\n", "; ")
	case "type", "required", "enum":
		return strings.Replace(rest, "<invalid reflect.Value>", "null", 1)
	}
	return message
}
