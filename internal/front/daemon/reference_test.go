package daemon

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/tests/generated"
)

const routesIntroduction = `# Routes

Every route of troupe serve. [HTTP](../http.md) explains tokens, events, errors and the gateway, and /openapi.json has
the whole schemas. *Staff* is any user who is not a [guest](../users.md#what-a-guest-gets).
`

// refusals are the patterns that only answer 404.
var refusals = []string{"/v1/", "/v1/responses"}

func TestTheReferenceOfRoutesMatchesTheServer(t *testing.T) {
	var index, sections strings.Builder
	for _, route := range newRig(t, setup{Users: staff}).routes {
		if slices.Contains(refusals, route.Pattern) {
			continue
		}
		if route.Summary == "" {
			t.Errorf("%s needs a Summary, which the manual shows", route.Pattern)
		}
		name := generated.Code(route.Described())
		if details := routeDetails(route); details != "" {
			anchor := regexp.MustCompile(`[^a-z0-9 -]`).ReplaceAllString(strings.ToLower(name), "")
			fmt.Fprintf(&sections, "\n## %s\n\n%s\n%s", name, route.Summary, details)
			name = fmt.Sprintf("[%s](#%s)", name, strings.ReplaceAll(anchor, " ", "-"))
		}
		index.WriteString(generated.Row(name, openTo(route), route.Summary))
	}
	page := generated.Notice + routesIntroduction + generated.Header("Route", "Open to", "What it does")
	generated.Check(t, "../../../docs/reference/routes.md", page+index.String()+sections.String())
}

func openTo(route web.Route) string {
	switch {
	case route.Public:
		return "anyone"
	case route.Guests:
		return "any user"
	}
	return "staff"
}

// routeDetails tells what a route of the OpenAPI description takes and gives.
func routeDetails(route web.Route) (details string) {
	if route.ID == "" {
		return ""
	}
	var notes []string
	if answer := answerOf(route.Out); answer != "" {
		notes = append(notes, fmt.Sprintf("It answers %d with %s.", cmp.Or(route.Status, http.StatusOK), answer))
	}
	if route.Header != "" {
		notes = append(notes, "It reads the header "+generated.Code(route.Header)+".")
	}
	if len(notes) > 0 {
		details = "\n" + strings.Join(notes, " ") + "\n"
	}
	return details + inputOf(route)
}

// inputOf gives a table of the fields that have a description, and names the others.
func inputOf(route web.Route) (text string) {
	where := "body"
	if strings.HasPrefix(route.Pattern, http.MethodGet) {
		where = "query"
	}
	var rows string
	var others []string
	names, fields := jsonFields(route.In)
	for i, f := range fields {
		name := generated.Code(names[i])
		if !strings.Contains(f.Tag.Get("json"), ",omit") {
			name += " (required)"
		}
		if meaning := f.Tag.Get("jsonschema"); meaning != "" {
			rows += generated.Row(name, meaning)
		} else {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		text = fmt.Sprintf("\nThe %s takes %s.\n", where, strings.Join(others, ", "))
	}
	if rows != "" && text != "" {
		return text + generated.Header("Also in the "+where, "Meaning") + rows
	}
	if rows != "" {
		return generated.Header("In the "+where, "Meaning") + rows
	}
	return text
}

func answerOf(out reflect.Type) string {
	if out == reflect.TypeFor[service.Result]() || out == reflect.TypeFor[*service.Result]() {
		return "the run's [result](../runs.md#statuses)"
	}
	names, _ := jsonFields(out)
	if len(names) == 0 {
		return ""
	}
	return generated.Code(names...)
}

func jsonFields(t reflect.Type) (names []string, fields []reflect.StructField) {
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return nil, nil
	}
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			names = append(names, name)
			fields = append(fields, f)
		}
	}
	return names, fields
}
