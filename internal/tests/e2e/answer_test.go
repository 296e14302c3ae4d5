package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/tests/wiretest"
)

// answeredBy gives a new user a pack whose model sends the same body to every request.
func answeredBy(t *testing.T, format wiretest.Format, body string) *user {
	model := wiretest.NewServer(t, format, wiretest.InOrder(wiretest.Answer{Body: body}))
	return newUser(t).standInPack(alias(model), webServer(t, listsTools(1, 0), nil))
}

func TestOnlyTheFinalAnswerIsTheOutput(t *testing.T) {
	t.Parallel()
	u := answeredBy(t, wiretest.Responses, `{"output":[
		{"type":"message","phase":"commentary","content":[{"text":"Let me work that out."}]},
		{"type":"message","phase":"final_answer","content":[{"text":"Lisbon"}]}]}`)
	if out := u.troupe(0, "run", "Which capital?").stdout.String(); out != "Lisbon\n" {
		t.Errorf("the output is %q", out)
	}
}

func TestACharacterSplitBetweenDeltasReachesTheToolAndTheOutputWhole(t *testing.T) {
	t.Parallel()
	// The stand-in cuts text in the middle, and each marker becomes half of a rocket.
	split := func(a wiretest.Answer) wiretest.Answer {
		return wiretest.Answer{Body: strings.NewReplacer("①", `\ud83d`, "②", `\ude80`).Replace(wiretest.Stream(wiretest.Chat, a))}
	}
	model := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(
		split(wiretest.Answer{Calls: []wiretest.Call{{ID: "a", Name: "s__t0", Arguments: `{"a":"①②bcde"}`}}}),
		split(wiretest.Answer{Text: "sent ①②, too"})))
	u := newUser(t).standInPack(alias(model), webServer(t, listsTools(1, 0), returnsText("Sent.")))
	u.troupe(0, "run", "Send it.").says(`{"a":"🚀bcde"}`, "sent 🚀, too")
}

func TestTheCallerGetsAnAnswersImageAndSources(t *testing.T) {
	t.Parallel()
	image := pngOf(t, 8, 8)
	u := answeredBy(t, wiretest.Gemini, `{"candidates":[{"finishReason":"STOP",
		"content":{"parts":[{"text":"Here."},{"inlineData":{"mimeType":"image/png","data":"`+image+`"}}]},
		"groundingMetadata":{"groundingChunks":[{"web":{"uri":"https://example.com/a","title":"A"}}]}}]}`)
	u.troupe(0, "run", "Draw.").says("Here.", "image/png", "--json", "https://example.com/a")
	result := gjson.Parse(u.troupe(0, "run", "--json", "Draw.").stdout.String())
	want := fmt.Sprintf(`["Here.","image/png",%q,"https://example.com/a"]`, image)
	if got := result.Get("[output,media.0.mime,media.0.data,citations.0.url]").Raw; got != want {
		t.Errorf("got %s", result.Raw)
	}
}

// One troupe's gateway keeps a provider's signature in a call's ID, and another troupe runs on it.
func TestASignatureSurvivesAGatewayBetweenARunAndItsProvider(t *testing.T) {
	t.Parallel()
	provider := wiretest.NewServer(t, wiretest.Anthropic, func(body []byte) wiretest.Answer {
		if bytes.Contains(body, []byte("tool_result")) {
			return wiretest.Answer{Text: "Done."}
		}
		return callOf("s__t0", "{}")
	})
	tools := webServer(t, listsTools(1, 0), returnsText("Found."))
	_, gateway := newUser(t).standInPack(alias(provider), tools).serve()
	settings := fmt.Sprintf("provider: openai-compat, model: m, base_url: %q", gateway+"/v1")
	newUser(t).standInPack(settings, tools).troupe(0, "run", "Look.").says("Done.")
	contains(t, lastBody(provider), `"signature":"`+wiretest.Signature)
}

func TestARefusalToAnswerFallsBackAndIsSavedAsATestThatPasses(t *testing.T) {
	t.Parallel()
	model := wiretest.NewServer(t, wiretest.Anthropic, wiretest.InOrder(wiretest.Answer{
		Body: `{"type":"message","stop_reason":"refusal","stop_details":{"category":"cyber"}}`,
	}))
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`
version: 1
name: refusals
models:
  m: {%s, fallback: [spare]}
  spare: {provider: script, replies: [{text: Gladly.}]}
agents:
  a: {model: m}
`, alias(model)))
	u.troupe(0, "run", "Help.").says("falling back from m to spare", "Gladly.")
	u.troupe(0, "runs", "save", "last", "tests/refused.yaml")
	u.troupe(0, "test")
}
