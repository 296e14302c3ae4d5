package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestARequestArrivesWholeWhateverItsSize(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.ReadAll(r.Body) // the test compares them
		_, _ = io.WriteString(w, r.Header.Get("Authorization")+string(sent))
	}))
	defer server.Close()
	address, _ := url.Parse(server.URL)

	for _, keyBytes := range []int{1, 900, 5000} { // a header may not fit net/http's buffer
		for _, historyBytes := range []int{0, 100, 8 << 20} { // nor a body the socket's
			key := strings.Repeat("k", keyBytes)
			content := &body{brace, nil, []byte("POST \r\n\r\n"), bytes.Repeat([]byte("h"), historyBytes), []byte("]}")}
			c := &Client{options: Options{Header: http.Header{"Authorization": {key}}}}
			resp, err := c.post(t.Context(), address, content)
			if err != nil {
				t.Fatal(err)
			}
			got, err := io.ReadAll(resp.Body)
			resp.Body.Close()
			if want := key + string(bytes.Join(content[:], nil)); err != nil || string(got) != want {
				t.Errorf("a key of %d bytes and a history of %d: got %d bytes, want %d (%v)",
					keyBytes, historyBytes, len(got), len(want), err)
			}
		}
	}
}

func TestABodyThatCannotBeSentFailsAsAWrite(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	c, err := dial(t.Context(), "tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	c.Close()
	_, err = io.Copy(c, io.LimitReader(&body{brace}, 1))
	if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != "write" {
		t.Errorf("got %v, want a failed write, which is sent again", err)
	}
}
