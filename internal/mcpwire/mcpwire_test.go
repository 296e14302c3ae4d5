//nolint:staticcheck // Sampling is deprecated in the newer era, and still part of both.
package mcpwire

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const png = "iVBORw0KGgoAAAAN"

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	v := new(T)
	if err := json.Unmarshal([]byte(text), v); err != nil {
		t.Fatal(err)
	}
	return v
}

func encode(t *testing.T, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryBlockBecomesTextOrTrulyTypedMedia(t *testing.T) {
	for raw, want := range map[string]string{
		`{"type":"text","text":"hi"}`:                                               "hi",
		`{"type":"image","mimeType":"image/jpeg","data":"` + png + `"}`:             "image/png",
		`{"type":"image","data":"data:image/png;base64,` + png + `"}`:               "image/png",
		`{"type":"image","mimeType":"image/png","data":"AAECAw"}`:                   "application/octet-stream",
		`{"type":"image","mimeType":"image/svg+xml","data":"PHN2Zy8+"}`:             "<svg/>",
		`{"type":"image","mimeType":"image/png","data":"%%%"}`:                      "not valid base64",
		`{"type":"image","mimeType":"image/png"}`:                                   "empty image/png",
		`{"type":"audio","mimeType":"audio/mpeg","data":"AAECAw=="}`:                "audio/mpeg",
		`{"type":"resource_link","uri":"file:///a","name":"a"}`:                     "[resource file:///a] a",
		`{"type":"resource","resource":{"uri":"x:","text":"body"}}`:                 "body",
		`{"type":"resource","resource":{"uri":"x:","blob":"JVBERi0xLjQ="}}`:         "application/pdf",
		`{"type":"resource","resource":{"mimeType":"text/plain","blob":"aGk="}}`:    "hi",
		`{"type":"resource","resource":{"uri":"x:"}}`:                               "x: is empty",
		`{"type":"image","mimeType":"image/png","data":"aVZCT1J3MEtHZ29BQUFBTg=="}`: "image/png",
		`{"type":"hologram","depth":3}`:                                             "hologram",
		`{"type":"text","text":{"a":1}}`:                                            `{"a":1}`,
		`null`:                                                                      "null",
	} {
		if p := DecodeParts(json.RawMessage("[" + raw + "]"))[0]; !strings.Contains(p.Text+p.MIME, want) {
			t.Errorf("%s gave %+v, want %q", raw, p, want)
		}
	}
}

func TestAnnotationsDecideWhatAToolMayDoBothWays(t *testing.T) {
	for annotations, want := range map[string]tool.Spec{
		`null`:                      {Unmarked: true},
		`{}`:                        {Destructive: true, Unmarked: true},
		`{"readOnlyHint":true}`:     {ReadOnly: true},
		`{"destructiveHint":false}`: {},
		`{"destructiveHint":true}`:  {Destructive: true},
		`{"destructiveHint":"no"}`:  {Destructive: true, Unmarked: true},
		`{"idempotentHint":true}`:   {Idempotent: true, Destructive: true, Unmarked: true},
	} {
		read := func(listed string) tool.Spec {
			return decode[struct{ Annotations *Hints }](t, listed).Annotations.Apply(Spec(new(mcp.Tool)), false, false)
		}
		want.Input = json.RawMessage(`{"type":"object"}`)
		got := read(`{"annotations":` + annotations + `}`)
		back := read(encode(t, Tool(want)))
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(back, want) {
			t.Errorf("%s gave %+v, and %+v after a round trip", annotations, got, back)
		}
	}
}

func TestStructuredContentIsAlsoSentAsText(t *testing.T) {
	got := encode(t, CallResult(&tool.Result{Structured: json.RawMessage(`{"n":9007199254740993}`)}))
	if strings.Count(got, "9007199254740993") != 2 {
		t.Error(got)
	}
}

func TestAConversationWithToolsSurvivesSampling(t *testing.T) {
	call := func(id string) model.Part {
		return model.Part{Type: model.CallPart, ID: id, Name: "add", Arguments: json.RawMessage(`{"n":1}`)}
	}
	want := &model.Request{
		Instructions: "Be brief.", MaxTokens: 9, Temperature: new(0.5),
		Tools: []model.Tool{{Name: "add", Input: json.RawMessage(`{"type":"object"}`)}},
		Messages: []*model.Message{
			{Role: model.User, Parts: []model.Part{model.Text("go"), DecodeParts(json.RawMessage(`{"type":"image","data":"` + png + `"}`))[0]}},
			{Role: model.Assistant, Parts: []model.Part{call("a"), call("b")}},
			{Role: model.ToolResult, CallID: "a", Tool: "add", Parts: []model.Part{model.Text("2")}},
			{Role: model.ToolResult, CallID: "b", Tool: "add", Parts: []model.Part{model.Text("no")}, IsError: true},
		},
	}
	params := SamplingParams(want)
	got, err := Request(decode[mcp.CreateMessageWithToolsParams](t, encode(t, params)))
	if err != nil || len(params.Messages) != 3 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %s, %v", encode(t, got), err)
	}
}

func TestABrokenConversationIsRefused(t *testing.T) {
	const use = `{"role":"assistant","content":{"type":"tool_use","id":"a","name":"x","input":{}}}`
	for messages, want := range map[string]string{
		``:     "no messages",
		`null`: "needs content",
		use:    `"a" has no result`,
		use + `,{"role":"user","content":{"type":"text","text":"hi"}}`:                  `"a" has no result`,
		`{"role":"user","content":{"type":"tool_result","toolUseId":"a","content":[]}}`: "answers no tool use",
	} {
		_, err := Request(decode[mcp.CreateMessageWithToolsParams](t, `{"messages":[`+messages+`]}`))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", messages, err, want)
		}
	}
}

func TestAReplyKeepsItsCallsDigitsAndStopReason(t *testing.T) {
	call := model.Part{Type: model.CallPart, Name: "add", Arguments: json.RawMessage(`{"n":9007199254740993}`)}
	wire := encode(t, SamplingResult(&model.Reply{Stop: model.StopEnd, Parts: []model.Part{call, call}}, "m"))
	back := Reply(decode[mcp.CreateMessageWithToolsResult](t, wire))
	if !strings.Contains(wire, "9007199254740993") || !strings.Contains(wire, "toolUse") || back.Stop != model.StopEnd || back.Parts[0].ID == back.Parts[1].ID {
		t.Errorf("sent %s, read %+v", wire, back)
	}
	cut := SamplingResult(&model.Reply{Stop: model.StopLength, Parts: []model.Part{{Type: model.ThinkingPart, Text: "hm"}, model.Text("a"), model.Text("b")}}, "m")
	if back := Reply(cut); back.Stop != model.StopLength || !reflect.DeepEqual(back.Parts, []model.Part{model.Text("a\nb")}) {
		t.Errorf("read %+v", back)
	}
}

func TestSamplingKeepsItsStopSequencesAndAForcedCall(t *testing.T) {
	want := &model.Controls{MustCall: true, Stop: []string{"END"}}
	got, err := Request(SamplingParams(&model.Request{
		Messages: []*model.Message{{Role: model.User, Parts: []model.Part{model.Text("hi")}}},
		Tools:    []model.Tool{{Name: "t"}}, Controls: want,
	}))
	if err != nil || !reflect.DeepEqual(got.Controls, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
