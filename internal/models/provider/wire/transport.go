package wire

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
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
	return conn{c}, nil
}

// conn sends bodies through a pooled buffer, where net/http would allocate one for each request.
type conn struct{ net.Conn }

type sendBuffer [128 << 10]byte

var sendBuffers = sync.Pool{New: func() any { return new(sendBuffer) }}

func (c conn) ReadFrom(r io.Reader) (int64, error) {
	buffer := sendBuffers.Get().(*sendBuffer)
	defer sendBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, r, buffer[:])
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
