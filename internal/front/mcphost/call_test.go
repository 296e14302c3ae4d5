//nolint:staticcheck // Sampling is deprecated in 2026-07-28, and still part of it.
package mcphost

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// samplingClient is a client whose model counts the given number of times, and then answers.
func samplingClient(times int) mcp.ClientOptions {
	return mcp.ClientOptions{CreateMessageWithToolsHandler: func(_ context.Context, req *mcp.CreateMessageWithToolsRequest) (*mcp.CreateMessageWithToolsResult, error) {
		asked, err := mcpwire.Request(req.Params)
		if err != nil {
			return nil, err
		}
		reply := says("finished after " + model.TextOf(asked.Messages[len(asked.Messages)-1].Parts))
		if n := len(asked.Messages) / 2; n < times && len(asked.Tools) > 0 {
			reply.Parts = []model.Part{{Type: model.CallPart, Name: "count", Arguments: fmt.Appendf(nil, `{"n":%d}`, n)}}
		}
		return mcpwire.SamplingResult(reply, "theirs"), nil
	}}
}

// answering is a client whose user gives the same answer to every question, and notes what was asked.
func answering(asked *string, action string, content map[string]any) mcp.ClientOptions {
	return mcp.ClientOptions{ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		*asked += req.Params.Message
		return &mcp.ElicitResult{Action: action, Content: content}, nil
	}}
}

func TestACallerLendsItsModel(t *testing.T) {
	everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
		r.with("a", borrowed)
		expect(t, connect(samplingClient(5)).call("a", hello), false, "finished after did count 5")
	})
}

func TestACallerThatSamplesWithoutToolsGetsThemInText(t *testing.T) {
	everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
		r.with("a", borrowed)
		c := connect(mcp.ClientOptions{CreateMessageHandler: func(_ context.Context, req *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			contains(t, req.Params.SystemPrompt, `"name":"count"`)
			text := `Counting. <tool_call>{"name":"count","arguments":{}}</tool_call>`
			if messages := req.Params.Messages; len(messages) > 1 {
				text = "saw " + messages[2].Content.(*mcp.TextContent).Text
			}
			return &mcp.CreateMessageResult{Role: "assistant", Model: "theirs", Content: &mcp.TextContent{Text: text}}, nil
		}})
		expect(t, c.call("a", hello), false, "saw <tool_result>", "did count 1")
	})
}

func TestCallsAreReadFromText(t *testing.T) {
	for text, want := range map[string]string{
		`no call`: `text()no call;`,
		`So: <tool_call>{"name":"a","arguments":{"s":"</tool_call><tool_call>"}}</tool_call>`: `text()So:;call(a){"s":"</tool_call><tool_call>"};`,
		"<tool_call>\n{\"name\":\"a\"}\n</tool_call> and <tool_call>{\"name\":\"b\"}":         `call(a);call(b);`,
		`<tool_call>{"name": "a", "arguments": {oops}}</tool_call>`:                           `call(a){"name": "a", "arguments": {oops}};`,
		`<tool_call>`: `call(unnamed)<tool_call>;`,

		`<tool_call>{"name":"a","parameters":{"n":1}}`:                                            `call(a){"n":1};`,
		`<tool_call>{"name":"a","n":1}</tool_call>`:                                               `call(a){"name":"a","n":1};`,
		"<tool_call>\n```json\n{\"name\":\"a\"}\n```\n</tool_call>":                               `call(a);`,
		`<think>Try <tool_call>{"name":"a"}?</think> No.`:                                         `thinking()Try <tool_call>{"name":"a"}?;text()No.;`,
		`<tool_call>{"name":"a"}</tool_call><tool_result>ok</tool_result><tool_call>{"name":"b"}`: `call(a);`,
	} {
		var got string
		for _, p := range callsFromText([]model.Part{model.Text(text)}) {
			got += fmt.Sprintf("%s(%s)%s%s;", p.Type, p.Name, p.Text, string(p.Arguments))
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}

func TestACallerThatCannotSampleGetsTheFallbackOrIsToldWhatToSet(t *testing.T) {
	everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
		r.with("alone", borrowed).with("backed", borrowed, echo)
		c := connect(mcp.ClientOptions{})
		expect(t, c.call("alone", hello), true, "--model", "fallback")
		expect(t, c.call("backed", hello), false, "hello")
	})
}

