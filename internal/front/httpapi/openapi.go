package httpapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

type object = map[string]any

// withOpenAPI adds the route that describes the others, and itself.
func (a *API) withOpenAPI(routes []web.Route) []web.Route {
	describe := sync.OnceValues(func() (object, error) { return a.describe(routes) })
	routes = append(routes, web.Handle(
		web.Route{ID: "getOpenAPI", Pattern: "GET /openapi.json", Summary: "This API, in OpenAPI 3.1."},
		func(*web.Exchange, web.None) (object, error) { return describe() },
	))
	return slices.Clone(routes)
}

// describe makes the OpenAPI description from the routes and their handlers' types.
func (a *API) describe(routes []web.Route) (object, error) {
	d := newDescriber()
	d.name("Error", reflect.TypeFor[web.ErrorBody]())
	d.name("Limits", reflect.TypeFor[journal.Limits]())
	d.name("Wait", reflect.TypeFor[service.Wait]())
	d.name("Run", reflect.TypeFor[service.Result]())
	paths := map[string]object{}
	for _, r := range routes {
		method, path, _ := strings.Cut(r.Described(), " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = d.operation(r, method, path)
	}
	return object{
		"openapi":  "3.1.0",
		"info":     object{"title": "troupe", "version": cmp.Or(a.Version, "dev")},
		"security": []object{{"token": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas":         d.named,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
		},
	}, d.err
}

// describer turns Go types into schemas, and keeps the first error.
type describer struct {
	known map[reflect.Type]*jsonschema.Schema
	named map[string]*jsonschema.Schema
	err   error
}

func newDescriber() *describer {
	status := &jsonschema.Schema{Type: "string"}
	for _, s := range journal.Statuses() {
		status.Enum = append(status.Enum, s)
	}
	return &describer{named: map[string]*jsonschema.Schema{}, known: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Types: []string{"string", "number", "boolean", "object", "array", "null"}},
		reflect.TypeFor[object]():          {Type: "object"},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
		reflect.TypeFor[journal.Millis]():  {Type: "number"},
		reflect.TypeFor[journal.Status]():  status,
	}}
}

// name makes a type a component, to which later schemas refer.
func (d *describer) name(name string, t reflect.Type) {
	d.named[name] = d.schema(t)
	d.known[t] = &jsonschema.Schema{Ref: "#/components/schemas/" + name}
}

func (d *describer) schema(t reflect.Type) *jsonschema.Schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: d.known})
	if err != nil {
		d.err = cmp.Or(d.err, err)
		return new(jsonschema.Schema)
	}
	loosen(schema)
	return schema
}

// loosen allows unknown fields, so that a generated client survives a new one. It also
// takes back the bare "null" type that a pointer to a reference is given.
func loosen(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Properties != nil {
		s.AdditionalProperties = nil
	}
	if s.Ref != "" {
		s.Type, s.Types = "", nil
	}
	loosen(s.Items)
	for _, property := range s.Properties {
		loosen(property)
	}
}

func (d *describer) content(t reflect.Type) object {
	return object{"application/json": object{"schema": d.schema(t)}}
}

func (d *describer) operation(r web.Route, method, path string) object {
	success := object{}
	if r.Out != nil {
		success = d.content(r.Out)
	}
	if r.Streams {
		success["text/event-stream"] = object{"schema": object{"type": "string"}}
	}
	status := cmp.Or(r.Status, http.StatusOK)
	op := object{
		"operationId": r.ID, "summary": r.Summary, "parameters": d.parameters(r, method, path),
		"responses": object{
			strconv.Itoa(status): object{"description": http.StatusText(status), "content": success},
			"default":            object{"description": "An error.", "content": d.content(reflect.TypeFor[web.ErrorBody]())},
		},
	}
	if method != http.MethodGet && r.In != reflect.TypeFor[web.None]() {
		op["requestBody"] = object{"required": len(d.schema(r.In).Required) > 0, "content": d.content(r.In)}
	}
	if r.Public {
		op["security"] = []object{}
	}
	return op
}

func (d *describer) parameters(r web.Route, method, path string) []object {
	parameters, text := []object{}, object{"type": "string"}
	for segment := range strings.SplitSeq(path, "/") {
		if name := strings.Trim(segment, "{}"); name != segment {
			parameters = append(parameters, object{"name": name, "in": "path", "required": true, "schema": text})
		}
	}
	if r.Header != "" {
		parameters = append(parameters, object{"name": r.Header, "in": "header", "schema": text})
	}
	if method == http.MethodGet {
		query := d.schema(r.In)
		for _, name := range query.PropertyOrder {
			parameters = append(parameters, object{"name": name, "in": "query", "schema": query.Properties[name]})
		}
	}
	return parameters
}
