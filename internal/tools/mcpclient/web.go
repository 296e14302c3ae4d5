package mcpclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/tools/mcpclient/oauth"
)

const (
	sessionHeader = "Mcp-Session-Id"
	maxErrorBody  = 64 << 10
	maxResends    = 2 // of a request that is not a tool's call, after a transient error
)

// authorizer supplies bearer tokens.
type authorizer interface {
	// Token returns the token to send, if there is one.
	Token(ctx context.Context) (string, error)
	// Renew makes Token return another than the one that resp refused, or says why it cannot.
	Renew(ctx context.Context, refused string, resp *http.Response) error
}

// web makes a session's HTTP requests. It intercepts what comes back, and turns each failure into
// an error for its one request, where the SDK would end the session and every call on it.
type web struct {
	session     *session
	origin      *url.URL
	auth        authorizer
	unavailable atomic.Int32 // answers of 503 in a row
}

func newWeb(s *session, auth authorizer) (*web, error) {
	origin, err := url.Parse(s.server.URL)
	if err != nil || origin.Host == "" || origin.Scheme != "http" && origin.Scheme != "https" {
		return nil, errors.New("it needs a command, or a url that begins with http:// or https://")
	}
	return &web{session: s, origin: origin, auth: auth}, nil
}

// statusError is an HTTP status that is not a success.
type statusError struct {
	code int
	body string
}

func (e *statusError) Error() string {
	text := strings.TrimSuffix(fmt.Sprintf("HTTP %d %s: %s", e.code, http.StatusText(e.code), e.body), ": ")
	if e.code == http.StatusUnauthorized {
		return text + " (check the server's `headers`)"
	}
	return text
}

// suggestsSSE reports whether this is how a server of the legacy transport answers a POST.
func (e *statusError) suggestsSSE() bool {
	return e.code == http.StatusBadRequest || e.code == http.StatusNotFound || e.code == http.StatusMethodNotAllowed
}

func (w *web) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host != w.origin.Host || req.URL.Scheme != w.origin.Scheme {
		return nil, fmt.Errorf("it sent troupe on to %s://%s: if that is right, put it in the server's `url`",
			req.URL.Scheme, req.URL.Host)
	}
	ex := exchangeOf(req.Context())
	if req.Method == http.MethodGet && ex == nil && w.session.transport == viaHTTP {
		return w.standalone(req), nil
	}
	resp, err := w.exchange(req, ex)
	if err != nil && req.Method == http.MethodGet && ex != nil && ex.call != nil {
		// The SDK would go on trying to resume the stream for half a minute, and then end the session.
		ex.call.cancel(fmt.Errorf("its answer broke off, and cannot be resumed: %w", err))
	}
	return resp, err
}

// exchange makes a request, and returns what the SDK should see of the response.
func (w *web) exchange(req *http.Request, ex *exchange) (*http.Response, error) {
	resp, err := w.send(req, ex)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode >= http.StatusBadRequest:
		return w.refuse(req, resp, ex)
	case resp.StatusCode >= http.StatusMultipleChoices:
		return resp, nil
	}
	w.unavailable.Store(0)
	callsTool := ex != nil && ex.method == methodCallTool && req.Method == http.MethodPost && w.session.transport == viaHTTP
	switch {
	case isEventStream(resp):
		stream := newEvents(w.session, resp.Body, ex)
		if callsTool {
			stream.await() // the first event is usually the answer
		}
		resp.Body = stream
	case ex != nil && w.session.transport == viaHTTP:
		if err := w.interceptBody(resp, ex); err != nil {
			return nil, err
		}
	}
	if callsTool && ex.result() != nil && keepsSession(req, resp) {
		resp.Body.Close()
		return nil, errAnswered
	}
	return resp, nil
}

// errAnswered ends a request for the SDK once its exchange has the result, which is all that the call reads.
// Given a response, the SDK would pass an empty result through two more goroutines.
var errAnswered = errors.New("the call has its result")

// keepsSession reports whether resp names no other session than req did.
func keepsSession(req *http.Request, resp *http.Response) bool {
	id := resp.Header.Get(sessionHeader)
	return id == "" || id == req.Header.Get(sessionHeader)
}

// send makes a request, and makes it again if its token was renewed or it is safe to repeat.
func (w *web) send(req *http.Request, ex *exchange) (*http.Response, error) {
	ctx := req.Context()
	repeatable := ex == nil || ex.method != methodCallTool || req.Method == http.MethodGet
	for renewed, resends := false, 0; ; {
		resp, token, err := w.sendOnce(req, ex)
		switch {
		case err != nil:
			return nil, err
		case w.auth != nil && oauth.IsChallenge(resp) && !renewed && req.Method != http.MethodDelete:
			renewed = true
			err = w.auth.Renew(ctx, token, resp)
			if errors.Is(err, ErrLogin) && resp.StatusCode == http.StatusUnauthorized {
				w.dropSession(req) // it may be the session that is no longer known
			}
		case isTransient(resp.StatusCode) && resends < maxResends && repeatable:
			resends++
			err = ctxtime.Sleep(ctx, backoff(50*time.Millisecond, resends, time.Second))
		default:
			return resp, nil
		}
		resp.Body.Close()
		req = req.Clone(ctx)
		if err == nil && req.GetBody != nil {
			req.Body, err = req.GetBody()
		}
		if err != nil {
			return nil, err
		}
	}
}

