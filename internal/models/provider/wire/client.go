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
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

const (
	defaultIdleTimeout = 5 * time.Minute // a reasoning model, or a long prompt on a CPU, is silent for minutes
	drainTimeout       = 250 * time.Millisecond
	listTimeout        = 15 * time.Second
	maxErrorBytes      = 64 << 10
	// No tokenizer packs prose, code or JSON this tightly.
	implausibleBytesPerToken = 10
)

// Options are a client's settings.
type Options struct {
	Name        string
	Info        func() model.Info
	URL         *url.URL // where a request goes
	ListURL     *url.URL // where the models are listed
	Header      http.Header
	Extra       Object // a merge patch for each request; its tools are added to the request's
	Temperature *float64
	MaxTokens   int
	MaxInFlight int
	IdleTimeout time.Duration
	MayCut      bool // the server may drop part of a long prompt and answer all the same
}

// Client is a model behind an HTTP endpoint.
type Client struct {
	format  Format
	rules   Rules
	options Options
	tools   toolCache
	pacer   pacer
	window  atomic.Int64 // the context window, if an overflow has named it
}

// NewClient returns a client that speaks a format.
func NewClient(format Format, options Options) *Client {
	options.IdleTimeout = cmp.Or(options.IdleTimeout, defaultIdleTimeout)
	// This is not sent. It lets net/http start over when a kept connection turns out to be closed.
	options.Header["Idempotency-Key"] = nil
	c := &Client{format: format, rules: format.Rules(), options: options}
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
	if req.Controls != nil {
		if err := c.checkControls(req); err != nil {
			return nil, err
		}
	}
	e := c.encodingOf(req)
	if err := c.pacer.enter(ctx); err != nil {
		return nil, c.explain(ctx, c.options.URL, err)
	}
	defer c.pacer.leave()
	reply, err := c.attempt(ctx, e, req)
	for err != nil && req.Scratch != nil && e.withdrawTool(err) {
		reply, err = c.attempt(ctx, e, req)
	}
	if err == nil {
		return reply, nil
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		c.learn(r, e, req)
	}
	return nil, c.explain(ctx, c.options.URL, err)
}

func (c *Client) attempt(ctx context.Context, e *encoding, req *model.Request) (*model.Reply, error) {
	content, err := e.body(req)
	if err != nil {
		return nil, err
	}
	draft := &Draft{onDelta: req.OnDelta}
	if err := c.exchange(ctx, content, draft); err != nil {
		return nil, err
	}
	reply, err := draft.reply(e.tools)
	if err != nil {
		return nil, err
	}
	if e.warned != e.tools {
		e.warned, reply.Warnings = e.tools, append(reply.Warnings, e.tools.warnings...)
		for _, t := range e.withdrawn {
			reply.Warnings = append(reply.Warnings, notOffered(t.name, t.why))
		}
	}
	if counted := reply.Usage.InputTokens; c.options.MayCut && !e.hasMedia && c.looksCut(req, content.size(), counted) {
		reply.Warnings = append(reply.Warnings, fmt.Sprintf(
			"the server counted %d tokens in a prompt of %d bytes, so it has probably cut the prompt: "+
				"raise its context size (for Ollama, use provider ollama and set context_window)", counted, content.size()))
	}
	return reply, nil
}

func (c *Client) looksCut(req *model.Request, bytes, tokens int) bool {
	const shortestCutPrompt = 4 << 10
	return tokens > 0 && bytes > shortestCutPrompt && (tokens == c.Info().ContextWindow ||
		bytes/tokens >= implausibleBytesPerToken && (bytes-c.thinkingBytes(req))/tokens >= implausibleBytesPerToken)
}

// thinkingBytes is the size of the thinking and signatures in a request, which a server need not count.
func (c *Client) thinkingBytes(req *model.Request) (n int) {
	for _, m := range req.Messages {
		for _, p := range m.Parts {
			if c.wrote(m) && p.Opaque != nil {
				n += len(p.Opaque) + len(p.Text)
			}
		}
	}
	return n
}

