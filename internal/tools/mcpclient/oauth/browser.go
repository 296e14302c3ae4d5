package oauth

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"
)

const loginTimeout = 10 * time.Minute

// awaitBrowser opens the login page, and returns the query of the first redirect that carries its state.
func (l *login) awaitBrowser(ctx context.Context, page *url.URL) (url.Values, error) {
	redirects := make(chan url.Values, 1)
	var retried atomic.Bool
	callback := func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Get("state") != page.Query().Get("state") {
			http.Error(w, "This is not the login that troupe is waiting for.", http.StatusBadRequest)
			return
		}
		if query.Get("error") == invalidTarget && l.fromIssuer(query) && !retried.Swap(true) {
			http.Redirect(w, r, withoutResource(*page), http.StatusFound)
			return
		}
		select {
		case redirects <- query:
		default:
		}
		_, _ = io.WriteString(w, "You can close this page and go back to troupe.\n")
	}
	server := &http.Server{ReadHeaderTimeout: requestTimeout, Handler: http.HandlerFunc(callback)}
	go server.Serve(l.listener) //nolint:errcheck // it ends when it is closed
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // lets the page reach the browser
		server.Close()
	}()

	l.open(page.String())
	select {
	case query := <-redirects:
		return query, nil
	case <-time.After(loginTimeout):
		return nil, fmt.Errorf("the browser did not come back within %v", loginTimeout)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func withoutResource(page url.URL) string {
	query := page.Query()
	query.Del("resource")
	page.RawQuery = query.Encode()
	return page.String()
}
