// Command fantasy drives charm.land/fantasy, with tools from the MCP Go SDK.
package main

import (
	"context"

	"charm.land/fantasy"
	"charm.land/fantasy/providers/openaicompat"

	"fantasy/internal/drive"
	"fantasy/internal/mcptools"
)

func main() { drive.Main(setup) }

func setup(ctx context.Context, c drive.Config) drive.Run {
	session := drive.Must(mcptools.Connect(ctx, c.URL, c.HTTP))
	var tools []fantasy.AgentTool
	for _, t := range session.Tools {
		schema := t.InputSchema.(map[string]any)
		info := fantasy.ToolInfo{Name: t.Name, Description: t.Description, Parameters: schema["properties"].(map[string]any)}
		for _, name := range schema["required"].([]any) {
			info.Required = append(info.Required, name.(string))
		}
		tools = append(tools, tool{info, session})
	}
	provider := drive.Must(openaicompat.New(
		openaicompat.WithBaseURL(c.URL+"/v1"), openaicompat.WithAPIKey("none"), openaicompat.WithHTTPClient(c.HTTP)))
	agent := fantasy.NewAgent(drive.Must(provider.LanguageModel(ctx, "mock")),
		fantasy.WithSystemPrompt(drive.System), fantasy.WithTools(tools...),
		fantasy.WithMaxRetries(0), fantasy.WithStopConditions(fantasy.StepCountIs(c.MaxSteps)))

	return func(ctx context.Context, prompt string) (string, error) {
		res, err := agent.Stream(ctx, fantasy.AgentStreamCall{Prompt: prompt})
		if err != nil {
			return "", err
		}
		return res.Response.Content.Text(), nil
	}
}

type tool struct {
	info    fantasy.ToolInfo
	session *mcptools.Session
}

func (t tool) Info() fantasy.ToolInfo                   { return t.info }
func (tool) ProviderOptions() fantasy.ProviderOptions   { return nil }
func (tool) SetProviderOptions(fantasy.ProviderOptions) {}

func (t tool) Run(ctx context.Context, call fantasy.ToolCall) (fantasy.ToolResponse, error) {
	text, err := t.session.Call(ctx, t.info.Name, call.Input)
	return fantasy.NewTextResponse(text), err
}
