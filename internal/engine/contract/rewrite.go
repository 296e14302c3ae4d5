package contract

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/suggest"
)

// A rewriter copies arguments, and spells them as their schema does. What it does not convert keeps
// its order and its bytes, so a number keeps its digits. It leaves judging values to the validator.
type rewriter struct {
	forRule bool     // fill in defaults, and refuse keys that the schema does not list
	eager   bool     // read a string as the JSON that it holds, wherever that could be meant
	words   []string // spell a key that the schema does not list as one of these

	out     []byte
	path    []string
	changed bool
}

// rewrite takes arguments that decode has passed.
func (r *rewriter) rewrite(root *jsonschema.Schema, arguments json.RawMessage) (json.RawMessage, error) {
	r.out = make([]byte, 0, len(arguments))
	err := r.value([]*jsonschema.Schema{root}, gjson.ParseBytes(arguments))
	return r.out, err
}

// value copies a value, given the schemas that may apply to it.
func (r *rewriter) value(schemas []*jsonschema.Schema, value gjson.Result) error {
	if converted, ok := r.convert(schemas, value); ok {
		if _, err := decode([]byte(converted)); err != nil {
			return r.errorf("%v", err)
		}
		value = gjson.Parse(converted)
		r.changed = true
	}
	switch {
	case len(r.path) > maxDepth:
		return fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
	case value.IsObject():
		return r.object(expand(nil, schemas, value), value)
	case value.IsArray():
		return r.array(expand(nil, schemas, value), value)
	}
	r.out = append(r.out, value.Raw...)
	return nil
}

// convert returns the JSON that a scalar must have meant, if it cannot stand as it is.
func (r *rewriter) convert(schemas []*jsonschema.Schema, value gjson.Result) (converted string, ok bool) {
	switch value.Type {
	case gjson.String:
		converted, ok = r.heldJSON(value.Str)
	case gjson.Number, gjson.True, gjson.False:
		converted, ok = `"`+value.Raw+`"`, !r.forRule
	}
	switch {
	case !ok:
		return "", false
	case len(schemas) == 0:
		return converted, r.eager
	case !anyAllows(schemas, typeOfJSON(converted)):
		return "", false
	case r.eager || !anyAllows(schemas, typeOfJSON(value.Raw)):
		return converted, true
	case value.Type != gjson.String:
		return "", false // a number that is out of bounds must not get through as a string
	}
	// Both types are allowed, as in "auto" or an integer.
	isContainer := typeOfJSON(converted)&(objectType|arrayType) != 0
	return converted, !anyAccepts(schemas, value.Raw) && (isContainer || anyAccepts(schemas, converted))
}

// heldJSON returns the JSON value, other than a string, that a string spells.
func (r *rewriter) heldJSON(text string) (string, bool) {
	text = strings.TrimSpace(text)
	switch {
	case len(text) <= len("false") && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")):
		return strings.ToLower(text), true
	case text == "" || text[0] == '"':
		return "", false
	case strings.IndexByte("{[n-0123456789", text[0]) >= 0 && json.Valid([]byte(text)):
		return text, true
	case r.eager && len(text) < maxDigits: // Python also reads +5, 05 and 5_000
		number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
		text = strconv.FormatFloat(number, 'f', -1, 64)
		return text, err == nil && json.Valid([]byte(text))
	}
	return "", false
}

func anyAccepts(schemas []*jsonschema.Schema, scalar string) bool {
	value, err := decode([]byte(scalar))
	return err == nil && slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool { return s.Validate(value) == nil })
}

// expand appends the schemas, and those that they refer to or combine, less the branches that an
// object or array plainly is not meant for.
func expand(found, schemas []*jsonschema.Schema, value gjson.Result) []*jsonschema.Schema {
	for _, s := range schemas {
		if s == nil || slices.Contains(found, s) || !allows(s, typeOfJSON(value.Raw)) {
			continue
		}
		found = append(found, s)
		found = expand(found, []*jsonschema.Schema{s.Ref, s.Then, s.Else}, value)
		found = expand(found, s.AllOf, value)
		found = expand(found, likelyBranches(s.AnyOf, value), value)
		for _, name := range slices.Sorted(maps.Keys(s.DependentSchemas)) {
			found = expand(found, []*jsonschema.Schema{s.DependentSchemas[name]}, value)
		}
	}
	return found
}

// likelyBranches narrows a tagged union to the branches whose tag an object has.
func likelyBranches(branches []*jsonschema.Schema, value gjson.Result) []*jsonschema.Schema {
	if len(branches) == 0 || !value.IsObject() {
		return branches
	}
	likely := slices.DeleteFunc(slices.Clone(branches), func(branch *jsonschema.Schema) bool {
		for branch.Ref != nil && branch.Properties == nil {
			branch = branch.Ref
		}
		for key, member := range value.ForEach {
			tag := branch.Properties[key.Str]
			isTag := tag != nil && (tag.Const != nil || tag.Enum != nil) && member.Type == gjson.String
			if isTag && allows(tag, stringType) && tag.Validate(member.Str) != nil {
				return true
			}
		}
		return false
	})
	if !anyAllows(likely, objectType) {
		return branches
	}
	return likely
}

