package provider_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

// streamed has a request collect its deltas of text.
func streamed(req *model.Request) *strings.Builder {
	text := new(strings.Builder)
	req.OnDelta = func(d model.Delta) {
		if !d.Thinking {
			text.WriteString(d.Text)
		}
	}
	return text
}

func phased(phase, text string) (item string, chunks []string) {
	item = fmt.Sprintf(`{"type":"message","phase":%q,"content":[{"text":%q}]}`, phase, text)
	return item, []string{
		`{"type":"response.output_item.added","item":{"type":"message","phase":"` + phase + `"}}`,
		`{"type":"response.output_text.delta","delta":"` + text + `"}`,
		`{"type":"response.output_item.done","item":` + item + `}`,
	}
}

func TestCommentaryIsNoPartOfTheAnswer(t *testing.T) {
	const completed = `{"type":"response.completed","response":{}}`
	comment, commentChunks := phased("commentary", "Let me work that out.")
	final, finalChunks := phased("final_answer", "Lisbon")
	for name, body := range map[string]string{
		"streamed":          events(commentChunks...) + events(finalChunks...) + events(completed),
		"whole":             `{"output":[` + comment + "," + final + `]}`,
		"phase only at end": events(commentChunks[1:]...) + events(finalChunks[1:]...) + events(completed),
	} {
		s, m := serve(t, wiretest.Responses, answer{Body: body})
		req := ask("Go.")
		deltas := streamed(req)
		reply := complete(t, m, req)
		equal(t, model.TextOf(reply.Parts), "Lisbon")
		if name != "phase only at end" {
			equal(t, deltas.String(), "Lisbon")
		}
		extend(req, m.Info().Name, reply)
		complete(t, m, req)
		equal(t, lastRequest(s).Get("input.#(phase)#.[phase,content]").Raw, `[["commentary","Let me work that out."],["final_answer","Lisbon"]]`)
	}
	_, m := serve(t, wiretest.Responses, answer{Body: events(commentChunks...) + events(completed)})
	equal(t, summary(complete(t, m, ask("Go."))), "Let me work that out. | end")
}

func TestACharacterSplitBetweenDeltasArrivesWhole(t *testing.T) {
	// The stand-in cuts text in the middle, and each marker becomes half of a rocket.
	halves := strings.NewReplacer("①", `\ud83d`, "②", `\ude80`)
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		a := answer{Thinking: "a①②b", Text: "sent ①②, too"}
		want := "(a🚀b) | sent 🚀, too | end"
		if format == wiretest.Chat || format == wiretest.Anthropic { // the others send arguments whole
			a.Calls = []call{{ID: "a", Name: "read", Arguments: `{"a":"①②bcde"}`}}
			want = `(a🚀b) | sent 🚀, too | read{"a":"🚀bcde"} | end`
		}
		_, m := serve(t, format, answer{Body: halves.Replace(wiretest.Stream(format, a))})
		req := ask("Go.")
		deltas := streamed(req)
		equal(t, summary(complete(t, m, req)), want)
		equal(t, deltas.String(), "sent 🚀, too")
	})
}

func TestHalfACharacterAloneIsReplaced(t *testing.T) {
	for want, pieces := range map[string][]string{
		"a\uFFFDb":       {`a\ud83d`, `b`},
		"a\uFFFD":        {`a\ud83d`},
		"a\uFFFDb🚀":      {`a`, `\ude80b\ud83d\ude80`},
		"\uFFFD\\ud83d.": {`\ufffd\\ud83d`, `.`},
		"🚀🚀":             {`\ud83d`, ``, `\ude80\ud83d`, `\ude80`},
	} {
		var body string
		for _, piece := range pieces {
			body += events(delta(`"content":"` + piece + `"`))
		}
		_, m := serve(t, wiretest.Chat, answer{Body: body + events(finish("stop"))})
		equal(t, model.TextOf(complete(t, m, ask("Go.")).Parts), want)
	}
}

func TestAnImageInAReplyIsKept(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString(png.Data)
	for format, body := range map[wiretest.Format]string{
		wiretest.Gemini: events(`{"candidates":[{"content":{"parts":[{"text":"Here."},` +
			`{"inlineData":{"mimeType":"image/png","data":"` + encoded + `"},"thoughtSignature":"s"}]},"finishReason":"STOP"}]}`),
		wiretest.Chat: events(delta(`"content":"Here.","images":[{"image_url":{"url":"data:image/png;base64,`+encoded+`"}}]`), finish("stop")),
		wiretest.Responses: `{"output":[{"type":"message","content":[{"text":"Here."}]},` +
			`{"type":"image_generation_call","result":"` + encoded + `"}]}`,
	} {
		s, m := serve(t, format, answer{Body: body})
		req := ask("Draw.")
		reply := complete(t, m, req)
		equal(t, len(reply.Parts), 2)
		equal(t, reply.Parts[1].MIME+string(reply.Parts[1].Data), png.MIME+string(png.Data))
		extend(req, m.Info().Name, reply)
		complete(t, m, req)
		equal(t, strings.Contains(lastRequest(s).Raw, encoded), format == wiretest.Gemini)
	}
}

