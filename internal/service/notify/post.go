package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
)

const postTimeout = 10 * time.Second

// client follows no redirect, which would hand a signed notice to someone else.
var client = &http.Client{
	Timeout:       postTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// post sends a notice as Standard Webhooks specifies.
func (c Config) post(ctx context.Context, n runner.Notice) error {
	body, err := journal.Marshal(struct {
		runner.Notice
		Link string `json:"link,omitempty"`
	}{n, c.link(n)})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("notify.url is not a URL")
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Webhook-Id", n.ID)
	req.Header.Set("Webhook-Timestamp", timestamp)
	if c.Secret != "" {
		mac := hmac.New(sha256.New, c.key())
		fmt.Fprintf(mac, "%s.%s.%s", n.ID, timestamp, body)
		req.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	resp, err := client.Do(req)
	if named, ok := errors.AsType[*url.Error](err); ok {
		return named.Err // without the URL
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection is used again
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return nil
}

func (c Config) key() []byte {
	if encoded, ok := strings.CutPrefix(c.Secret, "whsec_"); ok {
		if key, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return key
		}
	}
	return []byte(c.Secret)
}

func (c Config) link(n runner.Notice) string {
	base := strings.TrimRight(c.ConsoleURL, "/")
	switch {
	case base == "" || n.Run == "": // the console shows only what runs ask
		return ""
	case len(n.Waiting) > 0:
		return base + "/#/inbox/" + url.PathEscape(n.Waiting[0].ID)
	}
	return base + "/#/runs/" + url.PathEscape(n.Run)
}
