package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/plainjson"
)

const postTimeout = 15 * time.Second

// client follows no redirect, which would hand a signed event to someone else.
var client = &http.Client{
	Timeout:       postTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// post sends an event as Standard Webhooks specifies.
func (c Config) post(ctx context.Context, n runner.WebhookEvent) error {
	body, err := plainjson.Marshal(struct {
		runner.WebhookEvent
		Link string `json:"link,omitempty"`
	}{n, c.link(n)})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("notify.url is not a URL")
	}
	req.Header.Set("Content-Type", "application/json")
	if err := c.sign(req.Header, n.ID, body); err != nil {
		return err
	}
	resp, err := client.Do(req)
	if named, ok := errors.AsType[*url.Error](err); ok {
		return named.Err // without the URL
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection is used again
	if resp.StatusCode/100 != 2 {
		return refusal{status: resp.StatusCode, retryAfter: retryAfter(resp.Header)}
	}
	return nil
}

// refusal is a receiver's answer that is not a 2xx.
type refusal struct {
	status     int
	retryAfter time.Duration // not positive unless it asked for a pause
}

func (r refusal) Error() string {
	return fmt.Sprintf("the receiver answered %d %s", r.status, http.StatusText(r.status))
}

// retryAfter reads Retry-After, which is a number of seconds or a date.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return min(time.Until(date), longestPause)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // zero if it names no time, and the most if it is too large
	return min(time.Duration(seconds)*time.Second, longestPause)
}

func (c Config) link(n runner.WebhookEvent) string {
	base := strings.TrimRight(c.ConsoleURL, "/")
	switch {
	case base == "" || n.Run == "": // the console shows only what runs ask
		return ""
	case len(n.Waiting) > 0:
		return base + "/#/inbox/" + url.PathEscape(n.Waiting[0].ID)
	}
	return base + "/#/runs/" + url.PathEscape(n.Run)
}
