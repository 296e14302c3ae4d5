package provider_test

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

func TestASignedCallIDGoesBackWholeOnlyToItsSource(t *testing.T) {
	id := "call_1__thought__" + strings.Repeat(wiretest.Signature+"+/", 20)
	for _, format := range []wiretest.Format{wiretest.Chat, wiretest.Responses, wiretest.Anthropic} {
		for _, name := range []string{"test", "claude-through-a-proxy", "mistral-through-a-proxy"} {
			s, c := service{format: format}.start(t, answer{Calls: []call{{ID: id, Name: "read", Arguments: "{}"}}})
			c.Model = name
			m := open(t, c)
			for source, times := range map[string]int{c.Name: 2, "another": 0} {
				req := ask("Go.")
				extend(req, source, complete(t, m, req), model.Text("Read."))
				complete(t, m, req)
				equal(t, strings.Count(lastRequest(s).Raw, id), times)
			}
		}
	}
}

func TestWhatAProxyAttachesGoesBackWhole(t *testing.T) {
	const opens = `"tool_calls":[{"id":"a","function":{"name":"read"}`
	thinks := func(text, signature string) string {
		block := `[{"type":"thinking","thinking":"` + text + `","signature":"` + signature + `"}]`
		return delta(`"thinking_blocks":` + block + `,"provider_specific_fields":{"thinking_blocks":` + block + `}`)
	}
	const blocks = `[{"signature":"s","thinking":"ab","type":"thinking"}]`
	for _, c := range []struct {
		format           wiretest.Format
		body, path, want string
	}{
		{wiretest.Chat, events(thinks("a", ""), thinks("b", ""), thinks("", "s"), delta(opens+`}]`), finish("stop")),
			"messages.2.[thinking_blocks,provider_specific_fields.thinking_blocks]", "[" + blocks + "," + blocks + "]"},
		{wiretest.Chat, events(thinks("a", ""), thinks("b", ""), thinks("ab", "s"), finish("stop")), "messages.2.thinking_blocks", blocks},
		{wiretest.Chat, events(delta(`"thinking_blocks":[{"type":"redacted_thinking","data":"d"}]`), finish("stop")),
			"messages.2.thinking_blocks", `[{"type":"redacted_thinking","data":"d"}]`},
		{wiretest.Chat, events(delta(opens+`,"provider_specific_fields":{"thought_signature":"s"}}]`), finish("stop")),
			"messages.2.tool_calls.0.provider_specific_fields", `{"thought_signature":"s"}`},
		{wiretest.Chat, events(delta(`"content":"Hi","token_id":7`), finish("stop"), delta(`"reasoning_opaque":"s"`)),
			"messages.2", `{"role":"assistant","content":"Hi","reasoning_opaque":"s"}`},
		{wiretest.Responses, `{"output":[{"type":"function_call","call_id":"a","name":"read","status":"done","provider_specific_fields":{"a":1}}]}`,
			"input.1.[provider_specific_fields,status]", `[{"a":1}]`},
	} {
		s, m := serve(t, c.format, answer{Body: c.body})
		for source, isOwn := range map[string]bool{m.Info().Name: true, "another": false} {
			req := ask("Go.")
			extend(req, source, complete(t, m, req))
			complete(t, m, req)
			if got := lastRequest(s).Get(c.path).Raw; (got == c.want) != isOwn {
				t.Errorf("from %s, %s is %s", source, c.path, got)
			}
		}
	}
}
