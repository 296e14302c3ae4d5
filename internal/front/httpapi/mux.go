package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/front/web"
)

func (s *Server) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range s.routes() {
		method, path, _ := strings.Cut(r.pattern, " ")
		methods[path] = append(methods[path], method)
		mux.Handle(r.pattern, s.handler(r))
	}
	for path, allowed := range methods {
		mux.Handle(path, s.handler(route{serve: func(x *exchange) error {
			x.w.Header().Set("Allow", strings.Join(allowed, ", "))
			return web.Errorf(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s", path, strings.Join(allowed, " or "))
		}}))
	}

	var mcp, console http.Handler
	if s.config.Role != RoleWorker {
		if console = s.config.Console; s.config.MCP != nil {
			mcp = s.config.MCP(s.tokens.authenticate)
		}
	}
	mux.Handle("/mcp", s.handler(route{serve: mount(mcp)}))
	mux.Handle("/metrics", s.handler(route{serve: mount(s.config.Metrics)}))
	mux.Handle("/v1/", s.handler(route{serve: mount(nil)}))
	mux.Handle("/", s.handler(route{serve: mount(console), public: true}))
	return mux
}

// mount serves with h, or answers 404 if there is none.
func mount(h http.Handler) func(*exchange) error {
	return func(x *exchange) error {
		if h == nil {
			return web.Errorf(http.StatusNotFound, "not_found", "this server has no route %.200q", x.URL.Path)
		}
		h.ServeHTTP(x.w, x.Request)
		return nil
	}
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// handler puts a route behind the guards, and logs what came of each request.
func (s *Server) handler(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		w.Header().Set("X-Content-Type-Options", "nosniff")
		limited := *r // net/http needs the original body to see that a client awaits "100 Continue"
		limited.Body = http.MaxBytesReader(w, r.Body, int64(s.config.MaxBodyBytes))
		x := &exchange{Request: &limited, w: &recorder{ResponseWriter: w}, status: cmp.Or(route.status, http.StatusOK)}
		err := s.guarded(x, route)
		if err != nil && x.w.status == 0 {
			web.WriteError(x.w, s.explain(x.Context(), err))
		}
		s.log(x, route, time.Since(began), err)
	})
}

func (s *Server) guarded(x *exchange, route route) (err error) {
	if err := s.checkSite(x.Request); err != nil {
		return err
	}
	if x.caller, err = s.tokens.identify(x.Request); err != nil && !route.public {
		return err
	}
	if limit := int64(s.config.MaxBodyBytes); x.ContentLength > limit {
		return web.TooLarge(limit)
	}
	if route.held {
		if err := s.hold(); err != nil {
			return err
		}
		defer func() { <-s.held }()
	}
	return route.serve(x)
}

// explain tells a store that is down, which passes, from a fault that does not.
func (s *Server) explain(ctx context.Context, err error) *web.Error {
	e := web.Known(err)
	switch {
	case e != nil:
	case ctx.Err() != nil: // if anyone still listens, it is the server that ended the request
		return errDraining
	case s.pingStore(ctx) != nil:
		return errStoreDown
	default:
		e = web.Errorf(http.StatusInternalServerError, "internal", "%v", err)
	}
	clean := *e
	clean.Message = s.runner.Redactor.String(e.Message)
	return &clean
}

// log leaves out the query and the headers, where secrets travel.
func (s *Server) log(x *exchange, route route, took time.Duration, err error) {
	level, status := slog.LevelInfo, cmp.Or(x.w.status, http.StatusOK)
	switch {
	case status >= http.StatusInternalServerError && x.Context().Err() == nil:
		level = slog.LevelError
	case route.public, err == nil && (x.Method == http.MethodGet || route.reads): // consoles and scrapers read all day
		level = slog.LevelDebug
	}
	clean := func(text string) string { return fmt.Sprintf("%.500s", s.runner.Redactor.String(text)) }
	attrs := []slog.Attr{
		slog.String("method", clean(x.Method)), slog.String("path", clean(x.URL.Path)), slog.Int("status", status),
		slog.Float64("took_ms", float64(took.Microseconds())/1000), slog.String("user", x.caller.Name), slog.String("remote", x.RemoteAddr),
	}
	if err != nil && x.Context().Err() == nil {
		attrs = append(attrs, slog.String("error", clean(err.Error())))
	}
	s.config.Logger.LogAttrs(x.Context(), level, "request", attrs...)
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