func isTransient(status int) bool {
	return status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// sendOnce adds headers in place, since the SDK makes each request for this one use.
func (w *web) sendOnce(req *http.Request, ex *exchange) (resp *http.Response, token string, err error) {
	if err := req.Context().Err(); err != nil {
		return nil, "", err
	}
	for name, value := range w.session.server.Headers {
		req.Header.Set(name, value)
	}
	if ex != nil && ex.params != nil && ex.params.TaskID != "" && w.session.in2026() {
		req.Header.Set("Mcp-Name", ex.params.TaskID)
	}
	if w.auth != nil {
		token, err = w.auth.Token(req.Context())
		if err != nil {
			return nil, "", err
		}
		if token != "" {
			w.session.instance.learn(token)
			req.Header.Set("Authorization", "Bearer "+token)
		}
	}
	resp, err = w.session.server.pool.http.RoundTrip(req)
	if ex != nil && req.Method == http.MethodPost && mayHaveActed(resp, err) {
		ex.sent.Store(true)
	}
	if err != nil && req.Context().Err() == nil && ex != nil && ex.call != nil {
		w.session.changed() // so that the next turn finds out whether the server is down
	}
	return resp, token, err
}

func mayHaveActed(resp *http.Response, err error) bool {
	if err == nil {
		const clientClosedRequest = 499 // a proxy's word for a request that it had passed on
		status := resp.StatusCode
		turnedAway := status >= http.StatusTemporaryRedirect && status < clientClosedRequest &&
			status != http.StatusRequestTimeout
		return !turnedAway
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Op != "dial" && failed.Op != "proxyconnect"
	}
	return !errors.As(err, new(*tls.CertificateVerificationError))
}

// refuse handles an HTTP error. Only one that carries a JSON-RPC answer goes on to the SDK.
func (w *web) refuse(req *http.Request, resp *http.Response, ex *exchange) (*http.Response, error) {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // the status says enough without it
	resp.Body.Close()
	body = w.session.instance.hide(body)
	msg, _ := jsonrpc.DecodeMessage(body)
	reply, _ := msg.(*jsonrpc.Response)
	answered := reply != nil && reply.Error != nil && ex != nil &&
		resp.StatusCode != http.StatusUnauthorized && !isTransient(resp.StatusCode)

	dropped := w.sessionIsStale(resp.StatusCode, body, answered) && w.dropSession(req)
	if ex != nil && ex.method == methodCallTool && w.namesSession(req) && !isTransient(resp.StatusCode) {
		w.session.changed() // whatever the status, the next listing shows whether the session still works
	}
	if answered && !dropped {
		ex.keep(reply)
		resp.Body = io.NopCloser(bytes.NewReader(body))
		return resp, nil
	}
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		body = nil
	}
	return nil, &statusError{code: resp.StatusCode, body: excerpt(body)}
}

// namesSession reports whether req belongs to a session, which legacy SSE names in the URL.
func (w *web) namesSession(req *http.Request) bool {
	return req.Header.Get(sessionHeader) != "" || w.session.transport == viaSSE && req.Method == http.MethodPost
}

// dropSession retires the session that req named, and reports whether it named one.
func (w *web) dropSession(req *http.Request) bool {
	if !w.namesSession(req) {
		return false
	}
	w.session.retire()
	w.session.changed()
	return true
}

// sessionIsStale reports whether the server has forgotten the session. The protocol says 404,
// and servers also say 400, 401, 410 and 503.
func (w *web) sessionIsStale(status int, body []byte, answered bool) bool {
	switch status {
	case http.StatusNotFound, http.StatusBadRequest, http.StatusUnauthorized, http.StatusGone:
		text := bytes.ToLower(body)
		return !answered || bytes.Contains(text, []byte("session")) || bytes.Contains(text, []byte("initializ"))
	case http.StatusServiceUnavailable:
		return w.unavailable.Add(1) > 1
	}
	return false
}

// interceptBody reads a response that is one message, and leaves what the SDK should see of it.
func (w *web) interceptBody(resp *http.Response, ex *exchange) error {
	defer resp.Body.Close()
	body, err := readBody(resp)
	if err != nil {
		return err
	}
	body = w.session.instance.hide(body)
	msg, _ := decodeMessage(body)
	reply, ok := msg.(*jsonrpc.Response)
	if !ok {
		return fmt.Errorf("its answer (HTTP %d) is not JSON-RPC: %s", resp.StatusCode, excerpt(body))
	}
	data, err := jsonrpc.EncodeMessage(w.session.capture(reply, ex))
	resp.Header.Set("Content-Type", "application/json")
	resp.Body = io.NopCloser(bytes.NewReader(data))
	return err
}

func readBody(resp *http.Response) ([]byte, error) {
	if resp.ContentLength > maxMessage {
		return nil, errTooLarge
	}
	if resp.ContentLength > 0 {
		body := make([]byte, resp.ContentLength)
		_, err := io.ReadFull(resp.Body, body)
		return body, err
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxMessage+1))
	if len(body) > maxMessage {
		return nil, errTooLarge
	}
	return body, err
}
