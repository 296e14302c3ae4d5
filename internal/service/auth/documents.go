package auth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	providerTimeout  = 5 * time.Second
	refetchAfter     = 2 * time.Second
	maxDocumentBytes = 1 << 20
)

// documents is the transport by which go-oidc reads a provider's configuration and keys. go-oidc asks for
// the keys whenever a signature fails, so each document is fetched at most once in refetchAfter.
// While the provider is down, the last good copy answers.
type documents struct {
	mu    sync.Mutex
	byURL map[string]*document
}

type document struct {
	fetching sync.Mutex
	body     []byte
	tried    time.Time
	failure  error // of the last try; guarded by documents.mu too
}

// RoundTrip implements http.RoundTripper.
func (d *documents) RoundTrip(req *http.Request) (*http.Response, error) {
	d.mu.Lock()
	doc := d.byURL[req.URL.String()]
	if doc == nil {
		doc = new(document)
		d.byURL[req.URL.String()] = doc
	}
	d.mu.Unlock()

	doc.fetching.Lock()
	defer doc.fetching.Unlock()
	if time.Since(doc.tried) >= refetchAfter {
		body, err := fetch(req)
		doc.tried = time.Now()
		if err == nil {
			doc.body = body
		}
		d.mu.Lock()
		doc.failure = err
		d.mu.Unlock()
	}
	if doc.body == nil {
		return nil, doc.failure
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(doc.body)), Request: req}, nil
}

// failure returns why a document could not be fetched when it was last wanted, if it could not.
func (d *documents) failure(url string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if doc := d.byURL[url]; doc != nil {
		return doc.failure
	}
	return nil
}

// fetch outlives the request that set it off, since others share the outcome.
func fetch(req *http.Request) ([]byte, error) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(req.Context()), providerTimeout)
	defer stop()
	resp, err := http.DefaultClient.Do(req.Clone(ctx))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s", resp.Status)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxDocumentBytes))
	if err == nil && !json.Valid(body) {
		return nil, errors.New("its answer is not JSON of up to 1 MiB")
	}
	return body, err
}
