// Command sdks is the floor's loop on the two official SDKs:
// openai-go for the model and the MCP Go SDK for the tools.
package main

import (
	"context"
	"errors"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"sdks/internal/drive"
	"sdks/internal/mcptools"
)

func main() { drive.Main(setup) }

func setup(ctx context.Context, c drive.Config) drive.Run {
	session := drive.Must(mcptools.Connect(ctx, c.URL, c.HTTP))
	var tools []openai.ChatCompletionToolUnionParam
	for _, t := range session.Tools {
		tools = append(tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name:        t.Name,
			Description: openai.String(t.Description),
			Parameters:  t.InputSchema.(map[string]any),
		}))
	}
	// A service made directly reads no settings or keys from the environment.
	chat := openai.NewChatCompletionService(
		option.WithBaseURL(c.URL+"/v1"), option.WithHTTPClient(c.HTTP), option.WithMaxRetries(0))

	return func(ctx context.Context, prompt string) (string, error) {
		params := openai.ChatCompletionNewParams{
			Model:         "mock",
			Tools:         tools,
			Messages:      []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(drive.System), openai.UserMessage(prompt)},
			StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
		}
		for range c.MaxSteps {
			var acc openai.ChatCompletionAccumulator
			stream := chat.NewStreaming(ctx, params)
			for stream.Next() {
				acc.AddChunk(stream.Current())
			}
			if err := errors.Join(stream.Err(), stream.Close()); err != nil {
				return "", err
			}
			msg := acc.Choices[0].Message
			if len(msg.ToolCalls) == 0 {
				return msg.Content, nil
			}
			params.Messages = append(params.Messages, msg.ToParam())
			for _, call := range msg.ToolCalls {
				text, err := session.Call(ctx, call.Function.Name, call.Function.Arguments)
				if err != nil {
					return "", err
				}
				params.Messages = append(params.Messages, openai.ToolMessage(text, call.ID))
			}
		}
		return "", errors.New("too many steps")
	}
}
