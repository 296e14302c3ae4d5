package catalogue

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/troupe/troupe/model"
)

func priceText(p *model.Price) string {
	if p == nil {
		return unknown
	}
	return formatPrice(p)
}

func TestTheBuiltInTableIsAsUpdateWouldWriteIt(t *testing.T) {
	if builtIn().String() != strings.ReplaceAll(builtInText, "\r\n", "\n") {
		t.Error("models.txt is out of order, or has a model twice")
	}
}

func TestCurrentModelsHaveTheirPrices(t *testing.T) {
	for name, want := range map[string]string{
		"anthropic/claude-sonnet-5-5":          "2/0.1/2.5/10",
		"anthropic/claude-fable-5-2":           "8/0.2/10/40",
		"anthropic/claude-haiku-5-5":           "0.1/0.01/0.125/0.5 100000:0.5/0.05/0.625/2.5",
		"anthropic/claude-haiku-4-5-20251001":  "1/0.1/1.25/5",
		"openai/gpt-5.4-2026-03-05":            "2.5/0.25/0/15 272000:5/0.5/0/22.5",
		"openai/gpt-5.6-luna":                  "0.2/0.02/0.25/1.2 272000:0.4/0.04/0.5/1.8",
		"openai/gpt-6.2-sol":                   "2/0.1/2.5/10 272000:4/0.2/5/15",
		"azure/gpt-6-sol":                      "2/0.2/2.5/10 272000:4/0.4/5/15",
		"gemini/models/gemini-3.5-flash":       "1.5/0.15/0/9",
		"gemini/gemini-3.1-pro-preview":        "2/0.2/0/12 200000:4/0.4/0/18",
		"openrouter/anthropic/claude-sonnet-5": "2/0.2/2.5/10",
		"openai-compat/gpt-5.4":                unknown,
	} {
		provider, id, _ := strings.Cut(name, "/")
		if got := priceText((*Catalogue)(nil).Price(provider, id, nil)); got != want {
			t.Errorf("%s costs %s, want %s", name, got, want)
		}
	}
}

func TestAGivenPriceKeepsTheRatiosThatItLeavesOut(t *testing.T) {
	for _, c := range []struct {
		provider, id string
		given        model.Price
		want         string
	}{
		{"anthropic", "claude-sonnet-5", model.Price{Input: 3, Output: 15}, "3/0.3/3.75/15"},
		{"anthropic", "claude-sonnet-5", model.Price{Input: 3, CachedInput: 1, Output: 15}, "3/1/3.75/15"},
		{"anthropic", "claude-unheard-of", model.Price{Input: 3, Output: 15}, "3/0.3/3.75/15"},
		{"openai", "gpt-4o", model.Price{Input: 2, Output: 8}, "2/1/0/8"},
		{"openai", "gpt-5.4", model.Price{Input: 2, Output: 10}, "2/0.2/0/10 272000:4/0.4/0/15"},
		{"anthropic", "claude-sonnet-5", model.Price{}, "0/0/0/0"},
		{"ollama", "llama3.2", model.Price{Input: 1, Output: 2}, "1/0/0/2"},
	} {
		if got := priceText((*Catalogue)(nil).Price(c.provider, c.id, &c.given)); got != c.want {
			t.Errorf("%s at %+v costs %s, want %s", c.id, c.given, got, c.want)
		}
	}
}

const liteLLMList = `{
	"sample_spec": {"max_input_tokens": "a description", "litellm_provider": "one of many"},
	"claude-next-20990101": {"litellm_provider": "anthropic", "mode": "chat", "max_input_tokens": 5000,
		"input_cost_per_token": 4e-7, "output_cost_per_token": 2e-6, "cache_read_input_token_cost": 4e-8,
		"input_cost_per_token_above_2k_tokens": 8e-7, "input_cost_per_token_above_2k_tokens_batches": 1e-7,
		"deprecation_date": "2099-06-01"},
	"gemini/gemini-3.5-flash": {"litellm_provider": "gemini", "mode": "chat", "input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6},
	"gpt-5.4": {"litellm_provider": "openai", "mode": "chat", "input_cost_per_token": 0, "output_cost_per_token": 0},
	"gpt-owes": {"litellm_provider": "openai", "mode": "chat", "input_cost_per_token": -1, "output_cost_per_token": 1e-6},
	"two\nlines": {"litellm_provider": "openai", "mode": "chat", "input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6},
	"gpt-null": null,
	"gpt-vague": {"litellm_provider": "openai", "input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6},
	"embeds": {"litellm_provider": "openai", "mode": "embedding", "input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6}
}`

