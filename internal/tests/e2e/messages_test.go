package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAFlagsFaultIsInPlainWords(t *testing.T) {
	u := newUser(t)
	u.troupe(2, "run", "-model", "fixed").says("did you mean --model?")
	u.troupe(2, "run", "- milk\n- eggs").says("put -- before")
	u.troupe(2, "runs", "list", "--limit", "turns=3").says(`--limit takes a whole number, not "turns=3"`)
}

func TestARunSaysWhenItsCostIsNotCounted(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	newUser(t).troupe(1, "run", "--model", "openai/unheard-of", "--endpoint", server.URL, "hi").says("The price of openai/unheard-of is not known")
}

func TestAModelsErrorIsPrintedOnce(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "out of luck", http.StatusBadRequest)
	}))
	defer server.Close()
	run := newUser(t).troupe(1, "run", "--model", "openai-compat/m", "--endpoint", server.URL, "hi")
	if strings.Count(run.String(), "out of luck") != 1 {
		t.Errorf("got:\n%s", run)
	}
}