func TestARefusedSamplingRequestFailsOverToTheFallback(t *testing.T) {
	r := newRig(t).with("alone", borrowed).with("backed", borrowed, echo).start()
	c := r.connect(r.overStdio(), protocol2025, mcp.ClientOptions{CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
		return nil, errors.New("the user said no")
	}})
	expect(t, c.call("alone", hello), true, "the user said no", "fallback")
	expect(t, c.call("backed", hello), false, "hello")
}

func TestTheCallersUserDecidesOnTheExactArguments(t *testing.T) {
	for _, c := range []struct {
		action  string
		content map[string]any
		want    string
		writes  int32
	}{
		{"accept", map[string]any{"approve": true}, "did refund", 1},
		{"accept", map[string]any{"approve": false, "note": "too much"}, "too much", 0},
		{"decline", nil, "", 0},
		{"cancel", nil, "dismissed", 0},
	} {
		everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
			r.with("a", uses("refund", "{\"cents\":9007199254740993,\"to\":\"a\u202eb\"}"))
			var asked string
			expect(t, connect(answering(&asked, c.action, c.content)).call("a", hello), false, c.want)
			contains(t, asked, "refund", `{"cents":9007199254740993,"to":"a\u202eb"}`)
			r.expectWrites(c.writes)
		})
	}
}

func TestAServersQuestionReachesTheCallersUser(t *testing.T) {
	for _, name := range []string{"ask", "hold"} {
		everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
			r.with("a", uses(name, `{"rounds":[[{"key":"k","message":"Which city?","schema":{"type":"object","properties":{"city":{"type":"string"}}}}]]}`))
			var asked string
			expect(t, connect(answering(&asked, "accept", map[string]any{"city": "Oslo"})).call("a", hello), false, "heard", "Oslo")
			contains(t, asked, "Which city?")
		})
	}
}

func TestAChoiceIsAFormAndAURLIsTextForAClientThatOpensNone(t *testing.T) {
	everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
		r.with("choose", uses("ask", `{"rounds":[[{"key":"k","message":"Which?","options":["red","blue"]}]]}`))
		r.with("visit", uses("ask", `{"rounds":[[{"key":"k","message":"Sign in.","url":"http://localhost/login"}]]}`))
		forms := connect(answering(new(string), "accept", map[string]any{"choice": "blue"}))
		expect(t, forms.call("choose", hello), false, `"Content":"blue"`)
		expect(t, forms.call("visit", hello), false, "waiting for a person to open http://localhost/login (", "Sign in.")

		opts := answering(new(string), "accept", nil)
		opts.Capabilities = &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}}
		expect(t, connect(opts).call("visit", hello), false, `"Accepted":true`)
	})
}

func TestAnApprovalWithARoleWaitsAndTheStatusToolFollowsIt(t *testing.T) {
	everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
		r.define(service.Agent{Name: "a"}, loop.Agent{Approve: []policy.Rule{{Tool: "count", By: "manager"}}}, borrowed)
		var asked string
		opts := samplingClient(1)
		opts.ElicitationHandler = answering(&asked, "accept", map[string]any{"approve": true}).ElicitationHandler
		c := connect(opts)
		id := runOf(c.call("a", hello))
		follow := fmt.Sprintf(`{"run":%q}`, id)
		expect(t, c.call(statusTool, follow), false, "waiting for manager", follow)
		r.expectWrites(0)

		manager := service.User{Name: "bo", Roles: []string{"manager"}}
		must(r.service.Decide(t.Context(), manager, r.lastRun().Waiting[0].ID, service.Decision{Approve: true}))
		expect(t, connect(opts).call(statusTool, follow), false, "finished after did count 1")
		if asked != "" {
			t.Errorf("the caller was asked %q", asked)
		}
	})
}

