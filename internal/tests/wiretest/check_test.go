package wiretest

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheckRefusesWhatProvidersRefuse(t *testing.T) {
	const call = `{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"f","arguments":"{"}}]}`
	for _, c := range []struct {
		format     Format
		body, want string
	}{
		{Chat, `{`, "not JSON"},
		{Chat, `{"messages":[` + call + `]}`, "not followed by their results"},
		{Chat, `{"messages":[` + call + `]}`, "not an object"},
		{Chat, `{"messages":[` + call + `,` + call + `]}`, "repeated"},
		{Chat, `{"tools":[{"type":"function","function":{"name":"a.b"}}]}`, "illegal"},
		{Ollama, `{"messages":[{"role":"tool","tool_call_id":"a"}]}`, "answers no open call"},
		{Responses, `{"input":[{"type":"reasoning"}]}`, "encrypted content"},
		{Responses, `{"tools":[{"name":"f","parameters":{"properties":{"a":{"type":"array"}}}}]}`, "no items"},
		{Anthropic, `{"messages":[{"role":"user","content":[{"type":"text","text":" "}]}]}`, "blank"},
		{Anthropic, `{"messages":[{"role":"assistant","content":[{"type":"thinking"}]}]}`, "unsigned"},
		{Gemini, `{"contents":[{"role":"model","parts":[{"functionCall":{}}]}]}`, "no thought signature"},
	} {
		if err := Check(c.format, []byte(c.body)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s %s: got %v, want %q", c.format, c.body, err, c.want)
		}
	}
}
