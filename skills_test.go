package troupe_test

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/troupe/troupe"
)

func TestAnAgentInCodeLoadsASkillAndABrokenOneIsOnlyAWarning(t *testing.T) {
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"refunds/SKILL.md": {Data: []byte("---\nname: refunds\ndescription: How to refund.\n---\nAsk for the receipt.")},
		"broken/SKILL.md":  {Data: []byte("No front matter.")},
	})
	if err != nil {
		t.Fatal(err)
	}
	var warnings []string
	options := troupe.Options{Warn: func(message string) { warnings = append(warnings, message) }}
	agent := troupe.Agent{Model: calling{"troupe__load_skill", `{"name":"refunds"}`}, Skills: []string{dir}}
	runtime := must(troupe.New(options, agent))
	defer runtime.Close()
	if result := must(runtime.Run(t.Context(), troupe.Input{Text: "go"})); !strings.Contains(result.Output, "Ask for the receipt.") {
		t.Errorf("got %+v", result)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "broken") {
		t.Errorf("got %q", warnings)
	}
}
