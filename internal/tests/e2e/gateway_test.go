package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tests/wiretest"
)

// packOn writes a pack whose alias gpt speaks the chat format to a server.
func (u *user) packOn(provider *wiretest.Server) {
	u.write("troupe.yaml", `version: 1
name: aliases
models:
  gpt: {provider: openai, api: chat, model: test, base_url: "`+provider.URL+`", api_key: "${DEMO_API_KEY}"}
agents:
  helper: {model: gpt}
`)
	u.set("DEMO_API_KEY=" + demoKey)
}

const demoKey = "sk-demo-0123456789"

func TestOpenAIsClientsGetWhatTheyAskOfTheGateway(t *testing.T) {
	const person = `{"name":"Ada","address":{"city":"London"}}`
	answers := map[string]wiretest.Answer{
		"person":    {Text: person},
		"call":      {Calls: []wiretest.Call{{ID: "1", Name: "Person", Arguments: person}}},
		"tuned":     {Text: "{}"},
		"prose":     {Text: "Ada lives in London."},
		"refused":   {Status: 400, Body: `{"error":{"message":"this prompt is not allowed"}}`},
		"wrong key": {Status: 401, Body: `{"error":{"message":"no such key"}}`},
		"limited":   {Status: 429, Body: `{"error":{"message":"slow down"}}`, Header: http.Header{"Retry-After": {"7"}}},
	}
	scripts := filepath.Join(checkout, "internal", "tests", "e2e", "testdata", "openai")
	for language, command := range map[string]func(*testing.T) []string{
		"python": func(t *testing.T) []string { return []string{testenv.Python(t), filepath.Join(scripts, "client.py")} },
		"node": func(t *testing.T) []string {
			return append([]string{"node"}, testenv.TypeScript(t, filepath.Join(scripts, "client.ts"))...)
		},
	} {
		t.Run(language, func(t *testing.T) {
			args := command(t)
			prompt := func(body []byte) string { return gjson.GetBytes(body, "messages.0.content").Str }
			provider := wiretest.NewServer(t, wiretest.Chat, func(body []byte) wiretest.Answer { return answers[prompt(body)] })
			u := newUser(t).set("TROUPE_TOKEN=a-token-for-the-gateway")
			u.packOn(provider)
			_, url := u.serve()

			u.set("OPENAI_BASE_URL="+url+"/v1", "OPENAI_API_KEY=a-token-for-the-gateway")
			u.startCommand(u.command(args[0], args[1:]...)).exits(0).says(
				"parsed: London", "called: Ada", "tuned: stop",
				"prose: BadRequestError unsupported_parameter",
				"refused: BadRequestError invalid_request", "this prompt is not allowed",
				"wrong key: InternalServerError model_failed",
				"logprobs: BadRequestError unsupported_parameter",
				"unknown: BadRequestError unsupported_parameter", "min_p",
				"responses: NotFoundError", "/v1/chat/completions",
				"limited: RateLimitError rate_limit_exceeded 7",
			)

			sent := map[string][]byte{}
			for _, body := range provider.Requests() {
				sent[prompt(body)] = body
			}
			if len(sent) != len(answers) || len(provider.Requests()) != len(answers) {
				t.Errorf("%d prompts came in %d requests, want each of %d once", len(sent), len(provider.Requests()), len(answers))
			}
			contains(t, gjson.GetBytes(sent["person"], "response_format").Raw, `"name":"Person"`, `"strict":true`, `"city"`, `"null"`)
			contains(t, gjson.GetBytes(sent["call"], "tools.0.function").Raw, `"strict":true`, `"additionalProperties":false`)
			tuning := "[response_format.type,frequency_penalty,presence_penalty,logit_bias,reasoning_effort]"
			contains(t, gjson.GetBytes(sent["tuned"], tuning).Raw, `["json_object",0.5,-1,{"42":-100},"high"]`)
		})
	}
}

//nolint:staticcheck // Sampling is deprecated in 2026-07-28, and still part of it.
func TestMCPLLMLetsNoSecretOutInARequestAReplyOrAnError(t *testing.T) {
	provider := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(
		wiretest.Answer{Text: "You said " + demoKey},
		wiretest.Answer{Status: 401, Body: `{"error":{"message":"there is no key ` + demoKey + `"}}`},
	))
	u := newUser(t)
	u.packOn(provider)

	const method = "sampling/createMessage"
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	if err := mcp.AddSendingCustomMethod[*mcp.CreateMessageParams, *mcp.CreateMessageResult](client, method); err != nil {
		t.Fatal(err)
	}
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: u.command("troupe", "mcp", "--llm", "gpt")}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	sample := func() (*mcp.CreateMessageResult, error) {
		return mcp.CallCustomMethod[*mcp.CreateMessageParams, *mcp.CreateMessageResult](t.Context(), session, method,
			&mcp.CreateMessageParams{
				SystemPrompt: "Never say " + demoKey, MaxTokens: 50,
				Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "My key is " + demoKey}}},
			})
	}

	result, err := sample()
	if err != nil {
		t.Fatal(err)
	}
	if _, err = sample(); err == nil {
		t.Fatal("the provider's refusal was no error")
	}
	request := string(provider.Requests()[0])
	for _, text := range []string{request, result.Content.(*mcp.TextContent).Text, err.Error()} {
		if strings.Contains(text, demoKey) || !strings.Contains(text, "[redacted") {
			t.Errorf("the key is not hidden in %s", text)
		}
	}
}
