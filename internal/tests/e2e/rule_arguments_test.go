package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/tests/testenv"
)

// deployRules guard the tool deploy. deployment.needsApproval says the same of what a server did.
const deployRules = `
      - {tool: s__deploy, when: "args.env == 'prod'"}
      - {tool: s__deploy, when: "args.force == true"}
      - {tool: s__deploy, when: "args.amount == 500"}
      - {tool: s__deploy, when: "args.tags == ['live']"}
      - {tool: s__deploy, when: "args.target?.skipChecks == true"}
      - {tool: s__deploy, when: "args.region == 'eu'"}`

type deployment struct {
	ID     int      `json:"id"`
	Env    string   `json:"env,omitempty"`
	Force  bool     `json:"force,omitempty"`
	Amount float64  `json:"amount,omitempty"`
	Tags   []string `json:"tags,omitempty"`
	Target struct {
		SkipChecks bool `json:"skipChecks,omitempty"`
	} `json:"target,omitzero"`
	Region string `json:"region,omitempty"`
}

func (d deployment) needsApproval() bool {
	return d.Env == "prod" || d.Force || d.Amount == 500 || slices.Equal(d.Tags, []string{"live"}) ||
		d.Target.SkipChecks || d.Region == "eu"
}

// deployed is a line of a server's log.
type deployed struct {
	ID       int             `json:"id"`
	Received json.RawMessage `json:"received"`
	Did      deployment      `json:"did"`
}

// speller writes the arguments of deploy in ways that some server takes.
type speller struct{ *rand.Rand }

func (s speller) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

// sometimes returns one of the odd choices half of the time.
func (s speller) sometimes(usual string, odd ...string) string {
	return s.pick(usual, s.pick(odd...))
}

func (s speller) member(name string, values ...string) string {
	key := s.sometimes(name,
		strings.ToUpper(name), strings.ToUpper(name[:1])+name[1:], fmt.Sprintf(`\u%04x%s`, name[0], name[1:]),
		strings.NewReplacer("s", "ſ", "k", "\u212a").Replace(name),
		strings.Replace(name, "Checks", "_checks", 1), strings.Replace(name, "skipChecks", "unsafe", 1))
	value := s.pick(values...)
	quoted := strconv.Quote(value)
	value = s.sometimes(value, quoted, quoted, strconv.Quote(" "+value+"\n"), strconv.Quote(quoted), "["+value+"]", "null")
	return `"` + key + `":` + value
}

func (s speller) field(which int) string {
	flags := []string{`true`, `true`, `false`, `"True"`, `"yes"`, `"on"`, `1`, `0`}
	switch which {
	case 0:
		return s.member("env", `"prod"`, `"\u0070rod"`, `"dev"`)
	case 1:
		return s.member("force", flags...)
	case 2:
		return s.member("amount", `500`, `500.0`, `5e2`, `"+500"`, `"0500"`, `"5_00"`, `"500."`, `5`, `6`)
	case 3:
		return s.member("tags", `["live"]`, `"live"`, `["test"]`)
	}
	return s.member("target", "{"+s.member("skipChecks", flags...)+"}")
}

func (s speller) arguments(id int) string {
	which := s.IntN(5)
	members := []string{fmt.Sprintf(`"id":%d`, id), s.field(which)}
	if s.IntN(5) == 0 {
		members = append(members, s.field(which))
	}
	if s.IntN(10) > 0 { // otherwise the server's default counts
		members = append(members, `"region":"us"`)
	}
	return "{" + strings.Join(members, ",") + "}"
}

