package web

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
)

// Router puts routes behind the checks that every request passes, and logs what came of each.
type Router struct {
	Service      *service.Service
	Tokens       *auth.Tokens
	CORS         []string // the origins whose pages may call the routes that admit guests
	MaxBodyBytes int
	Logger       *slog.Logger
}

// Handler serves the routes. One of them must have the pattern "/", to take the paths that no other has.
func (rt *Router) Handler(routes []Route) http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{} // by path
	for _, route := range routes {
		mux.Handle(route.Pattern, rt.handler(route))
		if method, path, ok := strings.Cut(route.Pattern, " "); ok {
			methods[path] = append(methods[path], method)
		}
	}
	for path, allowed := range methods {
		mux.Handle(path, rt.handler(Route{Serve: func(x *Exchange) error {
			x.Writer.Header().Set("Allow", strings.Join(allowed, ", "))
			return Errorf(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s", path, strings.Join(allowed, " or "))
		}}))
	}
	return withCORS(mux, routes, rt.CORS)
}

func (rt *Router) handler(route Route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		w.Header().Set("X-Content-Type-Options", "nosniff")
		limited := *r // net/http needs the original body to see that a client awaits "100 Continue"
		limited.Body = http.MaxBytesReader(w, r.Body, int64(rt.MaxBodyBytes))
		answer := &recorder{ResponseWriter: w}
		x := &Exchange{Request: &limited, Writer: answer, Status: cmp.Or(route.Status, http.StatusOK)}
		err := rt.serve(x, route)
		if err != nil && answer.status == 0 {
			WriteError(answer, Explain(x.Context(), rt.Service, err))
		}
		rt.log(x, route, cmp.Or(answer.status, http.StatusOK), time.Since(began), err)
	})
}

func (rt *Router) serve(x *Exchange, route Route) (err error) {
	if err := rt.Tokens.CheckSite(x.Request); err != nil {
		return err
	}
	x.User, err = rt.Tokens.Identify(x.Request)
	if err != nil && !route.Public {
		if provider := rt.Tokens.Provider(); provider != nil && service.CodeOf(err) == service.Unauthorized {
			x.Writer.Header().Set("WWW-Authenticate", provider.Challenge(x.Request))
		}
		return err
	}
	if !route.Public && !route.Guests {
		if err := x.User.CheckStaff(); err != nil {
			return err
		}
	}
	if route.Check != nil {
		if err := route.Check(x.User); err != nil {
			return err
		}
	}
	if limit := int64(rt.MaxBodyBytes); x.ContentLength > limit {
		return TooLarge(limit)
	}
	if route.Held {
		held, release, err := rt.Service.Hold(x.Context(), x.User)
		if err != nil {
			return err
		}
		defer release()
		x.Request = x.WithContext(held)
	}
	return route.Serve(x)
}

// log leaves out the query and the headers, where secrets travel.
func (rt *Router) log(x *Exchange, route Route, status int, took time.Duration, err error) {
	level := slog.LevelInfo
	switch {
	case status >= http.StatusInternalServerError && x.Context().Err() == nil:
		level = slog.LevelError
	case route.Public, err == nil && (x.Method == http.MethodGet || route.Reads): // consoles and scrapers read all day
		level = slog.LevelDebug
	}
	if !rt.Logger.Enabled(x.Context(), level) {
		return
	}
	clean := func(text string) string { return fmt.Sprintf("%.500s", rt.Service.Redact(text)) }
	attrs := []slog.Attr{
		slog.String("method", clean(x.Method)),
		slog.String("path", clean(x.URL.Path)),
		slog.Int("status", status),
		slog.Float64("took_ms", float64(took.Microseconds())/1000),
		slog.String("user", x.User.Name),
		slog.String("remote", x.RemoteAddr),
	}
	if err != nil && x.Context().Err() == nil {
		attrs = append(attrs, slog.String("error", clean(service.Reveal(err).Error())))
	}
	rt.Logger.LogAttrs(x.Context(), level, "request", attrs...)
}

// recorder notes the status of an answer.
type recorder struct {
	http.ResponseWriter
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap serves http.ResponseController.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// FlushError lets http.ResponseController report a failed flush.
func (r *recorder) FlushError() error { return http.NewResponseController(r.ResponseWriter).Flush() }

// Flush serves mounted handlers that look for an http.Flusher.
func (r *recorder) Flush() { _ = r.FlushError() }