func TestAQuestionIsWithdrawnWhenItTimesOut(t *testing.T) {
	r := newRig(t).define(service.Agent{Name: "a"}, loop.Agent{Approve: []policy.Rule{{Tool: "count", Timeout: 50 * time.Millisecond}}}, uses("count", `{}`)).start()
	c := r.connect(r.overStdio(), protocol2025, mcp.ClientOptions{ElicitationHandler: func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}})
	r.await(runOf(c.call("a", hello)), journal.Completed)
	r.expectWrites(0)
}

func TestAnAnonymousCallerDecidesNothing(t *testing.T) {
	r := newRig(t).with("a", uses("refund", `{}`)).start()
	for _, era := range []string{protocol2025, protocol2026} {
		var asked string
		c := r.connect(r.overHTTP(""), era, answering(&asked, "accept", map[string]any{"approve": true}))
		expect(t, c.call("a", hello), false, "waiting for a person to decide on refund")
	}
	r.expectWrites(0)
}

func TestCallersShareNoThreadOrRun(t *testing.T) {
	r := newRig(t).with("a", echo).start()
	ann, bo := r.connect(r.overHTTP("ann"), protocol2025, mcp.ClientOptions{}), r.connect(r.overHTTP("bo"), protocol2026, mcp.ClientOptions{})
	first := ann.call("a", `{"message":"one","thread":"t"}`)
	if got := string(encode(bo.call("a", `{"message":"two","thread":"t"}`).Content)); got != `[{"type":"text","text":"two"}]` {
		t.Error(got)
	}
	expect(t, ann.call("a", `{"message":"three","thread":"t"}`), false, "one|three")
	expect(t, bo.call(statusTool, fmt.Sprintf(`{"run":%q}`, runOf(first))), true, "there is no run")
}

func TestProgressIsReportedAndCancellingACallCancelsItsRun(t *testing.T) {
	everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
		r.with("a", uses("block", `{}`))
		ctx, cancel := context.WithCancel(t.Context())
		c := connect(mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			if req.Params.Message == "calling block" {
				cancel()
			}
		}})
		params := &mcp.CallToolParams{Name: "a", Arguments: json.RawMessage(hello)}
		params.SetProgressToken("p")
		if _, err := c.CallTool(ctx, params); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		r.await(r.lastRun().ID, journal.Cancelled)
	})
}

func TestContractsAreTheToolsSchemas(t *testing.T) {
	everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
		order := json.RawMessage(`{"type":"object","required":["n"],"properties":{"n":{"type":"integer"}},"additionalProperties":false}`)
		list := json.RawMessage(`{"type":"array","items":{"$ref":"#/$defs/n"},"$defs":{"n":{"type":"integer"}}}`)
		r.define(service.Agent{Name: "object", Input: order, Output: order}, loop.Agent{}, echo)
		r.define(service.Agent{Name: "list", Input: list, Output: list}, loop.Agent{}, echo)
		c := connect(mcp.ClientOptions{})
		listed := must(c.ListTools(t.Context(), nil)).Tools
		contains(t, string(encode(listed[0])), `"required":["message"]`, `"required":["result"]`, `"destructiveHint":false`)
		contains(t, string(encode(listed[1].InputSchema)), `"required":["n"]`, `"thread"`)
		contains(t, string(encode(listed[2])), statusTool, `"destructiveHint":false,"idempotentHint":true,"readOnlyHint":false`)

		contains(t, string(encode(c.call("object", `{"n":9007199254740993,"thread":"t"}`).StructuredContent)), `{"n":9007199254740993}`)
		contains(t, string(encode(c.call("list", `{"message":[1,2]}`).StructuredContent)), `{"result":[1,2]}`)
		expect(t, c.call("object", `{"n":"one"}`), true, "contract")
		expect(t, c.call("list", `{}`), true, "'message'")
		expect(t, c.call("object", `{"n":1,"thread":7}`), true, "'thread' must be a string")
		expect(t, c.call("list", `{"message":[1],"other":1}`), true, `there is no argument "other"`)
	})
}

