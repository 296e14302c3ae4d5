package redact

import (
	"fmt"
	"testing"
)

func TestOnlyTheLatestTokensOfASeriesAreKept(t *testing.T) {
	r := New("the-packs-key-1")
	r.Rotate("other", "other-token-0000")
	for i := range 1000 {
		r.Rotate("login", fmt.Sprintf("login-token-%04d", i))
	}
	got := r.String("the-packs-key-1 other-token-0000 login-token-0996 login-token-0997 login-token-0999")
	if want := "[redacted] [redacted] login-token-0996 [redacted] [redacted]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if n := len(r.current().forms[anywhere]); n != 2+keptTokens {
		t.Errorf("the index has %d secrets", n)
	}
}
