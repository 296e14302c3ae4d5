// Package puppet runs real model servers in tests, on a tiny model whose weights are
// set and not trained. The model calls one tool, and answers once it sees a result. So the
// server does its own templating, parsing, streaming and caching, with nothing to download.
package puppet

import (
	"cmp"
	_ "embed" // the chat templates
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// Model is the name that both servers know the puppet by.
const Model = "puppet"

var (
	//go:embed chat.jinja
	jinjaTemplate string
	//go:embed chat.tmpl
	ollamaTemplate string
)

// Script is all that the model can say. One token is about one byte, so offer it few tools.
type Script struct {
	Tool        string
	Arguments   string // a JSON object
	Answer      string
	ContextSize int // 16,384 by default
}

func (s Script) contextSize() int { return cmp.Or(s.ContextSize, 16384) }

// Llama starts llama.cpp's server, which stops with the test. It returns a base URL that ends in /v1.
func Llama(t testing.TB, s Script) (baseURL string) {
	t.Helper()
	program, address := testenv.Program(t, "llama-server", "install llama.cpp"), testenv.FreeAddr(t)
	weights := write(t, t.TempDir(), "puppet.gguf", s.gguf())
	port := address[len("127.0.0.1:"):]
	serve(t, "http://"+address+"/health", nil, program, "-m", weights, "--alias", Model, "--host", "127.0.0.1", "--port", port,
		"-c", strconv.Itoa(s.contextSize()), "-t", "1", "-np", "1", "--jinja", "--offline")
	return "http://" + address + "/v1"
}

// Ollama starts Ollama, which stops with the test. It returns a base URL that ends in /v1,
// which suits both of the providers openai-compat and ollama.
func Ollama(t testing.TB, s Script) (baseURL string) {
	t.Helper()
	program, address, dir := testenv.Program(t, "ollama", "install Ollama"), testenv.FreeAddr(t), t.TempDir()
	env := append(os.Environ(), "HOME="+dir, "OLLAMA_NO_CLOUD=1", "OLLAMA_HOST="+address, "OLLAMA_MODELS="+filepath.Join(dir, "models"))
	serve(t, "http://"+address+"/api/version", env, program, "serve")

	write(t, dir, "puppet.gguf", s.gguf())
	const modelfile = "FROM ./puppet.gguf\nTEMPLATE \"\"\"%s\"\"\"\nPARAMETER repeat_penalty 1\nPARAMETER num_thread 1\nPARAMETER num_ctx %d\n"
	path := write(t, dir, "Modelfile", fmt.Appendf(nil, modelfile, ollamaTemplate, s.contextSize()))
	create := exec.CommandContext(t.Context(), program, "create", Model, "-f", path)
	create.Env = env
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("ollama create: %v\n%s", err, out)
	}
	return "http://" + address + "/v1"
}

func write(t testing.TB, dir, name string, data []byte) (path string) {
	t.Helper()
	path = filepath.Join(dir, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// serve starts a program, which stops with the test, and waits until a URL answers.
func serve(t testing.TB, readyURL string, env []string, program string, args ...string) {
	t.Helper()
	stop, err := testenv.Serve(readyURL, env, program, args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
}
