// Package trained serves a small trained model through the real Ollama. It is SmolLM2-1.7B-Instruct,
// which .ci/install downloads. Its Modelfile fixes the seed, and caps a reply at 160 tokens.
//
// On one core it reads some 100 tokens a second and writes 10, so keep prompts short.
package trained

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// Model is the name that Ollama knows the model by.
const Model = "smollm2"

var errNotInstalled = errors.New("the trained model is not installed: run .ci/install and source .ci/env")

// Ollama starts Ollama with the model, and stops it with the test. The URL suits OLLAMA_HOST.
func Ollama(t testing.TB) (url string) {
	t.Helper()
	if testing.Short() {
		t.Skip("the trained model is slow")
	}
	testenv.Program(t, "ollama", "install Ollama")
	url, stop, err := Start(t.TempDir())
	if errors.Is(err, errNotInstalled) {
		testenv.Missing(t, "the trained model", "run .ci/model")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return url
}

// Start starts Ollama on a loopback port, with home as its home folder.
func Start(home string) (url string, stop func(), err error) {
	store := os.Getenv("TROUPE_TEST_OLLAMA_MODELS")
	if _, err := os.Stat(filepath.Join(store, "Modelfile")); store == "" || err != nil {
		return "", nil, errNotInstalled
	}
	addr, release, err := testenv.ReserveAddr()
	if err != nil {
		return "", nil, err
	}
	defer release() // by then Ollama has the port
	url = "http://" + addr

	env := append(os.Environ(),
		"HOME="+home, "OLLAMA_HOST="+url, "OLLAMA_MODELS="+store, "OLLAMA_NO_CLOUD=1",
		"OLLAMA_NOPRUNE=1",    // other servers share the store
		"OLLAMA_NEW_ENGINE=1", // the old one splits an imported model's text unlike its own tokenizer
	)
	stop, err = testenv.Serve(url+"/api/version", env, "ollama", "serve")
	return url, stop, err
}
