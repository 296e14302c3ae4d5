package httpapi

import (
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/front/web"
)

// route is one operation of the API. The mux and the OpenAPI description are both made from it.
type route struct {
	id      string // the operationId
	pattern string // "METHOD /path"
	summary string
	header  string // a request header that it honours
	status  int    // of success; zero is 200
	public  bool   // it needs no token
	reads   bool   // it changes nothing, though it is a POST
	held    bool   // it stays open for a run or a model, and counts against MaxRunning
	streams bool   // it can answer with server-sent events

	in, out reflect.Type // the query of a GET, or else the body; and the JSON answer, if any
	serve   func(*exchange) error
}

// described is the pattern as OpenAPI writes it, which has no mark for a parameter that may hold a slash.
func (r route) described() string { return strings.Replace(r.pattern, "...}", "}", 1) }

// exchange is a request and its answer.
type exchange struct {
	*http.Request
	w      *recorder
	caller caller
	status int // of the answer, if it succeeds
}

// none is the input of a route that takes none.
type none struct{}

// handle completes a route with a handler that takes and returns JSON, and with its types.
func handle[In, Out any](r route, handler func(*exchange, In) (Out, error)) route {
	r.out = reflect.TypeFor[Out]()
	return handleRaw(r, func(x *exchange, in In) error {
		out, err := handler(x, in)
		if err != nil {
			return err
		}
		return web.WriteJSON(x.w, x.status, out)
	})
}

// handleRaw is handle for a handler that writes its own answer.
func handleRaw[In any](r route, handler func(*exchange, In) error) route {
	r.in = reflect.TypeFor[In]()
	r.serve = func(x *exchange) error {
		var in In
		if err := x.decode(&in); err != nil {
			return err
		}
		return handler(x, in)
	}
	return r
}

func (x *exchange) decode(in any) error {
	if !isPlainText(x.URL.Path) {
		return web.Invalid("the path is not plain text")
	}
	if x.Method == http.MethodGet || x.Method == http.MethodHead {
		return x.decodeQuery(reflect.ValueOf(in).Elem())
	}
	body, err := web.ReadBody(x.w, x.Request)
	if err != nil {
		return err
	}
	return web.Decode(body, in, true)
}

// decodeQuery fills the strings, integers and booleans of a struct, by their JSON names.
func (x *exchange) decodeQuery(in reflect.Value) error {
	query := x.URL.Query()
	for _, field := range reflect.VisibleFields(in.Type()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		text, into := query.Get(name), in.FieldByIndex(field.Index)
		switch {
		case name == "" || text == "":
		case into.Kind() == reflect.Bool:
			on, err := strconv.ParseBool(text)
			if err != nil {
				return web.Invalid("%s must be true or false", name)
			}
			into.SetBool(on)
		case into.CanInt():
			n, err := strconv.ParseInt(text, 10, into.Type().Bits())
			if err != nil || n < 0 {
				return web.Invalid("%s must be a whole number, zero or more", name)
			}
			into.SetInt(n)
		case !isPlainText(text):
			return web.Invalid("%s is not plain text", name)
		default:
			into.SetString(text)
		}
	}
	return nil
}

func isPlainText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}
