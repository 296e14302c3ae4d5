package webtools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	upstreamTimeout = 15 * time.Second
	maxResponse     = 4 << 20
)

// upstream is a JSON service.
type upstream struct {
	base   *url.URL
	header http.Header
	secret string // kept out of errors
}

func newUpstream(env func(string) string, variable, fallback string) (upstream, error) {
	base, err := url.Parse(cmp.Or(env(variable), fallback))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return upstream{}, fmt.Errorf("%s must be set to an http:// or https:// address", variable)
	}
	return upstream{base: base, header: http.Header{"Accept": {"application/json"}}}, nil
}

func (u upstream) get(ctx context.Context, path string, query url.Values, into any) error {
	target := u.base.JoinPath(path)
	for name, values := range u.base.Query() {
		query[name] = values
	}
	target.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	req.Header = u.header.Clone()
	return u.send(req, into)
}

func (u upstream) post(ctx context.Context, path string, body, into any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, u.base.JoinPath(path).String(), bytes.NewReader(data))
	if err != nil {
		return err
	}
	req.Header = u.header.Clone()
	req.Header.Set("Content-Type", "application/json")
	return u.send(req, into)
}

func (u upstream) send(req *http.Request, into any) error {
	// A redirect could carry the key to another host.
	client := http.Client{
		Timeout:       upstreamTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(req)
	if err != nil {
		return u.unreachable(req.Context(), err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponse+1))
	switch {
	case err != nil:
		return u.unreachable(req.Context(), err)
	case len(body) > maxResponse:
		return fail("upstream_error", "%s sent more than %d MiB", u.base.Host, maxResponse>>20)
	case response.StatusCode != http.StatusOK:
		text := string(body)
		if u.secret != "" {
			text = strings.ReplaceAll(text, u.secret, "[key]")
		}
		return fail("upstream_error", "%s answered HTTP %d: %.300s", u.base.Host, response.StatusCode, text)
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fail("upstream_error", "%s did not send the expected JSON: %v", u.base.Host, err)
	}
	return nil
}

func (u upstream) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fail("upstream_timeout", "%s did not answer within %s", u.base.Host, upstreamTimeout)
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // the URL may hold a key
	}
	return fail("network_error", "cannot reach %s: %v", u.base.Host, err)
}