const openRouterList = `{"data": [
	{"id": "lab/next", "context_length": 9000, "pricing": {"prompt": "0.000001", "completion": "0.000003",
		"overrides": [{"min_prompt_tokens": 4000, "prompt": "0.000002"}, {"utc_start": 100, "prompt": "0.0000005"}]}},
	{"id": "lab/next:free", "pricing": {"prompt": "0", "completion": "0"}},
	{"id": "lab/router", "pricing": {"prompt": "-1", "completion": "-1"}}
]}`

// serving returns the URL of a server on this machine that gives one answer.
func serving(t *testing.T, status int, body string) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(s.Close)
	return s.URL
}

func opened(t *testing.T, dir string) *Catalogue {
	return Open(dir, func(message string) { t.Error(message) })
}

func TestUpdateAddsAndChangesModels(t *testing.T) {
	dir := t.TempDir()
	change, err := Update(t.Context(), dir, []string{serving(t, 200, liteLLMList), serving(t, 200, openRouterList)})
	want := &Change{
		File:    savedPath(dir),
		Added:   []string{"anthropic/claude-next-20990101", "openrouter/lab/next", "openrouter/lab/next:free"},
		Changed: []string{"gemini/gemini-3.5-flash"},
		Skipped: []Skipped{
			{"gpt-null", "it has no litellm_provider"},
			{"openai/gpt-vague", "it has no mode"},
			{"openai/gpt-5.4", "its price is missing, zero or out of range"},
			{"openai/gpt-owes", "its price is missing, zero or out of range"},
			{"openai/two\nlines", "its name is not 1 to 200 visible ASCII characters"},
			{"openrouter/lab/router", "its price is missing, zero or out of range"},
		},
	}
	if err != nil || !reflect.DeepEqual(change, want) {
		t.Fatalf("got %+v, %v", change, err)
	}
	saved, _ := os.ReadFile(savedPath(dir))
	for _, line := range []string{
		"anthropic/claude-next-20990101 5000 2099-06-01 0.4/0.04/0/2 2000:0.8/0.04/0/2",
		"openrouter/lab/next 9000 - 1/0/0/3 4000:2/0/0/3",
		"openrouter/lab/next:free - - 0/0/0/0",
	} {
		if !strings.Contains(string(saved), "\n"+line+"\n") {
			t.Errorf("the table lacks %q", line)
		}
	}
	if e, _ := opened(t, dir).Find("anthropic", "claude-next"); e.Window != 5000 {
		t.Errorf("without its date, the new model is %+v", e)
	}
}

func TestABadListChangesNothing(t *testing.T) {
	dir := t.TempDir()
	if _, err := Update(t.Context(), dir, []string{serving(t, 200, openRouterList)}); err != nil {
		t.Fatal(err)
	}
	before, _ := os.ReadFile(savedPath(dir))
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{503, liteLLMList, "HTTP 503"},
		{200, "<html>Sign in to the Wi-Fi</html>", "not JSON"},
		{200, liteLLMList[:len(liteLLMList)/2], "cut short"},
		{200, `{"data": []}`, "prices no model"},
		{200, `[1, 2]`, "prices no model"},
		{200, liteLLMList + strings.Repeat(" ", maxListBytes), "limit of 32 MiB"},
	} {
		_, err := Update(t.Context(), dir, []string{serving(t, 200, liteLLMList), serving(t, c.status, c.body)})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	after, _ := os.ReadFile(savedPath(dir))
	if files, _ := os.ReadDir(dir); string(after) != string(before) || len(files) != 1 {
		t.Errorf("the folder has changed, and holds %v", files)
	}
}

func TestTheNewerTableWins(t *testing.T) {
	for date, want := range map[string]string{"2020-01-01": "2/0.2/2.5/10", "2099-01-01": "7/0/0/7"} {
		dir := t.TempDir()
		text := "date " + date + "\r\nanthropic/claude-sonnet-5 - - 7/0/0/7\r\n"
		if err := os.WriteFile(savedPath(dir), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := priceText(opened(t, dir).Price("anthropic", "claude-sonnet-5", nil)); got != want {
			t.Errorf("with a table of %s, the price is %s", date, got)
		}
	}
}

func TestADamagedTableIsReportedOnFirstUse(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(savedPath(dir), []byte("date 2099-01-01\nanthropic/claude-sonnet-5 - - NaN/0/0/1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var warning string
	c := Open(dir, func(message string) { warning = message })
	if warning != "" {
		t.Error("the table was read before it was needed")
	}
	if got := priceText(c.Price("anthropic", "claude-sonnet-5", nil)); got != "2/0.2/2.5/10" || !strings.Contains(warning, "line 2") {
		t.Errorf("the price is %s, and the warning %q", got, warning)
	}
}

func BenchmarkReadBuiltInTable(b *testing.B) {
	for b.Loop() {
		if _, err := parseTable(builtInText); err != nil {
			b.Fatal(err)
		}
	}
}
