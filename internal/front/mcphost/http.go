package mcphost

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
)

// sessionTimeout closes an idle session. Only protocols up to 2025-11-25 have sessions.
const sessionTimeout = 30 * time.Minute

// Handler serves every protocol version on one URL.
type Handler struct {
	server   *Server
	identify auth.Identify
	maxBody  int64
	sessions *sessions

	// A stateful handler would push clients of 2026-07-28 down to 2025-11-25,
	// and a stateless one could not send requests to clients of that version.
	stateful, stateless http.Handler

	streaming  context.Context
	endStreams context.CancelFunc
	endCalls   context.CancelFunc
}

// Handler serves the server over HTTP, to those whom identify names. If that is nil, callers are anonymous.
// maxBodyBytes may be zero, for the default.
func (s *Server) Handler(identify auth.Identify, maxBodyBytes int) *Handler {
	h := &Handler{server: s, identify: identify, maxBody: int64(cmp.Or(maxBodyBytes, web.DefaultMaxBodyBytes))}
	h.sessions = newSessions(maxSessionBytes)
	life, endCalls := context.WithCancel(context.Background())
	h.endCalls = endCalls
	h.streaming, h.endStreams = context.WithCancel(life)
	s.sdk.AddReceivingMiddleware(recovering, identifying, h.sessions.bounding, until(life))
	streamable := func(o mcp.StreamableHTTPOptions) http.Handler {
		o.MaxRequestBodyBytes = -1          // readBody does it
		o.DisableLocalhostProtection = true // admit does it, and lets a token in through a proxy
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.sdk }, &o)
	}
	h.stateful = streamable(mcp.StreamableHTTPOptions{SessionTimeout: sessionTimeout})
	h.stateless = streamable(mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
	return h
}

// ServeHTTP implements http.Handler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, err := h.admit(r)
	if err != nil {
		web.WriteError(w, web.Known(err))
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	if r.Method == http.MethodGet || r.Header.Get("Mcp-Method") == "subscriptions/listen" {
		defer context.AfterFunc(h.streaming, cancel)()
	}
	r = r.Clone(ctx)

	stateless := r.Header.Get("Mcp-Protocol-Version") >= mcpwire.Protocol2026
	if r.Method == http.MethodPost {
		if err := h.readBody(w, r, h.server.tasks && !stateless); err != nil {
			web.WriteError(w, web.Known(err))
			return
		}
	}
	if stateless {
		serveAs(user, h.stateless, w, r)
	} else {
		serveAs(user, h.stateful, w, r)
	}
}

// admit names a request's sender. It keeps out other sites' pages, as MCP requires, and anyone off
// this machine who has no token. Its errors are all known to package web.
func (h *Handler) admit(r *http.Request) (user service.User, err error) {
	if h.identify != nil {
		user, err = h.identify(r)
		if err != nil {
			return user, service.Refuse(service.Unauthorized, "%v", err)
		}
	}
	if err := user.CheckStaff(); err != nil && !h.server.guests {
		return user, err
	}
	if user.Name == "" || user.Anonymous {
		return service.User{Anonymous: true}, auth.CheckLocal(r)
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		page, err := url.Parse(origin)
		if err != nil || !auth.IsLoopback(page.Host) && !strings.EqualFold(page.Host, r.Host) {
			return user, service.Refuse(service.ForeignOrigin, "this server does not answer the pages of another origin")
		}
	}
	return user, nil
}

// readBody holds a request to the HTTP API's limits, and leaves its body in memory for the SDK.
func (h *Handler) readBody(w http.ResponseWriter, r *http.Request, mayAskForTask bool) error {
	r.Body = http.MaxBytesReader(w, r.Body, h.maxBody)
	body, err := web.ReadBody(w, r)
	if mayAskForTask {
		body = markTask(body)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// EndStreams ends the streams of notifications. They never finish, so a shutdown must not wait for them.
func (h *Handler) EndStreams() { h.endStreams() }

// Close cancels the open calls, and ends the sessions.
func (h *Handler) Close() error {
	h.endCalls()
	var err error
	for session := range h.server.sdk.Sessions() {
		err = errors.Join(err, session.Close())
	}
	return err
}
