package provider_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

func TestEachProviderIsAskedAtItsPathWithItsKey(t *testing.T) {
	for _, c := range []struct{ provider, api, version, base, want string }{
		{"openai", "", "", "/v1/", "/v1/chat/completions Authorization: Bearer k"},
		{"openai", "responses", "", "/v1", "/v1/responses Authorization: Bearer k"},
		{"openrouter", "", "", "/api/v1/chat/completions", "/api/v1/chat/completions Authorization: Bearer k"},
		{"openai-compat", "", "", "/v1?team=a", "/v1/chat/completions?team=a"},
		{"azure", "", "", "/openai/v1/", "/openai/v1/chat/completions Api-Key: k"},
		{"azure", "", "2024-10-21", "", "/openai/deployments/m/chat/completions?api-version=2024-10-21 Api-Key: k"},
		{"azure", "responses", "preview", "/openai", "/openai/responses?api-version=preview Api-Key: k"},
		{"anthropic", "", "", "", "/v1/messages X-Api-Key: k"},
		{"anthropic", "", "", "/proxy/v1", "/proxy/v1/messages X-Api-Key: k"},
		{"gemini", "", "", "", "/v1beta/models/m:streamGenerateContent?alt=sse X-Goog-Api-Key: k"},
		{"ollama", "", "", "/v1", "/api/chat"},
	} {
		if variable := provider.KeyVariable(c.provider); variable != "" {
			t.Setenv(variable, "k\n")
		}
		asked := make(chan string, 1)
		config := handled(t, func(_ http.ResponseWriter, r *http.Request) {
			line := r.URL.RequestURI()
			for _, name := range []string{"Authorization", "Api-Key", "X-Api-Key", "X-Goog-Api-Key", "Idempotency-Key"} {
				if value, ok := r.Header[name]; ok {
					line += " " + name + ": " + value[0]
				}
			}
			asked <- line
		})
		config.Provider, config.API, config.APIVersion, config.Model = c.provider, c.api, c.version, "m"
		config.BaseURL += c.base
		_ = failure(t, open(t, config), ask("Go."), model.Transient)
		equal(t, <-asked, c.want)
	}
}

func TestAKeyIsNeededOffThisMachine(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "")
	_, err := provider.New(provider.Config{Provider: "anthropic", Model: "m"})
	if missing, ok := errors.AsType[*provider.MissingKeyError](err); !ok || missing.Variable != "ANTHROPIC_API_KEY" {
		t.Fatal(err)
	}
	open(t, provider.Config{Provider: "anthropic", Model: "m", BaseURL: "http://localhost:1"})
	open(t, provider.Config{Provider: "anthropic", Model: "m", Headers: map[string]string{"authorization": "Bearer t"}})
}

func TestWrongSettingsNameTheirFix(t *testing.T) {
	const local = "http://127.0.0.1:1"
	for want, c := range map[string]provider.Config{
		"use one of openai, azure": {Provider: "opnai"},
		"set model":                {Provider: "ollama"},
		"set base_url":             {Provider: "openai-compat", Model: "m"},
		"starts with https://":     {Provider: "openai-compat", Model: "m", BaseURL: "localhost:8080"},
		"allow_insecure_http":      {Provider: "openai-compat", Model: "m", BaseURL: "http://models.invalid"},
		"use chat or responses":    {Provider: "openai", Model: "m", BaseURL: local, API: "completions"},
		"must be an object":        {Provider: "openai", Model: "m", BaseURL: local, ExtraBody: []byte("[]")},
		"cannot set messages":      {Provider: "openai", Model: "m", BaseURL: local, ExtraBody: []byte(`{"messages":[]}`)},
		"n can only be 1":          {Provider: "openai", Model: "m", BaseURL: local, ExtraBody: []byte(`{"n":3}`)},
		"must be a whole number":   {Provider: "openai", Model: "m", BaseURL: local, ExtraBody: []byte(`{"max_tokens":"all"}`)},
		"HTTP does not allow":      {Provider: "openai", Model: "m", BaseURL: local, APIKey: "a\nb"},
		"at least one entry":       {Provider: "script"},
	} {
		_, err := provider.New(c)
		contains(t, fmt.Sprint(err), want)
	}
	open(t, provider.Config{Provider: "openai-compat", Model: "m", BaseURL: "http://models.invalid", AllowInsecureHTTP: true})
}

func TestOfflineModelsAreFreeAndWell(t *testing.T) {
	fixed, sampling := open(t, provider.Config{Provider: "fixed"}), open(t, provider.Config{Provider: "sampling"})
	equal(t, summary(complete(t, fixed, ask("Go."))), provider.FixedText+" | end")
	if _, err := sampling.Complete(t.Context(), ask("Go.")); !errors.Is(err, model.ErrAskCaller) {
		t.Error(err)
	}
	for _, m := range []model.Model{fixed, sampling} {
		equal(t, m.Info().Price.At(0), model.Tier{})
		equal(t, provider.Check(t.Context(), m), nil)
	}
}

func TestCheckListsModelsAndAsksForNoReply(t *testing.T) {
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		s, m := serve(t, format, answer{})
		equal(t, provider.Check(t.Context(), m), nil)
		equal(t, len(s.Requests()), 0)
	})
	m := open(t, handled(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	contains(t, fmt.Sprint(provider.Check(t.Context(), m)), "/models: HTTP 401")
}
