package suggest

import (
	"slices"
	"strings"
	"testing"
)

func TestNearestFindsWhatWasMeant(t *testing.T) {
	among := []string{"model", "models", "base_url", "url", "web__search", "orders__refund_order", "instructions"}
	for word, want := range map[string]string{
		"mdoel":                  "model",
		"baseURL":                "base_url",
		"ulr":                    "url",
		"search":                 "web__search",
		"serach":                 "web__search",
		"net__search":            "web__search",
		"refund":                 "orders__refund_order",
		"instruction":            "instructions",
		"banana":                 "",
		"":                       "",
		strings.Repeat("m", 999): "",
		strings.Repeat("Ⱥ", 64):  "", // longer in lower case
	} {
		if got, ok := Nearest(word, among); got != want || ok != (want != "") {
			t.Errorf("Nearest(%q) = %q, %v; want %q", word, got, ok, want)
		}
	}
}

func TestNearRanksAndCuts(t *testing.T) {
	among := []string{"search_everything", "web__search", "docs__search", "search", "other"}
	want := []string{"search", "docs__search", "web__search"}
	if got := Near("search", among, 3); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
