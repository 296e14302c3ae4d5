package wire

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"
)

const (
	listTimeout  = 15 * time.Second // for each request
	maxListPages = 20
)

// List checks the key, and returns the pages of the server's list of models. It costs no tokens.
// Whole is false if the list goes on past the pages that could be had.
func (c *Client) List(ctx context.Context) (pages []gjson.Result, whole bool, err error) {
	if u := c.options.KeyURL; u != nil {
		// A proxy may not have this path, and then the list is all that can be asked.
		if _, status, err := c.get(ctx, u); err != nil && status != http.StatusNotFound {
			return nil, false, err
		}
	}
	u := *c.options.ListURL
	for range maxListPages {
		page, _, err := c.get(ctx, &u)
		if err != nil {
			return nil, false, err
		}
		pages = append(pages, page)

		query := u.Query()
		if token := page.Get("nextPageToken").Str; token != "" { // Gemini's way
			query.Set("pageToken", token)
		} else if page.Get("has_more").Bool() { // Anthropic's
			query.Set("after_id", page.Get("last_id").Str)
		} else {
			return pages, true, nil
		}
		if query.Encode() == u.RawQuery {
			break // it ignores the cursor
		}
		u.RawQuery = query.Encode()
	}
	return pages, false, nil
}

// get returns the JSON at an address, and the status if the server answered.
func (c *Client) get(ctx context.Context, u *url.URL) (value gjson.Result, status int, err error) {
	limited, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	request := &http.Request{Method: http.MethodGet, URL: u, Header: c.options.Header}
	resp, err := transport.RoundTrip(request.WithContext(limited))
	if err != nil {
		return value, 0, explain(ctx, u, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return value, resp.StatusCode, explain(ctx, u, refusalOf(resp))
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxChunkBytes))
	if err == nil && !Valid(string(data)) {
		err = notAReply(string(data))
	}
	if err != nil {
		return value, resp.StatusCode, explain(ctx, u, err)
	}
	return gjson.ParseBytes(data), resp.StatusCode, nil
}
