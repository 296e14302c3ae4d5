package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	connectTimeout = 15 * time.Second
	maxIdleConns   = 1024
)

// transport is used without an http.Client, so no redirect is followed and a key goes to one host only.
var transport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         dial,
	ForceAttemptHTTP2:   true,
	TLSHandshakeTimeout: connectTimeout,
	MaxIdleConnsPerHost: maxIdleConns,
	IdleConnTimeout:     90 * time.Second,
	DisableCompression:  true, // a compressed stream arrives in bursts
	HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	// Each request in flight holds a connection, and at the default sizes these buffers are a
	// third of the heap. Bodies are written and read past them.
	WriteBufferSize: 1 << 10,
	ReadBufferSize:  2 << 10,
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c}, nil
}

// conn sends a request's header and the pieces of its body in one system call. net/http would send the header
// in a packet of its own, and copy the body through a new buffer. Under TLS, it only passes records on.
type conn struct {
	net.Conn
	header []byte // held back until the body comes, which every POST of this package has
}

func (c *conn) Write(p []byte) (int, error) {
	if len(c.header) > 0 {
		n, err := c.send(p)
		return int(n), err
	}
	if bytes.HasPrefix(p, []byte("POST ")) && bytes.HasSuffix(p, []byte("\r\n\r\n")) {
		c.header = append(c.header, p...)
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// ReadFrom is how net/http hands over a body, limited to the length that the header states.
func (c *conn) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok {
		if content, ok := limited.R.(*body); ok && int64(content.size()) == limited.N {
			pieces := *content
			*content = body{}
			return c.send(pieces[:]...)
		}
	}
	return io.Copy(struct{ io.Writer }{c}, r) // without this method, which it would call
}

// send writes any header that is held, and then pieces. It returns how much of those it wrote.
func (c *conn) send(pieces ...[]byte) (int64, error) {
	header := c.header
	c.header = header[:0]
	all := append(net.Buffers{header}, pieces...)
	n, err := all.WriteTo(c.Conn)
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		failed.Op = "write" // which post looks for; each system has its own name for this call
	}
	return max(n-int64(len(header)), 0), err
}

// watched is a response's body that puts off a timer whenever bytes arrive.
type watched struct {
	body  io.Reader
	timer *time.Timer
	idle  time.Duration
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	if n > 0 {
		w.timer.Reset(w.idle)
	}
	return n, err
}
