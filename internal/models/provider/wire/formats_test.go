package wire_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/troupe/troupe/internal/models/provider/anthropic"
	"github.com/troupe/troupe/internal/models/provider/gemini"
	"github.com/troupe/troupe/internal/models/provider/ollama"
	"github.com/troupe/troupe/internal/models/provider/openai"
	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

var formats = map[wiretest.Format]wire.Format{
	wiretest.Chat:      openai.Chat(openai.Settings{Model: "m"}),
	wiretest.Responses: openai.Responses(openai.Settings{Model: "m"}),
	wiretest.Anthropic: anthropic.Format{Model: "m"},
	wiretest.Gemini:    gemini.Format{Model: "m"},
	wiretest.Ollama:    ollama.Format{Model: "m"},
}

var sample = wiretest.Answer{Thinking: "Hm.", Text: "<think>a</think>Hi", Calls: []wiretest.Call{{ID: "a", Name: "f", Arguments: `{"a":1}`}}}

func client(format wiretest.Format) *wire.Client {
	return wire.NewClient(wire.Route{Format: formats[format]}, wire.Options{Name: "m", Header: http.Header{}})
}

// Whatever a server sends is a classified error, or a reply that can be stored and sent back.
func FuzzStreamReaders(f *testing.F) {
	for _, format := range wiretest.Formats {
		f.Add(wiretest.Stream(format, sample))
	}
	f.Add(`{"choices":[{"message":{"reasoning_details":[{"type":"reasoning.text","text":"a"}],"tool_calls":[{"function":{"name":"f"},"extra_content":{}}]}}]}`)
	f.Add(`{"type":"message","content":[{"type":"redacted_thinking","data":"d"},{"type":"tool_use","name":"f","input":{}}]}`)
	f.Add("event: error\ndata: {\"error\":{\"code\":429,\"message\":\"try again in 1s\"}}\n\n")
	f.Fuzz(func(t *testing.T, body string) {
		for name, format := range formats {
			reply, err := wire.Decode(format, iotest.HalfReader(strings.NewReader(body)))
			if _, classified := errors.AsType[*model.Error](err); classified {
				continue
			}
			if _, unstorable := json.Marshal(reply); err != nil || unstorable != nil || reply.Stop == "" {
				t.Fatalf("%s: %+v, %v, %v", name, reply, err, unstorable)
			}
			encoded, _ := client(name).Encode(&model.Request{Messages: round(0, reply.Parts)})
			if sent, _ := io.ReadAll(encoded); !json.Valid(sent) {
				t.Fatalf("%s: the next request is not JSON: %s", name, sent)
			}
		}
	})
}

func round(n int, parts []model.Part) []*model.Message {
	return []*model.Message{
		{Role: model.Assistant, Source: "m", Parts: parts},
		{Role: model.ToolResult, CallID: fmt.Sprint(n), Tool: "f", Parts: []model.Part{model.Text(strings.Repeat("A line of a result.\n", 50))}},
	}
}

// BenchmarkEncodeRun encodes all 200 requests of a run, with and without what earlier turns kept.
func BenchmarkEncodeRun(b *testing.B) {
	var history []*model.Message
	for n := range 200 {
		history = append(history, round(n, []model.Part{{Type: model.CallPart, ID: fmt.Sprint(n), Name: "f", Arguments: []byte(`{"a":1}`)}})...)
	}
	c, tools := client(wiretest.Chat), slices.Repeat([]model.Tool{{Name: "f"}}, 20)
	for _, mode := range []string{"kept", "afresh"} {
		b.Run(mode, func(b *testing.B) {
			for b.Loop() {
				req := &model.Request{Tools: tools}
				if mode == "kept" {
					req.Scratch = new(any)
				}
				for n := 2; n <= len(history); n += 2 {
					req.Messages = history[:n]
					if _, err := c.Encode(req); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}

func BenchmarkReadReply(b *testing.B) {
	for _, format := range wiretest.Formats {
		body := wiretest.Stream(format, sample)
		b.Run(string(format), func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				if _, err := wire.Decode(formats[format], strings.NewReader(body)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
