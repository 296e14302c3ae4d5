package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe"
)

// must returns a function that fails on an error, for a call with two results: must(f())(b).
func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// BenchmarkVersion measures what it costs to start the binary, beside a Go program that does nothing.
func BenchmarkVersion(b *testing.B) {
	u := newUser(b)
	for _, source := range []string{u.write("nothing.go", "package main\nfunc main() {}\n"), "./cmd/troupe"} {
		path := program(b, source)
		b.Run(strings.TrimSuffix(filepath.Base(path), ".go"), func(b *testing.B) {
			var cpu time.Duration
			for b.Loop() {
				cmd := exec.Command(path, "--version")
				must(cmd.Output())(b)
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
			b.ReportMetric(float64(must(os.Stat(path))(b).Size())/(1<<20), "binary-MB")
		})
	}
}

// BenchmarkTokenDelay times a token from the model's server to its reader. The server sends
// the next only once the last has arrived, so nothing gains by batching.
func BenchmarkTokenDelay(b *testing.B) {
	routes := []struct {
		name string
		open func(b *testing.B, modelURL string) io.Reader
	}{
		{"direct", streamFrom},
		{"library", streamInProcess},
		{"serve", func(b *testing.B, modelURL string) io.Reader {
			_, url := newUser(b).withModel(modelURL).serve()
			return streamFrom(b, url+"/v1")
		}},
	}
	for _, route := range routes {
		b.Run(route.name, func(b *testing.B) {
			url, next := pacedModel(b)
			defer close(next)
			stream := bufio.NewReader(route.open(b, url))
			await := func() { must(stream.ReadSlice('~'))(b) }
			await()
			for b.Loop() {
				next <- struct{}{}
				await()
			}
		})
	}
}

// pacedModel streams one token at once, and one more for each value sent to next.
func pacedModel(b *testing.B) (url string, next chan struct{}) {
	next = make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			return
		}
		for more := true; more; _, more = <-next {
			fmt.Fprint(w, `data: {"choices":[{"index":0,"delta":{"content":" word~"}}]}`+"\n\n")
			w.(http.Flusher).Flush()
		}
		fmt.Fprint(w, `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`+"\n\n")
	}))
	b.Cleanup(server.Close)
	return server.URL, next
}

func (u *user) withModel(url string) *user {
	u.write("troupe.yaml", fmt.Sprintf("version: 1\nmodels: {m: {provider: openai-compat, model: m, base_url: %q}}\nagents: {a: {model: m}}\n", url))
	return u
}

func streamFrom(b *testing.B, baseURL string) io.Reader {
	const body = `{"model": "agent/a", "stream": true, "messages": [{"role": "user", "content": "go"}]}`
	resp, err := http.Post(baseURL+"/chat/completions", "application/json", strings.NewReader(body))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { resp.Body.Close() })
	return resp.Body
}

func streamInProcess(b *testing.B, modelURL string) io.Reader {
	runtime := must(troupe.Load(newUser(b).withModel(modelURL).dir, troupe.Options{}))(b)
	b.Cleanup(func() { runtime.Close() })
	reader, writer := io.Pipe()
	go func() {
		_, err := runtime.Run(b.Context(), troupe.Input{Text: "go", OnText: func(_, piece string) { fmt.Fprint(writer, piece) }})
		writer.CloseWithError(err)
	}()
	return reader
}
