package mcpserve

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/mcpwire"
)

const (
	defaultSessionTimeout = 30 * time.Minute
	headerTimeout         = 10 * time.Second
	idleTimeout           = 2 * time.Minute
	shutdownGrace         = 5 * time.Second
)

// Handler serves both protocol eras on one URL. It adds middleware to server, so a server is
// served once. The handler is also an io.Closer, which cancels open calls and ends the sessions.
func Handler(server *mcp.Server, opts Options) http.Handler {
	life, stop := context.WithCancel(context.Background())
	server.AddReceivingMiddleware(recovering, identifying, until(life))
	era := func(o mcp.StreamableHTTPOptions) http.Handler {
		o.MaxRequestBodyBytes = -1          // readBody does it
		o.DisableLocalhostProtection = true // admit does it, and lets a token in through a proxy
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &o)
	}
	// A stateful handler would push newer clients down to the older era,
	// and a stateless one could not send requests to older clients.
	return &handler{
		server:  server,
		stop:    stop,
		opts:    opts,
		classic: era(mcp.StreamableHTTPOptions{SessionTimeout: cmp.Or(opts.SessionTimeout, defaultSessionTimeout)}),
		modern:  era(mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true}),
	}
}

type handler struct {
	server          *mcp.Server
	stop            context.CancelFunc
	opts            Options
	classic, modern http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var caller Caller
	if h.opts.Authenticate != nil {
		var err error
		if caller, err = h.opts.Authenticate(r); err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
	}
	if err := admit(r, caller); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	era, rewrite := h.classic, h.opts.RewriteClassic
	if r.Header.Get("Mcp-Protocol-Version") >= mcpwire.Modern {
		era, rewrite = h.modern, nil
	}
	if r.Method == http.MethodPost {
		r = r.Clone(r.Context())
		if err := h.readBody(w, r, rewrite); err != nil {
			web.WriteError(w, web.Known(err))
			return
		}
	}
	serveAs(caller, era, w, r)
}

// readBody holds a request to the HTTP API's limits, and leaves its body in memory for the SDK.
func (h *handler) readBody(w http.ResponseWriter, r *http.Request, rewrite func([]byte) []byte) error {
	r.Body = http.MaxBytesReader(w, r.Body, cmp.Or(h.opts.MaxBody, web.DefaultMaxBodyBytes))
	body, err := web.ReadBody(w, r)
	if rewrite != nil {
		body = rewrite(body)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

func (h *handler) Close() error {
	h.stop()
	var err error
	for session := range h.server.Sessions() {
		err = errors.Join(err, session.Close())
	}
	return err
}

// admit keeps out other sites' pages, and anyone off this machine who has no token.
func admit(r *http.Request, caller Caller) error {
	if caller.anonymous() {
		local, overTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if overTCP && !local.IP.IsLoopback() || !IsLoopback(r.Host) {
			return errors.New("without a token this server answers only on localhost")
		}
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		u, err := url.Parse(origin)
		if err != nil || !IsLoopback(u.Host) && !strings.EqualFold(u.Host, r.Host) {
			return errors.New("this server does not answer the pages of another origin")
		}
	}
	return nil
}

// IsLoopback reports whether a host, with or without a port, can only mean this machine.
func IsLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// ListenAndServe serves handler at /mcp and /, beside /health, and tells ready the URL of /mcp.
// When ctx ends, open calls get five seconds to finish, and handler is closed if it can be.
func ListenAndServe(ctx context.Context, addr string, handler http.Handler, ready func(url string)) error {
	if closer, ok := handler.(io.Closer); ok {
		defer closer.Close()
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", endingStreams(ctx, handler))
	mux.Handle("/{$}", endingStreams(ctx, handler)) // where PMCP's clients look
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"status":"ok"}`+"\n")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	if ready != nil {
		ready("http://" + listener.Addr().String() + "/mcp")
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace) // the deferred closes end whatever outlasts it
	return nil
}

// endingStreams ends notification streams with life. They never finish, so a shutdown must not wait for them.
func endingStreams(life context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || r.Header.Get("Mcp-Method") == "subscriptions/listen" {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(life, cancel)()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}