func (r *rewriter) array(schemas []*jsonschema.Schema, array gjson.Result) error {
	r.out = append(r.out, '[')
	i := 0
	for _, item := range array.ForEach {
		var itemSchemas []*jsonschema.Schema
		for _, s := range schemas {
			itemSchemas = appendPresent(itemSchemas, ofItem(s, i))
		}
		r.separate()
		if err := r.member(strconv.Itoa(i), itemSchemas, item); err != nil {
			return err
		}
		i++
	}
	r.out = append(r.out, ']')
	return nil
}

func (r *rewriter) object(schemas []*jsonschema.Schema, object gjson.Result) error {
	r.out = append(r.out, '{')
	written := map[string]string{} // each key as it was given, by what makes two keys the same
	for key, member := range object.ForEach {
		name, identity, err := r.name(schemas, key.Str)
		if err != nil {
			return err
		}
		if earlier, twice := written[identity]; twice {
			return r.errorf("%s and %s are the same key; give only one", show(earlier), show(key.Str))
		}
		written[identity] = key.Str

		r.separate()
		if name == key.Str {
			r.out = append(r.out, key.Raw...)
		} else {
			r.out = append(r.out, plainjson.Of(name)...)
			r.changed = true
		}
		r.out = append(r.out, ':')
		var memberSchemas []*jsonschema.Schema
		for _, s := range schemas {
			memberSchemas = ofProperty(memberSchemas, s, name)
		}
		if err := r.member(name, memberSchemas, member); err != nil {
			return err
		}
	}
	if r.forRule {
		r.fillDefaults(schemas, written)
	}
	r.out = append(r.out, '}')
	return nil
}

// name returns the property that a key means. Two keys of one identity would be one to the server.
func (r *rewriter) name(schemas []*jsonschema.Schema, key string) (name, identity string, err error) {
	if slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool { return s.Properties[key] != nil }) {
		return key, key, nil
	}
	listed := propertyNames(schemas)
	meant := spelledLike(key, listed)
	open := slices.ContainsFunc(schemas, invitesOtherKeys)
	switch {
	case len(meant) == 1:
		return meant[0], meant[0], nil
	case len(meant) > 1:
		return "", "", r.errorf("the key %s could be %s; spell it exactly", show(key), join(showEach(meant), "or"))
	case r.forRule && len(listed) > 0 && !open:
		return "", "", r.errorf("there is no property %s%s", show(key), suggest.Hint(key, listed))
	case open && len(listed) == 0 && len(r.path) > 0:
		// The keys of a map are data: http_proxy and HTTP_PROXY are two variables.
		return key, key, nil
	}
	name = key
	if read := spelledLike(key, r.words); len(read) > 0 && !slices.Contains(read, key) {
		name = read[0]
	}
	return name, foldCase(key), nil
}

func propertyNames(schemas []*jsonschema.Schema) (names []string) {
	for _, s := range schemas {
		names = slices.AppendSeq(names, maps.Keys(s.Properties))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func invitesOtherKeys(s *jsonschema.Schema) bool {
	return s.AdditionalProperties != nil && s.AdditionalProperties != false || len(s.PatternProperties) > 0
}

// spelledLike returns the names that differ from a key only as dryRun, DryRun and dry_run do.
func spelledLike(key string, names []string) (like []string) {
	if len(names) == 0 {
		return nil
	}
	bare := func(name string) string { return foldCase(withoutSeparators.Replace(name)) }
	key = bare(key)
	for _, name := range names {
		if bare(name) == key {
			like = append(like, name)
		}
	}
	return like
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

// foldCase goes through the upper case, because Go's JSON decoder also takes ſ for s.
func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// fillDefaults adds the properties that the server will add. A default of null says no more than absence.
func (r *rewriter) fillDefaults(schemas []*jsonschema.Schema, written map[string]string) {
	for _, s := range schemas {
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			property := s.Properties[name]
			for property.Default == nil && property.Ref != nil {
				property = property.Ref
			}
			if _, given := written[name]; given || property.Default == nil || *property.Default == nil {
				continue
			}
			written[name] = name
			r.separate()
			r.out = fmt.Appendf(r.out, "%s:%s", plainjson.Of(name), plainjson.Of(*property.Default))
		}
	}
}

func (r *rewriter) member(step string, schemas []*jsonschema.Schema, value gjson.Result) error {
	r.path = append(r.path, step)
	err := r.value(schemas, value)
	r.path = r.path[:len(r.path)-1]
	return err
}

// separate writes a comma, unless the object or array has just begun.
func (r *rewriter) separate() {
	if last := r.out[len(r.out)-1]; last != '{' && last != '[' {
		r.out = append(r.out, ',')
	}
}

func (r *rewriter) errorf(format string, args ...any) error {
	return fmt.Errorf("%s%s", prefix(r.path), fmt.Sprintf(format, args...))
}
