// Package webtools is the built-in `tools` server: web search, weather and a confined command.
package webtools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Settings returns the variables that New reads.
func Settings() []string {
	return []string{
		"SEARCH_PROVIDER", "SEARCH_API_KEY", "SEARCH_BASE_URL", "WEATHER_BASE_URL", "GEOCODING_BASE_URL",
		"SHELL_ALLOWLIST", "SHELL_WORKDIR", "SHELL_ENV", "SHELL_ALLOW_UNCONFINED",
	}
}

// New returns the server's tools, set up from its [Settings].
func New(getenv func(string) string, config Shell) (tool.Set, error) {
	env := func(name string) string { return strings.TrimSpace(getenv(name)) }
	search, searchErr := newSearch(env)
	weather, weatherErr := newWeather(env)
	shell, shellErr := newShell(env, config)
	if err := errors.Join(searchErr, weatherErr, shellErr); err != nil {
		return nil, err
	}
	return enveloped{tool.Join(search, weather, shell)}, nil
}

// fail returns an error that reaches the model under a code of one word.
func fail(code, format string, args ...any) error {
	return fmt.Errorf("%s: %s", code, fmt.Sprintf(format, args...))
}

// enveloped gives every result the form {ok, data, error}.
type enveloped struct{ tool.Set }

func (e enveloped) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	inner, err := e.Set.Call(ctx, call)
	if err != nil {
		return nil, err
	}
	data, failure := inner.Structured, []byte("null")
	if data == nil {
		data = []byte("null")
	}
	if inner.IsError {
		failure, err = json.Marshal(faultOf(model.TextOf(inner.Content)))
		if err != nil {
			return nil, err
		}
	}
	envelope := fmt.Appendf(nil, `{"ok":%t,"data":%s,"error":%s}`, !inner.IsError, data, failure)
	result := tool.Text(string(envelope))
	result.Structured = envelope
	result.IsError = inner.IsError
	return result, nil
}

type fault struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// faultOf reads back what fail, or tool.Func's check of the arguments, wrote.
func faultOf(text string) fault {
	switch code, message, ok := strings.Cut(text, ": "); {
	case code == "invalid arguments":
		return fault{"invalid_input", message}
	case ok && !strings.Contains(code, " "):
		return fault{code, message}
	}
	return fault{"internal_error", text}
}
