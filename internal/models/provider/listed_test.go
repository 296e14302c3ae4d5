package provider_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/troupe/troupe/internal/models/provider"
)

func TestCheckWarnsOnlyOfAModelThatAWholeListLacks(t *testing.T) {
	const well = "<nil>"
	for _, c := range []struct{ provider, model, list, want string }{
		{"openai", "gpt-4oo", `{"data":[{"id":"o3"},{"id":"gpt-4o"}]}`, `does not list "gpt-4oo"; did you mean "gpt-4o"?`},
		{"openai", "gpt-4o", `{"data":[{"id":"gpt-4o"}]}`, well},
		{"openai-compat", "llama3.2", `{"data":[{"id":"llama3.2:latest"}]}`, well},
		{"openai-compat", "any", `{"data":[]}`, well},
		{"azure", "my-deployment", `{"data":[{"id":"gpt-4o"}]}`, well},
		{"openrouter", "a/b:nitro", `{"data":[{"id":"a/b"}]}`, well},
		{"anthropic", "claude-sonnet-4-0", `{"data":[{"id":"claude-sonnet-4-20250514"}]}`, well},
		{"anthropic", "claude-sonnet-4.5", `{"data":[{"id":"claude-sonnet-4-5-20250929"}]}`, `did you mean "claude-sonnet-4-5-20250929"?`},
		{"anthropic", "older", `{"data":[{"id":"newer"}],"has_more":true}`, well},
		{"gemini", "gemini-pro", `{"models":[{"name":"models/gemini-pro"}]}`, well},
		{"gemini", "gemini-por", `{"models":[{"name":"models/gemini-pro"}]}`, `did you mean "gemini-pro"?`},
		{"gemini", "later", `{"models":[{"name":"models/first"}],"nextPageToken":"x"}`, well},
	} {
		config := handled(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, c.list) })
		config.Provider, config.Model = c.provider, c.model
		contains(t, fmt.Sprint(provider.Check(t.Context(), open(t, config))), c.want)
	}
}

func TestCheckReadsEveryPageOfAList(t *testing.T) {
	pages := map[string]string{
		"":               `{"data":[{"id":"first"}],"has_more":true,"last_id":"first"}`,
		"after_id=first": `{"data":[{"id":"second"}],"has_more":false}`,
		"pageToken=t":    `{"models":[{"name":"models/second"}]}`,
	}
	for name, first := range map[string]string{"anthropic": pages[""], "gemini": `{"models":[{"name":"models/first"}],"nextPageToken":"t"}`} {
		config := handled(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "" {
				fmt.Fprint(w, first)
			} else {
				fmt.Fprint(w, pages[r.URL.RawQuery])
			}
		})
		for model, want := range map[string]string{"first": "<nil>", "second": "<nil>", "secnd": `did you mean "second"?`} {
			config.Provider, config.Model = name, model
			contains(t, fmt.Sprint(provider.Check(t.Context(), open(t, config))), want)
		}
	}
}

func TestCheckProvesAnOpenRouterKeyThoughTheListIsPublic(t *testing.T) {
	config := handled(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/key" && r.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"data":[{"id":"test"}]}`)
	})
	for key, want := range map[string]string{"right": "<nil>", "wrong": "check the API key"} {
		config.Provider, config.APIKey = "openrouter", key
		contains(t, fmt.Sprint(provider.Check(t.Context(), open(t, config))), want)
	}
}
