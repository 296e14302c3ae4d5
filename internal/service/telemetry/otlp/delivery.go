package otlp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/troupe/troupe/internal/text/clip"
)

const (
	maxQueued      = 2048 // more spans are dropped, so that no run waits for a receiver
	failuresAtExit = 2    // after so many, a command stops waiting for its receiver
)

// delivery adds to the SDK's exporter what a command needs: one warning for each outage, which
// shows no key, and an exit that a dead receiver does not hold up.
type delivery struct {
	sdktrace.SpanExporter
	endpoint  *url.URL
	transport *http.Transport
	warn      func(string)

	queued  atomic.Int64
	dropped atomic.Bool
	closing atomic.Bool

	// The SDK exports one batch at a time, so these need no lock.
	stopRetrying context.CancelFunc
	lastFailure  error // of the latest attempt
	exitFailures int
	failing      bool
}

func newDelivery(c *config, warn func(string)) (*delivery, error) {
	d := &delivery{endpoint: c.endpoint, warn: warn}
	d.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.tls, ForceAttemptHTTP2: true}
	client := &http.Client{
		Transport: d,
		// The headers may hold a key, which is for one host only.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	retry := otlptracehttp.RetryConfig{
		Enabled: true, InitialInterval: 250 * time.Millisecond, MaxInterval: time.Second, MaxElapsedTime: c.timeout,
	}
	var err error
	d.SpanExporter, err = otlptracehttp.New(context.Background(),
		otlptracehttp.WithEndpointURL(c.endpoint.String()),
		otlptracehttp.WithHTTPClient(client),
		otlptracehttp.WithTLSClientConfig(nil), // the client has it, and the exporter refuses one beside an http URL
		otlptracehttp.WithRetry(retry),
	)
	return d, err
}

// admit reports whether the queue has room for a span. The SDK would drop it without a word.
func (d *delivery) admit() bool {
	if d.queued.Add(1) > maxQueued {
		d.queued.Add(-1)
		d.dropped.Store(true)
		return false
	}
	return true
}

// ExportSpans sends one batch, with its retries. It reports a failure itself, where the SDK would log it.
func (d *delivery) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	d.queued.Add(-int64(len(spans)))
	if d.exitFailures >= failuresAtExit {
		return nil
	}
	ctx, d.stopRetrying = context.WithCancel(ctx)
	defer d.stopRetrying()
	d.lastFailure = nil
	err := d.SpanExporter.ExportSpans(ctx, spans)
	if err != nil && d.lastFailure != nil {
		err = d.lastFailure // the SDK's own account has the URL and the answer's body
		if d.closing.Load() {
			d.exitFailures = failuresAtExit
		}
	}
	if d.dropped.Swap(false) && err == nil {
		err = errors.New("it does not keep up")
	}
	if err != nil && !d.failing {
		cause := clip.Line(err.Error(), 300)
		d.warn(fmt.Sprintf("some spans did not reach the OTLP receiver at %s: %s", d.endpoint.Host, cause))
	}
	d.failing = err != nil
	return nil
}

// RoundTrip makes one attempt.
func (d *delivery) RoundTrip(req *http.Request) (*http.Response, error) {
	// The exporter drops these parts of the endpoint, and some receivers take their key there.
	req = req.Clone(req.Context())
	req.URL.RawQuery = d.endpoint.RawQuery
	if user := d.endpoint.User; user != nil && req.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}

	resp, err := d.transport.RoundTrip(req)
	d.lastFailure = err
	if err == nil && resp.StatusCode/100 != 2 {
		d.lastFailure = fmt.Errorf("it answered with status %d", resp.StatusCode)
	}
	if d.lastFailure != nil && d.closing.Load() {
		d.exitFailures++
	}
	if d.exitFailures >= failuresAtExit {
		d.stopRetrying()
	}
	return resp, err
}

// Shutdown is called after the last batch.
func (d *delivery) Shutdown(ctx context.Context) error {
	defer d.transport.CloseIdleConnections()
	return d.SpanExporter.Shutdown(ctx)
}
