package trained

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// A template can print a tool as a Go struct. The model then still calls tools, but badly.
func TestTheTemplateWritesToolsAndCallsAsJSON(t *testing.T) {
	const (
		tools = `[{"type":"function","function":{"name":"roll","description":"Roll dice.",` +
			`"parameters":{"type":"object","properties":{"dice":{"type":"string"}}}}}]`
		request = `{"model":"` + Model + `","stream":false,"_debug_render_only":true,"tools":` + tools + `,"messages":[
			{"role":"system","content":"Be fair."},
			{"role":"user","content":"Roll."},
			{"role":"assistant","tool_calls":[{"function":{"name":"roll","arguments":{"dice":"1d6"}}}]},
			{"role":"tool","content":"four"}]}`
	)
	resp, err := http.Post(Ollama(t)+"/api/chat", "application/json", strings.NewReader(request))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	prompt := gjson.GetBytes(body, "_debug_info.rendered_template").Str
	for _, want := range []string{
		"<tools>" + tools + "</tools>",
		"Be fair.",
		`<tool_call>[{"name": "roll", "arguments": {"dice":"1d6"}}]</tool_call>`,
		"The tool returned: four",
	} {
		if strings.Count(prompt, want) != 1 {
			t.Errorf("the prompt should hold %s once:\n%s", want, body)
		}
	}
}