// exchange sends a body and reads the answer into the draft.
func (c *Client) exchange(ctx context.Context, content body, draft *Draft) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	idle := c.options.IdleTimeout
	timer := time.AfterFunc(idle, cancel)
	defer timer.Stop()

	resp, err := c.post(ctx, content)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "write" {
		// The server never had the whole request. llama.cpp closes a kept connection unannounced.
		resp, err = c.post(ctx, content)
	}
	if err == nil {
		defer resp.Body.Close()
		if resp.StatusCode/100 != 2 {
			return refusalOf(resp)
		}
		if err = read(&watched{resp.Body, timer, idle}, c.format, draft); err == nil {
			// Only a body that was read to its end leaves its connection fit for reuse.
			timer.Reset(drainTimeout)
			_, _ = io.Copy(io.Discard, resp.Body)
		}
	}
	if err != nil && ctx.Err() != nil {
		return Fail(model.Transient, "it sent nothing for %s; if it is only slow, raise idle_timeout", idle)
	}
	return err
}

func (c *Client) post(ctx context.Context, content body) (*http.Response, error) {
	return transport.RoundTrip((&http.Request{
		Method: http.MethodPost, URL: c.options.URL, Header: c.options.Header,
		Body: new(content), ContentLength: int64(content.size()),
		GetBody: func() (io.ReadCloser, error) { return new(content), nil },
	}).WithContext(ctx))
}

// learn draws from a refusal what later attempts need to know.
func (c *Client) learn(r *refusal, e *encoding, req *model.Request) {
	switch {
	case r.Fault == model.Overflow:
		if window := namedWindow(r.body); window > 0 {
			c.window.Store(window)
		}
	case r.status == http.StatusTooManyRequests && r.Fault == model.Transient:
		c.pacer.pause(cmp.Or(r.RetryAfter, defaultPause))
	case namesControl(r, req.Controls):
		r.Code = model.Unsupported
	case req.Scratch == nil && req.Controls == nil || !r.aboutContent():
	case refusesThinking(r.body) && slices.ContainsFunc(req.Messages, c.wrote):
		r.Fault, r.Code = model.Transient, journal.ThinkingRefused
		r.Message += "; the next attempt leaves earlier thinking out"
	case req.Controls != nil: // the gateway leaves out nothing that its client wrote
		if i, ok := refusedTool(r.body); ok && r.Fault == model.Permanent && i < len(e.tools.sent) {
			r.Code, r.Message = model.Unsupported, r.Message+"; mend the tool "+e.tools.sent[i]+", or leave it out"
		}
	default:
		if instead := e.concede(r.said); instead != "" {
			r.Fault, r.Message = model.Transient, r.Message+"; "+instead
		}
	}
}

func (c *Client) wrote(m *model.Message) bool { return m.Source == c.options.Name }

// explain turns any failure into the context's error, or into a *model.Error that names the endpoint.
func (c *Client) explain(ctx context.Context, u *url.URL, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	out := Fail(model.Transient, "%v", err)
	if known, ok := errors.AsType[*model.Error](err); ok {
		*out = *known
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		out.Fault = model.Permanent
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		out = Fail(model.Permanent, "it does not speak HTTPS; check base_url")
	} else {
		out.Message += "; check that the server is running and that base_url is right"
	}
	out.Message = fmt.Sprintf("%s://%s%s: %s", u.Scheme, u.Host, u.Path, out.Message)
	return out
}

// List returns the server's list of models, which costs no tokens.
func (c *Client) List(ctx context.Context) (string, error) {
	list, err := c.list(ctx)
	if err != nil {
		return "", c.explain(ctx, c.options.ListURL, err)
	}
	return list, nil
}

func (c *Client) list(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	resp, err := transport.RoundTrip((&http.Request{
		Method: http.MethodGet, URL: c.options.ListURL, Header: c.options.Header,
	}).WithContext(ctx))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", refusalOf(resp)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxChunkBytes))
	if err != nil {
		return "", err
	}
	list := string(data)
	if !Valid(list) {
		return "", notAReply(list)
	}
	return list, nil
}
