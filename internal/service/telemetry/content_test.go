package telemetry

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/model"
)

func TestContentThatIsTooLongIsStillJSON(t *testing.T) {
	long := model.Text(strings.Repeat("é\"\n", longestValue))
	call := model.Part{Type: model.CallPart, Name: "pay", Arguments: json.RawMessage(`{"id":12345678901234567890}`)}
	for name, parts := range map[string][]model.Part{
		"one long text": {call, long},
		"many texts":    append([]model.Part{call}, slices.Repeat([]model.Part{model.Text("short")}, 20_000)...),
	} {
		d := draft{content: true}
		d.capture("key", []chatMessage{{Role: "user", Parts: partsOf(parts)}})
		value := d.Attributes[0].Value.AsString()
		var messages []chatMessage
		if err := json.Unmarshal([]byte(value), &messages); err != nil || len(value) < longestValue/8 {
			t.Fatalf("%s: %d bytes are left: %v", name, len(value), err)
		}
		if got := messages[0].Parts[0]; got.Name != "pay" || string(got.Arguments) != string(call.Arguments) {
			t.Errorf("%s: the call became %+v", name, got)
		}
	}
}
