package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/model"
)

const (
	defaultIdleTimeout = 5 * time.Minute // a reasoning model, or a long prompt on a CPU, is silent for minutes
	drainTimeout       = 250 * time.Millisecond
	maxErrorBytes      = 64 << 10
	maxContinuations   = 8 // of one reply, after which it counts as cut
)

// Route is a format, and where requests in it go.
type Route struct {
	Format Format
	URL    *url.URL
}

// Options are a client's settings.
type Options struct {
	Name    string
	Info    func() model.Info
	Other   *Route   // the server's other API, for a model that refuses the first; may be nil
	ListURL *url.URL // where the models are listed
	KeyURL  *url.URL // where the key is checked, if the list is public; may be nil
	Header  http.Header
	Extra   Object // a merge patch for each request; its tools are added to the request's

	Temperature     *float64
	MaxTokens       int
	ReasoningEffort string // the format sends it; the client only names it in errors
	MaxInFlight     int
	IdleTimeout     time.Duration
}

// Client is a model behind an HTTP endpoint.
type Client struct {
	route   Route
	rules   Rules // of the route's format
	options Options
	tools   toolCache
	pacer   pacer
	window  atomic.Int64 // the context window, if an overflow has named it
}

// NewClient returns a client that asks by a route.
func NewClient(route Route, options Options) *Client {
	options.IdleTimeout = cmp.Or(options.IdleTimeout, defaultIdleTimeout)
	// This is not sent. It lets net/http start over when a kept connection turns out to be closed.
	options.Header["Idempotency-Key"] = nil
	c := &Client{route: route, rules: route.Format.Rules(), options: options}
	if options.MaxInFlight > 0 {
		c.pacer.slots = make(chan struct{}, options.MaxInFlight)
	}
	return c
}

// Info describes the model, with the window that its server has named if that is the smaller.
func (c *Client) Info() model.Info {
	info := c.options.Info()
	if learned := int(c.window.Load()); learned > 0 && (info.ContextWindow == 0 || learned < info.ContextWindow) {
		info.ContextWindow = learned
	}
	return info
}

// Complete makes one attempt.
func (c *Client) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	e := c.encodingOf(req)
	if req.Controls != nil {
		if err := e.checkControls(req); err != nil {
			return nil, err
		}
	}
	if err := c.pacer.enter(ctx, req); err != nil {
		return nil, withUsage(explain(ctx, e.URL, err), model.Usage{})
	}
	defer c.pacer.leave()

	draft := &Draft{onDelta: req.OnDelta}
	reply, err := c.attempt(ctx, e, req, draft)
	if err == nil {
		if req.Insist {
			c.pacer.endPause()
		}
		return reply, nil
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		c.learn(r, e, req)
		draft.taken = draft.size > 0
	}
	return nil, withUsage(explain(ctx, e.URL, err), draft.brokenUsage())
}

// withUsage makes an error from explain say what the attempt has used, even if it is the context's.
func withUsage(err error, used model.Usage) error {
	if failed, ok := errors.AsType[*model.Error](err); ok {
		failed.Usage = used
		return failed
	}
	return fmt.Errorf("%w: %w", &model.Error{Fault: model.Permanent, Message: "the attempt was given up", Usage: used}, err)
}

func (c *Client) attempt(ctx context.Context, e *encoding, req *model.Request, draft *Draft) (*model.Reply, error) {
	content, err := e.body(req)
	if err != nil {
		return nil, err
	}
	err = c.exchange(ctx, e.Route, content, draft)
	// A provider may hand over one long reply in several responses.
	for n := 0; err == nil && n < maxContinuations && draft.continues(e.turn.MaxTokens); n++ {
		err = c.exchange(ctx, e.Route, content.with(draft.resume()), draft)
	}
	if err != nil {
		return nil, err
	}
	reply, err := draft.reply(e.tools)
	if err != nil {
		return nil, err
	}
	if e.warned != e.tools {
		e.warned = e.tools
		reply.Warnings = append(reply.Warnings, e.tools.warnings...)
	}
	return reply, nil
}

// exchange sends a body and reads the answer into the draft.
func (c *Client) exchange(ctx context.Context, route Route, content *body, draft *Draft) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	idle := c.options.IdleTimeout
	timer := time.AfterFunc(idle, cancel)
	defer timer.Stop()

	resp, err := c.post(ctx, route.URL, content)
	draft.taken = err == nil || ctx.Err() != nil
	if err == nil {
		defer resp.Body.Close()
		if resp.StatusCode/100 != 2 {
			return refusalOf(resp)
		}
		err = read(&watched{resp.Body, timer, idle}, route.Format, draft)
	}
	switch {
	case err == nil:
		// Only a body that was read to its end leaves its connection fit for reuse.
		timer.Reset(drainTimeout)
		_, _ = io.Copy(io.Discard, resp.Body)
	case ctx.Err() != nil:
		return Fail(model.Transient, "it sent nothing for %s; if it is only slow, raise idle_timeout", idle)
	}
	return err
}

func (c *Client) post(ctx context.Context, u *url.URL, content *body) (*http.Response, error) {
	resp, err := transport.RoundTrip(c.request(ctx, u, content))
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "write" {
		// The server never had the request, so this is no second attempt.
		// llama.cpp closes a kept connection unannounced.
		return transport.RoundTrip(c.request(ctx, u, content))
	}
	return resp, err
}

// request has a copy of content to read, since reading uses it up.
func (c *Client) request(ctx context.Context, u *url.URL, content *body) *http.Request {
	req := &http.Request{
		Method: http.MethodPost, URL: u, Header: c.options.Header,
		Body: new(*content), ContentLength: int64(content.size()),
		GetBody: func() (io.ReadCloser, error) { return new(*content), nil },
	}
	return req.WithContext(ctx)
}

// learn draws from a refusal what later attempts need to know, and adds to it what may help.
func (c *Client) learn(r *refusal, e *encoding, req *model.Request) {
	switch {
	case r.Fault == model.Overflow:
		if window := namedWindow(r.body); window > 0 {
			c.window.Store(window)
		}
		return
	case r.Status == http.StatusTooManyRequests && r.Fault == model.Transient:
		c.pacer.pause(cmp.Or(r.RetryAfter, defaultPause))
		return
	case r.Code != "":
		return
	}
	d := &diagnosis{encoding: e, req: req, refusal: r}
	if unsupported := d.controlThatChangedAPI(); unsupported != nil {
		r.failure = *unsupported
		return
	}
	r.Concessions = d.concessions()
	if r.Concessions != nil {
		return
	}
	r.Message += d.setting()
	if req.Controls != nil && r.Fault == model.Permanent && (namesControl(r, req) || d.namedTool() != nil) {
		r.Code = model.Unsupported
	}
}

// explain turns any failure into the context's error, or into a new *model.Error whose Message names the endpoint.
func explain(ctx context.Context, u *url.URL, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	out := Fail(model.Transient, "%v", err)
	out.Public = "the connection to its server failed" // the errors of net and tls name hosts
	known, isKnown := errors.AsType[*model.Error](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case isKnown:
		*out = *known
	case badCertificate, errors.Is(err, http.ErrSchemeMismatch):
		out.Fault = model.Permanent
	case notTLS:
		out = Fail(model.Permanent, "it does not speak HTTPS; check base_url")
	default:
		out.Message += "; check that the server is running and that base_url is right"
	}
	out.Public = cmp.Or(out.Public, out.Message)
	out.Message = fmt.Sprintf("%s://%s%s: %s", u.Scheme, u.Host, u.Path, out.Message)
	return out
}
