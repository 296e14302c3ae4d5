package mcphost

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// inapplicable returns the globs of the scenarios that the manual's table says do not apply.
func inapplicable(t *testing.T) (globs []string) {
	manual := must(os.ReadFile(filepath.Join(testenv.Root(t), "docs", "verification.md")))
	table := manual[regexp.MustCompile(`\| Scenarios that do not apply`).FindIndex(manual)[0]:]
	for _, cell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAll(table, -1) {
		for _, name := range regexp.MustCompile("`(.+?)`").FindAllSubmatch(cell, -1) {
			globs = append(globs, string(name[1]))
		}
	}
	return globs
}

func TestEveryConformanceScenarioThatAppliesPasses(t *testing.T) {
	for era, want := range map[string]int{protocol2025: 15, protocol2026: 28} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			suite, dir, skipped := testenv.NodeProgram(t, "conformance"), t.TempDir(), inapplicable(t)
			// It exits with an error for the scenarios that do not apply, so its reports decide.
			out, _ := exec.CommandContext(t.Context(), suite, "server", "--url", fixtures(t), "--requirements", era, "-o", dir).CombinedOutput()
			ran := 0
			for _, report := range must(filepath.Glob(filepath.Join(dir, "*", "checks.json"))) {
				name := regexp.MustCompile(`^server-|-\d{4}-\d\d-\d\dT.*`).ReplaceAllString(filepath.Base(filepath.Dir(report)), "")
				if slices.ContainsFunc(skipped, func(glob string) bool { return must(path.Match(glob, name)) }) {
					continue
				}
				ran++
				var checks []struct{ ID, Status, ErrorMessage string }
				if err := json.Unmarshal(must(os.ReadFile(report)), &checks); err != nil {
					t.Fatal(err)
				}
				for _, check := range checks {
					if check.Status == "FAILURE" || check.Status == "WARNING" {
						t.Errorf("%s: %s: %s: %s", name, check.ID, check.Status, check.ErrorMessage)
					}
				}
			}
			if ran != want {
				t.Errorf("%d scenarios ran, want %d:\n%s", ran, want, out)
			}
		})
	}
}

// asks is the model of an agent whose tool asks the given questions, round by round.
func asks(rounds ...[]tool.Question) model.Model {
	return uses("ask", string(encode(map[string]any{"rounds": rounds})))
}

func form(key, properties string) []tool.Question {
	return []tool.Question{{Key: key, Message: "Please answer.", Schema: json.RawMessage(`{"type":"object","properties":{` + properties + `}}`)}}
}

// fixtures serves the tools that the suite calls by name. They are agents, but for those
// that do what no agent does.
func fixtures(t *testing.T) string {
	r := newRig(t)
	r.store = damaging{r.store}
	name, sure := form("user_name", `"name":{"type":"string"}`), form("confirm", `"ok":{"type":"boolean"}`)
	slow := modelFunc{"slow", func(req *model.Request) (*model.Reply, error) {
		var args struct{ Seconds float64 }
		if err := json.Unmarshal([]byte(model.TextOf(req.Messages[0].Parts)), &args); err != nil || args.Seconds > 5 {
			return uses("block", `{}`).Complete(t.Context(), req)
		}
		time.Sleep(time.Duration(args.Seconds * float64(time.Second)))
		return says("computed"), nil
	}}
	failing := modelFunc{"failing", func(*model.Request) (*model.Reply, error) { return nil, os.ErrInvalid }}
	for agent, m := range map[string]model.Model{
		"test_simple_text": echo, "test_logging_tool": echo, "test_error_handling": failing, "test_tool_with_progress": uses("count", `{}`),
		"test_sampling": borrowed, "test_elicitation": asks(name), "test_streaming_elicitation": asks(name),
		"test_elicitation_sep1034_defaults": asks(form("defaults", defaultsForm)), "test_elicitation_sep1330_enums": asks(form("enums", enumsForm)),

		"test_input_required_result_elicitation": asks(name), "test_input_required_result_request_state": asks(sure),
		"test_input_required_result_tampered_state": asks(sure), "test_input_required_result_multi_round": asks(name, sure),
		"test_input_required_result_sampling": borrowed, "test_input_required_result_capabilities": borrowed,

		"slow_compute": slow, "failing_job": failing, "protocol_error_job": echo, "confirm_delete": asks(sure), "multi_input": asks(slices.Concat(name, sure)),
	} {
		r.define(service.Agent{Name: agent, Input: anyObject}, loop.Agent{}, m)
	}
	r.define(service.Agent{Name: "json_schema_2020_12_tool", Input: json.RawMessage(richSchema)}, loop.Agent{}, echo)

	sdk := r.start().server.sdk
	greet := func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var args struct{ Name string }
		err := json.Unmarshal(req.Params.Arguments, &args)
		return mcpwire.CallResult(tool.Text("Hello, " + args.Name + "!")), err
	}
	sdk.AddTool(mcpwire.Tool(tool.Spec{Name: "greet", Description: "Is never a task.", Input: anyObject}), greet)
	sdk.AddTool(mcpwire.Tool(tool.Spec{Name: "routed", Description: "Is never a task.", Input: json.RawMessage(routedSchema)}), greet)
	sdk.AddTool(mcpwire.Tool(tool.Spec{Name: "test_missing_capability", Description: "Needs sampling."}), func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		err := wireError(mcp.CodeMissingRequiredClientCapabilities, "this needs sampling")
		err.Data = []byte(`{"requiredCapabilities":{"sampling":{}}}`)
		return nil, err
	})
	// The suite has no token, and an anonymous caller is asked no questions. So it counts as
	// a user, except where it plays a web page.
	return r.serveNaming(func(req *http.Request) string {
		if req.Header.Get("Origin") != "" {
			return ""
		}
		return "suite"
	})
}

// damaging spoils the journals of one agent.
type damaging struct{ store.Store }

func (d damaging) Events(ctx context.Context, id string, after int64, limit int) ([]store.Event, error) {
	if run, err := d.Get(ctx, id); err == nil && run.Agent == "protocol_error_job" && after == 0 {
		return []store.Event{{Seq: 1, Type: "run.started", Data: []byte("{")}}, nil
	}
	return d.Store.Events(ctx, id, after, limit)
}

var anyObject = json.RawMessage(`{"type":"object"}`)

const (
	routedSchema = `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`
	richSchema   = `{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","additionalProperties":false,
		"$defs":{"address":{"$anchor":"addressDef","type":"object"}},
		"properties":{"name":{"type":"string"},"address":{"$ref":"#/$defs/address"}},
		"allOf":[{"anyOf":[{"required":["name"]},{"required":["address"]}]}],
		"if":{"required":["address"]},"then":{"required":["name"]},"else":{"minProperties":1}}`
	defaultsForm = `"name":{"type":"string","default":"John Doe"},"age":{"type":"integer","default":30},
		"score":{"type":"number","default":95.5},"verified":{"type":"boolean","default":true},
		"status":{"type":"string","enum":["active","inactive","pending"],"default":"active"}`
	enumsForm = `"untitledSingle":{"type":"string","enum":["option1","option2"]},
		"titledSingle":{"type":"string","oneOf":[{"const":"value1","title":"One"},{"const":"value2","title":"Two"}]},
		"legacyEnum":{"type":"string","enum":["opt1","opt2"],"enumNames":["One","Two"]},
		"untitledMulti":{"type":"array","items":{"type":"string","enum":["option1","option2"]}},
		"titledMulti":{"type":"array","items":{"anyOf":[{"const":"value1","title":"One"},{"const":"value2","title":"Two"}]}}`
)
