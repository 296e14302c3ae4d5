package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// conversation is a prompt for three turns, followed by n calls and results.
func conversation(n int) []object {
	messages := []object{{"role": "user", "content": "turns=3"}}
	for k := 1; k <= n; k++ {
		call := object{"id": callID(k), "function": object{"name": "s__echo", "arguments": `{"message":"` + ask(k) + `"}`}}
		messages = append(messages,
			object{"role": "assistant", "tool_calls": []object{call}},
			object{"role": "tool", "tool_call_id": callID(k), "content": echo(ask(k))})
	}
	return messages
}

func TestModelAnswersOnlyAWholeHistory(t *testing.T) {
	change := func(i int, key string, v any) []object {
		messages := conversation(3)
		messages[i][key] = v
		return messages
	}
	for _, c := range []struct {
		name     string
		messages []object
		status   int
		want     string
	}{
		{"first turn", conversation(0), 200, `"name":"s__echo"`},
		{"third turn", conversation(2), 200, callID(3)},
		{"last turn", conversation(3), 200, "done 3"},
		{"result wrapped in JSON", change(2, "content", string(marshal(object{"text": echo(ask(1))}))), 200, "done 3"},
		{"too many results", conversation(4), 400, "turns=3"},
		{"oldest turn dropped", slices.Delete(conversation(3), 1, 3), 400, "missing"},
		{"call dropped", slices.Delete(conversation(3), 3, 4), 400, "missing"},
		{"result summarised", change(4, "content", "ok"), 400, "missing"},
		{"first result cut", change(2, "content", echo(ask(1))[:500]), 400, "history"},
		{"last result cut", change(6, "content", echo(ask(3))[:500]), 400, "cut short"},
	} {
		body, _ := json.MarshalIndent(object{"messages": c.messages, "tools": []object{{"function": object{"name": "s__echo"}}}}, "", " ")
		w := httptest.NewRecorder()
		routes().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(string(body))))
		if w.Code != c.status || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s: got %d %s, want %d with %q", c.name, w.Code, w.Body, c.status, c.want)
		}
	}
}

func TestEchoReturnsOneKilobyte(t *testing.T) {
	if n := len(echo(ask(200))); n != resultSize {
		t.Errorf("echo returns %d bytes", n)
	}
}
