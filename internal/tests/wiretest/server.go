package wiretest

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/model"
)

// Answer is what a server sends for one request.
type Answer struct {
	Thinking string // it is signed, in the formats that sign
	Text     string
	Calls    []Call
	Stop     model.Stop // StopEnd, the default, or StopLength
	Usage    model.Usage

	// If Status or Body is set, they and Header are sent as they are, in place of a reply.
	Status int
	Body   string
	Header http.Header
}

// Call is a call as a model writes it. Arguments need not be JSON.
type Call struct{ ID, Name, Arguments string }

// Server is a provider on loopback. A request that breaks its format's rules gets
// status 400 and fails the test.
type Server struct {
	URL    string
	format Format

	mu       sync.Mutex
	requests [][]byte
}

var routes = map[Format]struct{ provider, api, path string }{
	Chat:      {"openai", "chat", "/chat/completions"},
	Responses: {"openai", "responses", "/responses"},
	Anthropic: {"anthropic", "", "/v1/messages"},
	Gemini:    {"gemini", "", ":streamGenerateContent"},
	Ollama:    {"ollama", "", "/api/chat"},
}

// NewServer starts a server that stops with the test. Calls of answer may overlap.
func NewServer(t testing.TB, format Format, answer func(body []byte) Answer) *Server {
	s := &Server{format: format}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `{"data":[{"id":"test"}],"models":[{"name":"test:latest"}]}`)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil || !strings.HasSuffix(r.URL.Path, routes[format].path) {
			http.NotFound(w, r)
			return
		}
		s.mu.Lock()
		s.requests = append(s.requests, body)
		s.mu.Unlock()
		if err := Check(format, body); err != nil {
			t.Errorf("%s would refuse this request: %v\n%.4000s", format, err, body)
			http.Error(w, encode(object{"error": object{"message": err.Error()}}), http.StatusBadRequest)
			return
		}
		answer(body).write(w, format)
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func (a Answer) write(w http.ResponseWriter, format Format) {
	if a.Status == 0 && a.Body == "" {
		w.Header().Set("Content-Type", "text/event-stream")
		a.Body = Stream(format, a)
	}
	maps.Copy(w.Header(), a.Header)
	w.WriteHeader(cmp.Or(a.Status, http.StatusOK))
	_, _ = io.WriteString(w, a.Body)
}

// InOrder gives the answers one after another, and then the last for ever.
func InOrder(answers ...Answer) func([]byte) Answer {
	var mu sync.Mutex
	return func([]byte) Answer {
		mu.Lock()
		defer mu.Unlock()
		next := answers[0]
		if len(answers) > 1 {
			answers = answers[1:]
		}
		return next
	}
}

// Config returns the settings of a model on this server. Its name is the format's.
func (s *Server) Config() provider.Config {
	r := routes[s.format]
	return provider.Config{
		Name: string(s.format), Provider: r.provider, API: r.api, Model: "test", BaseURL: s.URL, APIKey: "test-key",
	}
}

// Requests returns the bodies that have come so far.
func (s *Server) Requests() [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}