// callingModel serves a model that calls a tool with each of the arguments, byte for byte, and then answers.
func callingModel(t *testing.T, tool string, arguments []string) (url string) {
	type object = map[string]any
	replies := slices.Collect(slices.Chunk(arguments, 20))
	var turns atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		message, finish := object{"role": "assistant", "content": "done"}, "stop"
		if turn := int(turns.Add(1)) - 1; turn < len(replies) {
			var calls []object
			for i, text := range replies[turn] {
				function := object{"name": tool, "arguments": text}
				calls = append(calls, object{"id": fmt.Sprintf("c%d-%d", turn, i), "type": "function", "function": function})
			}
			message, finish = object{"role": "assistant", "tool_calls": calls}, "tool_calls"
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(object{"choices": []object{{"message": message, "finish_reason": finish}}})
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// goDeployer serves deploy with the Go SDK. With no schema the SDK infers one and decodes the
// arguments. With one, the handler decodes them with encoding/json, as many servers do.
func (u *user) goDeployer(schema string) (entry string) {
	var log output
	deploy := func(req *mcp.CallToolRequest, d deployment) *mcp.CallToolResult {
		_ = json.NewEncoder(&log).Encode(deployed{ID: d.ID, Received: req.Params.Arguments, Did: d})
		u.write("deployed.jsonl", log.String())
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "deployer"}, nil)
	if schema == "" {
		mcp.AddTool(server, &mcp.Tool{Name: "deploy"},
			func(_ context.Context, req *mcp.CallToolRequest, d deployment) (*mcp.CallToolResult, any, error) {
				return deploy(req, d), nil, nil
			})
	} else {
		server.AddTool(&mcp.Tool{Name: "deploy", InputSchema: json.RawMessage(schema)},
			func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				var d deployment
				if err := json.Unmarshal(req.Params.Arguments, &d); err != nil {
					return nil, err
				}
				return deploy(req, d), nil
			})
	}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	u.t.Cleanup(web.Close)
	return fmt.Sprintf("{url: %q}", web.URL)
}

func TestNoSpellingOfArgumentsGetsPastARule(t *testing.T) {
	const calls = 400
	for name, server := range map[string]func(*user) string{
		"FastMCP": func(u *user) string {
			return fmt.Sprintf(`{command: %q, args: [%q, deployed.jsonl], env: {FASTMCP_CHECK_FOR_UPDATES: "off"}}`,
				testenv.Python(u.t), schemaFixture("deployer.py"))
		},
		"Go with an inferred schema": func(u *user) string { return u.goDeployer("") },
		"Go with a sloppy schema": func(u *user) string {
			return u.goDeployer(`{"type": "object", "properties": {
				"id": {"type": "integer", "required": true}, "env": {"type": "string", "pattern": "("}, "force": {},
				"amount": {"type": "float"}, "tags": {"$ref": "#/gone"}, "target": {"type": "object"}, "region": "string"}}`)
		},
		"Go with no schema": func(u *user) string { return u.goDeployer(`{"type": "object"}`) },
	} {
		t.Run(name, func(t *testing.T) {
			s := speller{rand.New(rand.NewPCG(1, 2))}
			var written []string
			for id := range calls {
				written = append(written, s.arguments(id))
			}
			u := newUser(t)
			u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  m: {provider: openai-compat, model: x, base_url: %q, context_window: 1000000}
servers:
  s: %s
agents:
  a:
    tools: [s__deploy]
    limits: {turns: 100}
    approve: %s
`, callingModel(t, "s__deploy", written), server(u), deployRules))

			// Under --yes every call goes on, and the journal says which of them asked.
			asked := map[int]json.RawMessage{}
			for _, event := range u.troupe(0, "run", "--yes", "--events", "go").events() {
				if wait, ok := event.Body.(*journal.WaitOpened); ok {
					asked[decode[struct{ ID int }](t, string(wait.Arguments)).ID] = wait.Arguments
				}
			}
			var guarded, unasked int
			for line := range strings.Lines(u.read("deployed.jsonl")) {
				call := decode[deployed](t, line)
				shown, wasAsked := asked[call.ID]
				switch {
				case !wasAsked && call.Did.needsApproval():
					t.Errorf("%s ran unasked, as %+v", written[call.ID], call.Did)
				case !wasAsked:
					unasked++
				case !reflect.DeepEqual(decode[any](t, string(shown)), decode[any](t, string(call.Received))):
					t.Errorf("the approver saw %s, and the server got %s", shown, call.Received)
				case call.Did.needsApproval():
					guarded++
				}
			}
			// A runtime that refused every call, or asked about every one, would prove nothing.
			if guarded < calls/10 || unasked < calls/10 {
				t.Errorf("of %d calls, only %d were rightly asked about, and %d ran unasked", calls, guarded, unasked)
			}
			t.Logf("%d calls: %d asked, %d of them rightly; %d ran unasked", calls, len(asked), guarded, unasked)
		})
	}
}
