package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/tests/oauthtest"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func TestEveryRequiredClientScenarioOfTheConformanceSuitePasses(t *testing.T) {
	for version, required := range map[string]int{mcpwire.Protocol2025: 18, mcpwire.Protocol2026: 32} {
		t.Run(version, func(t *testing.T) {
			suite := func(args ...string) ([]byte, error) {
				cmd := exec.CommandContext(t.Context(), testenv.NodeProgram(t, "conformance"), append([]string{"client", "--command", os.Args[0], "--timeout", "120000"}, args...)...)
				cmd.Dir = t.TempDir()
				return cmd.CombinedOutput()
			}
			out, err := suite("--requirements", version)
			scenarios := requiredScenarios(t, version)
			missed := slices.DeleteFunc(slices.Clone(scenarios), func(name string) bool { return strings.Contains(string(out), "✓ "+name+":") })
			if slices.Equal(missed, []string{"sse-retry"}) { // it times a reconnect, which the others can delay
				out, err = suite("--scenario", "sse-retry")
				missed = nil
			}
			if err != nil || len(scenarios) != required || len(missed) > 0 {
				t.Errorf("%v; of %d scenarios, these did not pass: %v\n%s", err, len(scenarios), missed, out)
			}
		})
	}
}

func requiredScenarios(t *testing.T, version string) []string {
	text, err := os.ReadFile(filepath.Join(testenv.NodeModules(t), "@modelcontextprotocol/conformance/requirements", version+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	list := regexp.MustCompile(`(?m)^client:\n((?:  - .*\n)+)`).FindSubmatch(text)[1]
	return strings.Fields(strings.ReplaceAll(string(list), "- ", ""))
}

// conformanceClient acts as a user would: it uses every tool on offer, and logs in when told to.
func conformanceClient(url string) {
	var given struct {
		ID        string `json:"client_id"`
		Secret    string `json:"client_secret"`
		ToolCalls []tool.Call
	}
	_ = json.Unmarshal([]byte(os.Getenv("MCP_CONFORMANCE_CONTEXT")), &given)
	config := Server{Name: "s", URL: url, Required: true, Resources: new(true), Prompts: new(true), OAuth: &OAuth{ClientID: given.ID, ClientSecret: given.Secret}}
	switch scenario := os.Getenv("MCP_CONFORMANCE_SCENARIO"); {
	case scenario == "auth/basic-cimd":
		config.OAuth.ClientID = "https://conformance-test.local/client-metadata.json" // a name, which nobody fetches
	case strings.HasPrefix(scenario, "auth/client-credentials"):
		config.OAuth.Grant = "client_credentials"
	}
	ctx, sh := context.Background(), New([]Server{config}, Options{Records: memstore.New(), Key: Key{Secret: testKey}})
	sh.pace.probe = time.Minute // the suite starts every scenario at once
	err := useEverything(ctx, sh.Only("s"), given.ToolCalls)
	for logins := 0; errors.Is(err, ErrLogin) && logins < 3; logins++ {
		if err = sh.Login(ctx, "s", oauthtest.Browse); err == nil {
			err = useEverything(ctx, sh.Only("s"), given.ToolCalls)
		}
	}
	if sh.Close(); err != nil {
		log.Fatal(err)
	}
}

func useEverything(ctx context.Context, set tool.Set, calls []tool.Call) error {
	specs, err := set.List(ctx)
	if err != nil {
		return err
	}
	for i := range calls {
		calls[i].Name = "s__" + calls[i].Name
	}
	if calls == nil {
		for _, spec := range specs {
			calls = append(calls, tool.Call{Name: spec.Name})
		}
		slices.SortStableFunc(calls, func(a, b tool.Call) int { return strings.Count(b.Name, "list_") - strings.Count(a.Name, "list_") })
	}
	arguments := map[string]string{"s__add_numbers": `{"a":5,"b":3}`}
	for _, c := range calls {
		if c.Arguments == nil {
			c.Arguments = json.RawMessage(arguments[c.Name])
		}
		result, err := (&host{answer: `{}`}).finish(ctx, set, &c)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		first, _, _ := strings.Cut(model.TextOf(result.Content), "\n")
		switch c.Name {
		case "s__list_resources":
			arguments["s__read_resource"] = first
		case "s__list_prompts":
			arguments["s__get_prompt"] = first
		}
	}
	return nil
}
