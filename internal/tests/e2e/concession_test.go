package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/tests/wiretest"
)

func refusal(message string) wiretest.Answer {
	return wiretest.Answer{Status: http.StatusBadRequest, Body: fmt.Sprintf(`{"error":{"message":%q}}`, message)}
}

// callsThenAnswers calls a tool until the chat request holds that many results.
func callsThenAnswers(body []byte, tool string, results int) wiretest.Answer {
	if n := bytes.Count(body, []byte(`"role":"tool"`)); n < results {
		return wiretest.Answer{Calls: []wiretest.Call{{ID: fmt.Sprint("c", n), Name: tool, Arguments: fmt.Sprintf(`{"n":%d}`, n)}}}
	}
	return wiretest.Answer{Text: "Done."}
}

func lastBody(s *wiretest.Server) string { return string(s.Requests()[len(s.Requests())-1]) }

func TestARefusedToolStaysOutAcrossApprovalsRestartsAndAThread(t *testing.T) {
	t.Parallel()
	var refused atomic.Int32
	model := wiretest.NewServer(t, wiretest.Chat, func(body []byte) wiretest.Answer {
		if bytes.Contains(body, []byte(`"s__strange"`)) {
			refused.Add(1)
			return refusal("A tool has an invalid schema.")
		}
		return callsThenAnswers(body, "s__pay", 3)
	})
	tools := sends(`{"tools":[{"name":"pay","inputSchema":{"type":"object"},"annotations":{"destructiveHint":true}},
		{"name":"strange","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]}`)
	u := newUser(t).standInPack(alias(model), webServer(t, tools, returnsText("Paid.")))

	p := u.troupe(4, "run", "--thread", "t", "Pay three times.").says("trying again without the tool s__strange\n", "s__strange is not offered")
	learnt := refused.Load()
	for _, code := range []int{4, 4, 0} { // each approval is another process
		wait := u.troupe(0, "runs", "show", "last", "--json").prints(`appr-[a-z0-9]{20}`)
		p = u.troupe(code, "approvals", "approve", wait, "--resume")
	}
	p.says("Done.")
	result := u.troupe(0, "run", "--json", "--thread", "t", "And now?").stdout.String()
	contains(t, gjson.Get(result, "warnings").Raw, "tool s__strange is not offered")
	if refused.Load() != learnt || strings.Contains(result, "s__pay is not offered") {
		t.Errorf("%d requests were refused after the first %d: %s", refused.Load()-learnt, learnt, result)
	}
}

func TestAPatternThatAProviderRefusesLeavesItsToolUsable(t *testing.T) {
	t.Parallel()
	model := wiretest.NewServer(t, wiretest.Chat, func(body []byte) wiretest.Answer {
		if bytes.Contains(body, []byte(`"pattern":"^(?!`)) {
			return refusal("regex lookaround is not supported")
		}
		return callsThenAnswers(body, "s__mail", 1)
	})
	tools := sends(`{"tools":[{"name":"mail","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object",
		"properties":{"n":{"type":"integer"},"to":{"type":"string","pattern":"^(?!\\.)[\\w.]+@[\\w.]+$"}}}}]}`)
	newUser(t).standInPack(alias(model), webServer(t, tools, returnsText("Sent."))).troupe(0, "run", "Write.").says("Done.")
	contains(t, lastBody(model), "Sent.")
}

func pngOf(t *testing.T, width, height int) string {
	var out bytes.Buffer
	if err := png.Encode(&out, image.NewGray(image.Rect(0, 0, width, height))); err != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(out.Bytes())
}

func TestAnImageThatAProviderRefusesCostsOnlyItself(t *testing.T) {
	t.Parallel()
	tall, small := pngOf(t, 8, 9000), pngOf(t, 8, 8)
	model := wiretest.NewServer(t, wiretest.Chat, func(body []byte) wiretest.Answer {
		if bytes.Contains(body, []byte(tall)) {
			return refusal("an image dimension is over 8000 pixels")
		}
		return callsThenAnswers(body, "s__t0", 2)
	})
	var calls atomic.Int32
	shoot := func(w io.Writer) {
		fmt.Fprintf(w, `{"content":[{"type":"image","mimeType":"image/png","data":%q}]}`, []string{tall, small}[calls.Add(1)-1])
	}
	u := newUser(t).standInPack(alias(model), webServer(t, listsTools(1, 0), shoot))
	result := u.troupe(0, "run", "--json", "Look twice.").stdout.String()
	contains(t, lastBody(model), small, "is left out")
	if warnings := gjson.Get(result, "warnings").Array(); len(warnings) != 1 || len(model.Requests()) != 4 {
		t.Errorf("after %d requests, the warnings are %v", len(model.Requests()), warnings)
	}
}

func TestAThreadGoesOnAfterAFailedTurnWhereRolesMustAlternate(t *testing.T) {
	t.Parallel()
	model := wiretest.NewServer(t, wiretest.Chat, func(body []byte) wiretest.Answer {
		switch roles := gjson.GetBytes(body, "messages.#.role").Raw; {
		case strings.Contains(roles, `"user","user"`):
			return refusal("Conversation roles must alternate user/assistant")
		case !strings.Contains(roles, "assistant"):
			return wiretest.Answer{Status: http.StatusForbidden, Body: "Not now."}
		}
		return wiretest.Answer{Text: "Done."}
	})
	u := newUser(t).standInPack(alias(model), webServer(t, listsTools(1, 0), nil))
	u.troupe(1, "run", "--thread", "t", "First.")
	u.troupe(0, "run", "--thread", "t", "Second.").says("Done.")
	u.troupe(0, "run", "--thread", "t", "Third.").says("Done.")
	if n := len(model.Requests()); n != 4 {
		t.Errorf("three turns took %d requests", n)
	}
}

func TestAnAzureDeploymentOfAnyNameCallsToolsWithNoSetting(t *testing.T) {
	t.Parallel()
	var refused atomic.Int32
	azure := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer := wiretest.Answer{Text: "Done."}
		switch {
		case r.URL.Path != "/openai/v1/responses":
			answer = refusal("Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses instead.")
		case gjson.GetBytes(body, "include").Exists():
			answer = refusal("Encrypted content is not supported with this model.")
		case !bytes.Contains(body, []byte("function_call_output")):
			answer = wiretest.Answer{Calls: []wiretest.Call{{ID: "a", Name: "s__t0", Arguments: "{}"}}}
		}
		if answer.Status != 0 {
			refused.Add(1)
			http.Error(w, answer.Body, answer.Status)
			return
		}
		fmt.Fprint(w, wiretest.Stream(wiretest.Responses, answer))
	}))
	t.Cleanup(azure.Close)
	settings := fmt.Sprintf("provider: azure, model: helpdesk-prod, base_url: %q", azure.URL)
	u := newUser(t).standInPack(settings, webServer(t, listsTools(1, 0), returnsText("Found.")))
	u.troupe(0, "run", "--thread", "t", "Look.").says("Found.", "Done.")
	u.troupe(0, "run", "--thread", "t", "Again.").says("Done.")
	if refused.Load() != 2 {
		t.Errorf("%d requests were refused", refused.Load())
	}
}
