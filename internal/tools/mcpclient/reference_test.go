package mcpclient

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func everything(t *testing.T, transport string) Server {
	program := testenv.NodeProgram(t, "mcp-server-everything")
	s := Server{Name: "all", Sampling: true, Required: true}
	addr := testenv.FreeAddr(t)
	switch transport {
	case viaStdio:
		s.Command = program
	case viaHTTP:
		serve(t, addr, program, "streamableHttp")
		s.URL = "http://" + addr + "/mcp"
	case viaSSE:
		serve(t, addr, program, "sse")
		s.URL = "http://" + addr + "/sse" // found by falling back
	}
	return s
}

func TestTheReferenceServerWorksOnEveryTransport(t *testing.T) {
	for _, transport := range []string{viaStdio, viaHTTP, viaSSE} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, everything(t, transport))
			if h := r.Health(t.Context())[0]; h.Err != nil || h.Transport != transport || h.Protocol != mcpwire.Protocol2025 || h.Tools < 10 {
				t.Fatalf("%+v", h)
			}
			eventually(t, "the tools that depend on capabilities appear", func() bool { return r.has("all__simulate-research-query") })
			h := &host{run: "r", answer: `{"name":"Ada"}`}

			contains(t, r.text(h, "all__get-sum", `{"a":2,"b":3}`), "5")
			contains(t, r.text(h, "all__get-sum", `{"a":"two"}`), "error: ")
			contains(t, r.text(h, "all__trigger-sampling-request", `{"prompt":"a riddle"}`), "model heard", "a riddle")
			contains(t, r.text(h, "all__trigger-elicitation-request", `{}`), "Ada", `"integer": 42`)
			contains(t, r.text(nil, "all__trigger-elicitation-request", `{}`), "declined")
			contains(t, r.text(h, "all__trigger-url-elicitation", `{"url":"http://127.0.0.1/pay"}`), "accept")
			contains(t, h.asked.String(), "http://127.0.0.1/pay")
			contains(t, r.text(h, "all__trigger-long-running-operation", `{"duration":0.05,"steps":2}`), "completed")
			contains(t, h.progress.String(), "1 of 2", "2 of 2")

			contains(t, r.text(h, "all__list_resources", `{}`), `"uri":"demo://`, `"uriTemplate":`)
			contains(t, r.text(h, "all__read_resource", `{"uri":"demo://resource/dynamic/text/7"}`), "Resource 7")
			contains(t, r.text(h, "all__list_prompts", `{}`), "args-prompt")
			contains(t, r.text(h, "all__get_prompt", `{"name":"args-prompt","arguments":{"city":42}}`), "[user]", "weather in 42")

			image, err := r.try("all__get-tiny-image", "")
			if err != nil || !slices.ContainsFunc(image.Content, func(p model.Part) bool { return p.MIME == "image/png" }) {
				t.Errorf("got %+v, %v", image, err)
			}

			h.answer = `{"interpretation":"snake"}`
			contains(t, r.text(h, "all__simulate-research-query", `{"topic":"python","ambiguous":true}`), "Research Report", "snake")
			if transport == viaHTTP {
				questionsReachTheirOwnRuns(t, r)
			}
		})
	}
}

func TestAWebServerThatIsKilledFailsItsOpenCallThoughItsStreamsCanBeResumed(t *testing.T) {
	t.Parallel()
	addr := testenv.FreeAddr(t)
	kill := serve(t, addr, testenv.NodeProgram(t, "mcp-server-everything"), "streamableHttp")
	r := newRig(t, Server{Name: "all", URL: "http://" + addr + "/mcp", Timeout: time.Hour})
	_, err := r.Call(t.Context(), &tool.Call{
		Name: "all__trigger-long-running-operation", Arguments: []byte(`{"duration":600,"steps":6000}`), Host: &cancelling{cancel: kill},
	})
	if contains(t, fmt.Sprint(err), "broke off"); errors.Is(err, tool.ErrNotStarted) {
		t.Error(err)
	}
}

func questionsReachTheirOwnRuns(t *testing.T, r *rig) {
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			h := &host{run: fmt.Sprint(i), answer: fmt.Sprintf(`{"name":"person %d"}`, i)}
			contains(t, r.text(h, "all__trigger-elicitation-request", `{}`), fmt.Sprint("person ", i))
		})
	}
	wg.Wait()
	if r.servers[0].operator.oneAtATime.Load() {
		t.Error("calls over HTTP were serialised")
	}
}

func TestTheFilesystemServerReadsAndMarksItsWrites(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	big := strings.Repeat("five megabytes on one line ", 200_000)
	if err := os.WriteFile(filepath.Join(dir, "big.txt"), []byte(big), 0o600); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, Server{Name: "fs", Command: testenv.NodeProgram(t, "mcp-server-filesystem"), Args: []string{"."}, Dir: dir, Required: true})
	if got := r.text(nil, "fs__read_text_file", `{"path":"big.txt"}`); got != big {
		t.Errorf("read %d bytes of %d: %.200s", len(got), len(big), got)
	}
	specs, _ := r.List(t.Context())
	byName := map[string]tool.Spec{}
	for _, spec := range specs {
		byName[spec.Name] = spec
	}
	if !byName["fs__read_text_file"].ReadOnly || !byName["fs__write_file"].Destructive || byName["fs__create_directory"].Destructive {
		t.Errorf("%+v", byName)
	}
}