func TestCitationsAreKept(t *testing.T) {
	const source = `"url":"https://example.com/a","title":"A"`
	for format, body := range map[wiretest.Format]string{
		wiretest.Anthropic: events(
			`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"It is "}}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":"","citations":[]}}`,
			`{"type":"content_block_delta","index":1,"delta":{"type":"citations_delta","citation":{`+source+`,"encrypted_index":"e"}}}`,
			`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"so."}}`,
			`{"type":"content_block_stop","index":1}`, `{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`),
		wiretest.Chat:      events(delta(`"content":"It is so.","annotations":[{"url_citation":{`+source+`}}]`), finish("stop")),
		wiretest.Responses: `{"output":[{"type":"message","content":[{"text":"It is so.","annotations":[{` + source + `},{` + source + `}]}]}]}`,
		wiretest.Gemini: events(`{"candidates":[{"content":{"parts":[{"text":"It is so."}]},"finishReason":"STOP",` +
			`"groundingMetadata":{"groundingChunks":[{"web":{"uri":"https://example.com/a","title":"A"}}]}}]}`),
	} {
		s, m := serve(t, format, answer{Body: body})
		req := ask("Go.")
		reply := complete(t, m, req)
		equal(t, summary(reply)+fmt.Sprint(reply.Citations), "It is so. | end[{https://example.com/a A }]")
		extend(req, m.Info().Name, reply)
		complete(t, m, req)
		equal(t, strings.Contains(lastRequest(s).Raw, `"encrypted_index":"e"`), format == wiretest.Anthropic)
	}
}

func TestARefusalToAnswerKeepsItsReason(t *testing.T) {
	_, m := serve(t, wiretest.Anthropic, answer{Body: events(
		`{"type":"message_delta","delta":{"stop_reason":"refusal","stop_details":{"category":"cyber","explanation":"Not this."}}}`)})
	equal(t, complete(t, m, ask("Go.")).StopDetail, "Not this. (category: cyber)")
}

func TestAReplyThatGeminiHandsOverInPartsArrivesWhole(t *testing.T) {
	part := func(text, reason string) answer {
		return answer{Body: events(`{"candidates":[{"content":{"parts":[{"text":"` + text + `"}]},"continuationToken":"dG9r",` +
			`"finishReason":"` + reason + `"}],"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":5}}`)}
	}
	s, m := serve(t, wiretest.Gemini, part("Lis", "CONTINUATION"), part("bon", "STOP"))
	reply := complete(t, m, ask("Go."))
	equal(t, summary(reply), "Lisbon | end")
	equal(t, reply.Usage, model.Usage{InputTokens: 18, OutputTokens: 10})
	equal(t, lastRequest(s).Raw, `{"continuationToken":"dG9r",`+string(s.Requests()[0][1:]))

	s, m = serve(t, wiretest.Gemini, part("a", "CONTINUATION"))
	equal(t, summary(complete(t, m, ask("Go on for ever."))), "aaaaaaaaa | length")
	capped := ask("Go.")
	capped.MaxTokens = 10
	equal(t, summary(complete(t, m, capped)), "aa | length")
	equal(t, len(s.Requests()), 11)
}

func TestAFailedAttemptCarriesTheUsageThatWasStated(t *testing.T) {
	for format, body := range map[wiretest.Format]string{
		wiretest.Anthropic: events(`{"type":"message_start","message":{"usage":{"input_tokens":9,"output_tokens":2}}}`),
		wiretest.Gemini:    events(`{"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":2}}`),
		wiretest.Chat:      events(`{"choices":[{"finish_reason":"error"}],"usage":{"prompt_tokens":9,"completion_tokens":2}}`),
		wiretest.Responses: events(`{"type":"response.failed","response":{"error":{"code":"server_error"},"usage":{"input_tokens":9,"output_tokens":2}}}`),
	} {
		_, m := serve(t, format, answer{Body: body})
		equal(t, failure(t, m, ask("Go."), model.Transient).Usage, model.Usage{InputTokens: 9, OutputTokens: 2})
	}
}

func TestAReplyNamesTheModelThatServedItAndCountsItsThinking(t *testing.T) {
	for format, body := range map[wiretest.Format]string{
		wiretest.Chat: events(finish("stop"),
			`{"model":"exact","usage":{"completion_tokens":9,"completion_tokens_details":{"reasoning_tokens":4}}}`),
		wiretest.Responses: `{"model":"exact","output":[],"usage":{"output_tokens_details":{"reasoning_tokens":4}}}`,
		wiretest.Anthropic: `{"type":"message","model":"exact","usage":{"output_tokens_details":{"thinking_tokens":4}}}`,
		wiretest.Gemini: events(`{"modelVersion":"exact","candidates":[{"finishReason":"STOP"}],` +
			`"usageMetadata":{"promptTokenCount":1,"thoughtsTokenCount":4}}`),
	} {
		_, m := serve(t, format, answer{Body: body})
		reply := complete(t, m, ask("Go."))
		equal(t, fmt.Sprint(m.Info().Host, " ", reply.ServedBy, " ", reply.ReasoningTokens), "127.0.0.1 exact 4")
	}
}
