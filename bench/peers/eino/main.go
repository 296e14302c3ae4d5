// Command eino drives cloudwego/eino's ReAct agent, which costs less than its
// ChatModelAgent, with tools from the MCP Go SDK.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"
	"github.com/eino-contrib/jsonschema"

	"eino/internal/drive"
	"eino/internal/mcptools"
)

func main() { drive.Main(setup) }

func setup(ctx context.Context, c drive.Config) drive.Run {
	session := drive.Must(mcptools.Connect(ctx, c.URL, c.HTTP))
	config := &react.AgentConfig{
		MaxStep:               2 * c.MaxSteps, // a model call and a tool call are a step each
		StreamToolCallChecker: hasToolCall,
		ToolCallingModel: drive.Must(openai.NewChatModel(ctx, &openai.ChatModelConfig{
			BaseURL: c.URL + "/v1", APIKey: "none", Model: "mock", HTTPClient: c.HTTP})),
	}
	for _, t := range session.Tools {
		var params jsonschema.Schema
		drive.Check(json.Unmarshal(drive.Must(json.Marshal(t.InputSchema)), &params))
		info := &schema.ToolInfo{Name: t.Name, Desc: t.Description, ParamsOneOf: schema.NewParamsOneOfByJSONSchema(&params)}
		config.ToolsConfig.Tools = append(config.ToolsConfig.Tools, mcpTool{info, session})
	}
	agent := drive.Must(react.NewAgent(ctx, config))

	return func(ctx context.Context, prompt string) (string, error) {
		stream, err := agent.Stream(ctx, []*schema.Message{schema.SystemMessage(drive.System), schema.UserMessage(prompt)})
		if err != nil {
			return "", err
		}
		msg, err := schema.ConcatMessageStream(stream)
		if err != nil {
			return "", err
		}
		return msg.Content, nil
	}
}

// hasToolCall replaces eino's default check, which misses a call that follows text.
func hasToolCall(_ context.Context, stream *schema.StreamReader[*schema.Message]) (bool, error) {
	defer stream.Close()
	for {
		switch msg, err := stream.Recv(); {
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		case len(msg.ToolCalls) > 0:
			return true, nil
		}
	}
}

type mcpTool struct {
	info    *schema.ToolInfo
	session *mcptools.Session
}

func (t mcpTool) Info(context.Context) (*schema.ToolInfo, error) { return t.info, nil }

func (t mcpTool) InvokableRun(ctx context.Context, args string, _ ...tool.Option) (string, error) {
	return t.session.Call(ctx, t.info.Name, args)
}
