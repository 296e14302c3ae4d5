package e2e

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/models/catalogue"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

// Every update here has --from, or it would go to the real lists.
func TestAModelNewerThanTheBinaryNeedsOnlyAnUpdate(t *testing.T) {
	lists := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/models.json" {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, `{"claude-next": {"litellm_provider": "anthropic", "mode": "chat",
			"max_input_tokens": 2000000, "input_cost_per_token": 7e-6, "output_cost_per_token": 35e-6},
			"claude-odd": {"litellm_provider": "anthropic", "mode": "chat", "input_cost_per_token": "cheap"}}`)
	}))
	defer lists.Close()
	hello := wiretest.Answer{Text: "Hello.", Usage: model.Usage{InputTokens: 1000, OutputTokens: 200}}
	provider := wiretest.NewServer(t, wiretest.Anthropic, wiretest.InOrder(hello))
	run := []string{"run", "--json", "--limit", "cost=5", "--model", "anthropic/claude-next", "--endpoint", provider.URL, "hi"}

	u := newUser(t)
	u.troupe(0, "models", "claude-next").says("No model")
	u.troupe(2, run...).says("troupe models update")

	u.troupe(0, "models", "update", "--from", lists.URL+"/models.json").
		says("1 new, 0 changed, 1 skipped", `skipped "anthropic/claude-odd": its price is missing`)
	u.troupe(1, "models", "update", "--from", lists.URL+"/gone").says("HTTP 404", "left as it was")
	u.troupe(0, "models", "Anthropic", "next").prints(`anthropic/claude-next +2000000 +7 +7 +35`)
	u.troupe(0, "models", "claude-next", "--json").says(`"context_window": 2000000`, `"output": 35`)

	used := u.troupe(0, run...).result().Usage
	if want := 0.014; used.CostUSD != want {
		t.Errorf("the run used %+v, which should cost %v", used, want)
	}
}

func TestARetiredModelIsCalledSo(t *testing.T) {
	u := newUser(t).set("ANTHROPIC_API_KEY=not-a-real-key")
	u.troupe(0, "models", "anthropic/claude-sonnet-4-5").says("No model")
	u.troupe(0, "models", "anthropic/claude-sonnet-4-5", "--retired").says("ends 2026-11-30")
	u.troupe(0, "check", "--offline", "--model", "anthropic/claude-sonnet-4-5").says("was retired on 2026-11-30")
}

func TestDocsHelpAndExamplesNameOnlyModelsWithNoEndInSight(t *testing.T) {
	texts := pages(t)
	delete(texts, "CHANGELOG.md")
	for _, folder := range []string{"examples", "deploy", "internal/front/cli"} {
		err := filepath.WalkDir(filepath.Join(checkout, folder), func(path string, d fs.DirEntry, err error) error {
			if err != nil || d.IsDir() || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := os.ReadFile(path)
			texts[path] = string(text)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}

	var builtIn *catalogue.Catalogue
	providers := map[string]string{"claude": "anthropic", "gpt": "openai", "gemini": "gemini"}
	modelName := regexp.MustCompile(`\b(?:(claude)(?:-[a-z]+)?|(gpt)|(gemini))-\d(?:[.-]?[a-z0-9])*`)
	names := 0
	for path, text := range texts {
		for _, match := range modelName.FindAllStringSubmatch(text, -1) {
			names++
			e, known := builtIn.Find(providers[slices.Max(match[1:])], match[0])
			if !known || !e.Retires.IsZero() {
				t.Errorf("%s names %s, which the catalogue lacks or has an end for", path, match[0])
			}
		}
	}
	if names == 0 {
		t.Error("no name was found")
	}
}

func TestComposePassesOnEveryVariableOfThePortablePacksModels(t *testing.T) {
	pack, _ := os.ReadFile(filepath.Join(example("portable"), "troupe.yaml"))
	compose, _ := os.ReadFile(filepath.Join(checkout, "deploy", "compose.yaml"))
	models, _, _ := strings.Cut(string(pack), "\nservers:")
	variables := regexp.MustCompile(`\$\{(\w+)`).FindAllStringSubmatch(models, -1)
	if len(variables) == 0 {
		t.Fatal("the pack's models have no variables")
	}
	for _, variable := range variables {
		if !strings.Contains(string(compose), " "+variable[1]+":\n") {
			t.Errorf("compose.yaml does not pass %s on", variable[1])
		}
	}
}
