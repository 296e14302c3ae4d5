package telemetry

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	batchBytes  = 512 << 10 // a batch this large is sent at once
	queuedSpans = 2048      // more are dropped, so that no run waits for a receiver
	firstPause  = 250 * time.Millisecond
)

// exporter sends spans in batches, by OTLP over HTTP.
type exporter struct {
	*Config
	client *http.Client
	warn   func(string)

	queue         chan message
	dropped       atomic.Bool
	closing, done chan struct{}
	closeOnce     sync.Once
	failing       bool // so that an outage costs one warning
}

func newExporter(c *Config, warn func(string)) *exporter {
	x := &exporter{Config: c, warn: warn, queue: make(chan message, queuedSpans), closing: make(chan struct{}), done: make(chan struct{})}
	x.client = &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.tls, ForceAttemptHTTP2: true},
		// The headers may hold a key, which is for one host only.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	go x.work()
	return x
}

func (x *exporter) add(s *span) {
	select {
	case x.queue <- s.encode():
	default:
		x.dropped.Store(true)
	}
}

// close sends what is left. It gives up at the first batch that fails.
func (x *exporter) close() {
	x.closeOnce.Do(func() { close(x.closing) })
	<-x.done
	x.client.CloseIdleConnections()
}

func (x *exporter) work() {
	defer close(x.done)
	ticker := time.NewTicker(x.delay)
	defer ticker.Stop()
	var batch message
	for {
		select {
		case s := <-x.queue:
			if batch = append(batch, s...); len(batch) < batchBytes {
				continue
			}
		case <-ticker.C:
		case <-x.closing:
			if len(x.queue) > 0 {
				continue
			}
		}
		x.export(batch)
		batch = nil
		select {
		case <-x.closing:
			if x.failing || len(x.queue) == 0 {
				return
			}
		default:
		}
	}
}

func (x *exporter) export(batch message) {
	if len(batch) == 0 {
		return
	}
	err := x.deliver(exportRequest(x.resource, batch))
	if x.dropped.Swap(false) && err == nil {
		err = errors.New("it does not keep up")
	}
	if err != nil && !x.failing {
		x.warn(fmt.Sprintf("some spans did not reach the OTLP receiver at %s: %v", x.endpoint.Host, err))
	}
	x.failing = err != nil
}

// deliver retries a passing fault until the timeout, unless the process is waiting to exit.
func (x *exporter) deliver(body []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), x.timeout)
	defer cancel()
	if x.gzip {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(body) // a buffer takes it all
		w.Close()
		body = packed.Bytes()
	}
	for pause := firstPause; ; pause *= 2 {
		wait, err := x.post(ctx, body, pause)
		if wait == 0 {
			return err
		}
		select {
		case <-time.After(wait):
		case <-x.closing:
			_, err = x.post(ctx, body, 0)
			return err
		case <-ctx.Done():
			return err
		}
	}
}

// post makes one attempt. If another may succeed, it returns how long to wait first.
func (x *exporter) post(ctx context.Context, body []byte, pause time.Duration) (time.Duration, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, x.endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	for name, value := range x.headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Content-Type", "application/x-protobuf")
	if x.gzip {
		req.Header.Set("Content-Encoding", "gzip")
	}
	resp, err := x.client.Do(req)
	if err != nil {
		return pause, errors.Unwrap(err) // without the URL, which may hold a key
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection is used again
	if resp.StatusCode/100 == 2 {
		return 0, nil
	}
	err = fmt.Errorf("it answered with status %d", resp.StatusCode)
	if !slices.Contains([]int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, resp.StatusCode) {
		return 0, err
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")) // zero if it names no time
	return max(pause, time.Duration(seconds)*time.Second), err
}