func TestACappedRunIsAnErrorWithItsReason(t *testing.T) {
	r := newRig(t).define(service.Agent{Name: "a"}, loop.Agent{Limits: journal.Limits{Turns: 2}}, borrowed).start()
	expect(t, r.connect(r.overStdio(), protocol2026, samplingClient(9)).call("a", hello), true, "limit reached (turns)")
}

func TestPinningTheOlderEraLiftsAClientsCapOnRounds(t *testing.T) {
	r := newRig(t).with("a", borrowed)
	r.config.Protocol = protocol2025
	expect(t, r.start().connect(r.overStdio(), "", samplingClient(24)).call("a", hello), false, "did count 24")
	expect(t, r.start().connect(r.overHTTP(""), "", samplingClient(24)).call("a", hello), false, "did count 48")
}

func TestAClientsSamplingRequestIsAnsweredFromTheFirstModelThatWorks(t *testing.T) {
	everyWay(t, func(t *testing.T, r *rig, connect func(mcp.ClientOptions) client) {
		r.config.LLM = "smart"
		c := connect(mcp.ClientOptions{})
		sample := func(messages ...*model.Message) (*mcp.CreateMessageWithToolsResult, error) {
			params := mcpwire.SamplingParams(&model.Request{Messages: messages})
			return mcp.CallCustomMethod[*mcp.CreateMessageWithToolsParams, *mcp.CreateMessageWithToolsResult](t.Context(), c.ClientSession, "sampling/createMessage", params)
		}
		contains(t, string(encode(must(sample(&model.Message{Role: model.User, Parts: []model.Part{model.Text("ping")}})))), `"model":"echo"`, "ping")
		_, err := sample()
		contains(t, fmt.Sprint(err), "no messages")
	})
}

func TestAWrongConfigSaysWhatToChange(t *testing.T) {
	for want, config := range map[string]Config{
		"use one of 2026-07-28": {Protocol: "v2"},
		"a is taken":            {Agents: []Agent{{Tool: "a"}, {Tool: "a"}}},
		"run_status is taken":   {Agents: []Agent{{Tool: statusTool}}},
	} {
		_, err := New(config)
		contains(t, fmt.Sprint(err), want)
	}
}

func TestEachClientGetsItsOwnFormat(t *testing.T) {
	const server = `"command":"C:\\my apps\\troupe","args":["mcp"]}}}`
	for client, want := range map[string]string{
		"claude-code":    `{"mcpServers":{"shop":{"type":"stdio",` + server,
		"claude-desktop": `{"mcpServers":{"shop":{` + server,
		"cursor":         `{"mcpServers":{"shop":{"type":"stdio",` + server,
		"vscode":         `{"servers":{"shop":{"type":"stdio",` + server,
	} {
		config, _, err := ClientConfig(client, "shop", []string{`C:\my apps\troupe`, "mcp"})
		if got := string(encode(json.RawMessage(config))); err != nil || got != want {
			t.Errorf("%s gave %s, %v", client, got, err)
		}
	}
	_, _, err := ClientConfig("emacs", "shop", []string{"troupe"})
	contains(t, fmt.Sprint(err), "use one of claude-code")
}

// BenchmarkBorrowedRun is a whole call of eight turns over stdio, with the client's share.
func BenchmarkBorrowedRun(b *testing.B) {
	for _, era := range []string{protocol2025, protocol2026} {
		b.Run(era, func(b *testing.B) {
			r := newRig(b).with("a", borrowed).start()
			c := r.connect(r.overStdio(), era, samplingClient(7))
			for b.Loop() {
				if result := c.call("a", hello); result.IsError {
					b.Fatal(string(encode(result)))
				}
			}
		})
	}
}
