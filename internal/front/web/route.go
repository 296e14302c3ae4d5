package web

import (
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/service"
)

// Route is one operation. The router and the OpenAPI description are both made from it.
type Route struct {
	ID      string // the operationId
	Pattern string // "METHOD /path", or for a Mount only a path
	Summary string
	Header  string // a request header that it honours
	Status  int    // of success; zero is 200
	Public  bool   // it needs no token
	Guests  bool   // guests may use it; any other route refuses them
	Reads   bool   // it changes nothing, though it is a POST
	Held    bool   // it stays open for a run or a model, so it needs a place from Service.Hold
	Streams bool   // it can answer with server-sent events

	// Check, if set, is the service's rule on who may use a route that makes no call of the service.
	Check func(service.User) error

	In, Out reflect.Type // the query of a GET, or else the body; and the JSON answer, if any
	Serve   func(*Exchange) error
}

// Described is the pattern as OpenAPI writes it, which has no mark for a parameter that may hold a slash.
func (r Route) Described() string { return strings.Replace(r.Pattern, "...}", "}", 1) }

// Exchange is a request and its answer.
type Exchange struct {
	*http.Request
	Writer http.ResponseWriter
	User   service.User // the zero User, if a public route got no known token
	Status int          // of the answer, if it succeeds
}

// None is the input of a route that takes none.
type None struct{}

// Handle completes a route with a handler that takes and returns JSON, and with its types.
func Handle[In, Out any](r Route, handler func(*Exchange, In) (Out, error)) Route {
	r.Out = reflect.TypeFor[Out]()
	return HandleRaw(r, func(x *Exchange, in In) error {
		out, err := handler(x, in)
		if err != nil {
			return err
		}
		return WriteJSON(x.Writer, x.Status, out)
	})
}

// HandleRaw is Handle for a handler that writes its own answer.
func HandleRaw[In any](r Route, handler func(*Exchange, In) error) Route {
	r.In = reflect.TypeFor[In]()
	r.Serve = func(x *Exchange) error {
		var in In
		if err := x.decode(&in); err != nil {
			return err
		}
		return handler(x, in)
	}
	return r
}

// Mount returns a route that hands every method on a path to h, or answers 404 if h is nil.
func Mount(path string, h http.Handler) Route {
	return Route{Pattern: path, Serve: func(x *Exchange) error {
		if h == nil {
			return Errorf(http.StatusNotFound, "not_found", "this server has no route %.200q", x.URL.Path)
		}
		h.ServeHTTP(x.Writer, x.Request)
		return nil
	}}
}

func (x *Exchange) decode(in any) error {
	if !isPlainText(x.URL.Path) {
		return Invalid("the path is not plain text")
	}
	if x.Method == http.MethodGet || x.Method == http.MethodHead {
		return x.decodeQuery(reflect.ValueOf(in).Elem())
	}
	body, err := ReadBody(x.Writer, x.Request)
	if err != nil {
		return err
	}
	return Decode(body, in, true)
}

// decodeQuery fills the strings, integers and booleans of a struct, by their JSON names.
func (x *Exchange) decodeQuery(in reflect.Value) error {
	query := x.URL.Query()
	for _, field := range reflect.VisibleFields(in.Type()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		text, into := query.Get(name), in.FieldByIndex(field.Index)
		switch {
		case name == "" || text == "":
		case into.Kind() == reflect.Bool:
			on, err := strconv.ParseBool(text)
			if err != nil {
				return Invalid("%s must be true or false", name)
			}
			into.SetBool(on)
		case into.CanInt():
			n, err := strconv.ParseInt(text, 10, into.Type().Bits())
			if err != nil || n < 0 {
				return Invalid("%s must be a whole number, zero or more", name)
			}
			into.SetInt(n)
		case !isPlainText(text):
			return Invalid("%s is not plain text", name)
		default:
			into.SetString(text)
		}
	}
	return nil
}

func isPlainText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}
