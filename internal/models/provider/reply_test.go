package provider_test

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

func events(chunks ...string) string { return "data: " + strings.Join(chunks, "\n\ndata: ") + "\n\n" }

func delta(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }

func finish(reason string) string {
	return `{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}`
}

func fragments(calls ...string) string {
	var chunks []string
	for _, c := range calls {
		chunks = append(chunks, delta(`"tool_calls":[{`+c+`}]`))
	}
	return events(append(chunks, finish("stop"), "[DONE]")...)
}

func TestAReplyArrivesWholeAndInDeltas(t *testing.T) {
	eachService(t, func(t *testing.T, v service) {
		usage := model.Usage{InputTokens: 100, CachedInputTokens: 60, OutputTokens: 15}
		_, m := v.serve(t, answer{
			Thinking: "Hm.", Text: "Läs \"det\".", Usage: usage,
			Calls: []call{{ID: "a", Name: "read", Arguments: `{"id":9007199254740993}`}, {ID: "b", Name: "read", Arguments: `{"n":1.10}`}},
		})
		req, streamed := ask("Go."), map[bool]string{}
		req.OnDelta = func(d model.Delta) { streamed[d.Thinking] += d.Text }
		reply := complete(t, m, req)
		equal(t, summary(reply), `(Hm.) | Läs "det". | read{"id":9007199254740993} | read{"n":1.10} | end`)
		equal(t, streamed[true]+streamed[false], `Hm.Läs "det".`)
		equal(t, reply.Parts[2].ID+reply.Parts[3].ID, "ab")
		if v.format == wiretest.Ollama {
			usage.CachedInputTokens = 0
		}
		equal(t, reply.Usage, usage)
	})
}

func TestOddRepliesAreReadAlikeInEveryFormat(t *testing.T) {
	reads := func(arguments string) []call { return []call{{ID: "a", Name: "read", Arguments: arguments}} }
	cases := map[string]answer{
		`read{} | end`:                {Calls: reads("")},
		`null | read{} | end`:         {Text: "null", Calls: reads("null")},
		`read{"a":1} | end`:           {Calls: reads(`"{\"a\":1}"`)},
		`read!{"path":"a | end`:       {Calls: reads(`{"path":"a`)},
		`read!{"path":"a | length`:    {Calls: reads(`{"path":"a`), Stop: model.StopLength},
		`read![1] | end`:              {Calls: reads(`[1]`)},
		`read!{"a":1}{"a":2} | end`:   {Calls: reads(`{"a":1}{"a":2}`)},
		`search{} | end`:              {Calls: []call{{Name: "search", Arguments: "{}"}}},
		`read{"a":1} | read{} | end`:  {Calls: append(reads(`{"a":1}`), reads("{}")...)},
		`end`:                         {},
		`length`:                      {Stop: model.StopLength},
		`(Let me see.) | Yes. | end`:  {Text: "\n<think>Let me see.</think>\n\nYes."},
		`(Never closed) | length`:     {Text: "<think>Never closed", Stop: model.StopLength},
		`(Never opened) | Yes. | end`: {Text: "Never opened\n</think>\n\nYes."},
		`Use <think>x</think>. | end`: {Text: "Use <think>x</think>."},
		`<th | end`:                   {Text: "<th"},
	}
	eachService(t, func(t *testing.T, v service) {
		for want, a := range cases {
			_, m := v.serve(t, a)
			equal(t, summary(complete(t, m, ask("Go."))), want)
		}
	})
}

func TestThinkTagsAreFoundHoweverTheyAreSplit(t *testing.T) {
	var chunks []string
	for _, r := range "<think>a<b</think> c" {
		chunks = append(chunks, delta(`"content":"`+string(r)+`"`))
	}
	_, m := serve(t, wiretest.Chat, answer{Body: events(append(chunks, finish("stop"))...)})
	equal(t, summary(complete(t, m, ask("Go."))), "(a<b) | c | end")
}

func TestACallInPlainTextIsAWarningAndNoCall(t *testing.T) {
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		for text, warns := range map[string]bool{
			`<tool_call>{"name":"read"}</tool_call>`: true,
			`<invoke name="read">`:                   true,
			`<|tool_calls_section_begin|>`:           true,
			`{"name": "read", "arguments": {}}`:      true,
			"```json\n[{\"name\":\"read\"}]\n```":    true,
			`{"name":"Oslo"}`:                        false,
		} {
			_, m := serve(t, format, answer{Text: text})
			reply := complete(t, m, ask("Go."))
			equal(t, summary(reply), text+" | end")
			equal(t, strings.Contains(strings.Join(reply.Warnings, ""), "did not parse"), warns)
		}
	})
}

func TestChatCallsAreAssembledWithoutTrustingIndexOrID(t *testing.T) {
	const (
		opens, one, two = `"function":{"name":"read","arguments":""}`, `"function":{"name":"read","arguments":"{\"a\":1}"}`, `"function":{"name":"read","arguments":"{\"a\":2}"}`
		head, end1      = `"function":{"arguments":"{\"a\":"}`, `"function":{"arguments":"1}"}`
		end2            = `"function":{"arguments":"2}"}`
		single, both    = `read{"a":1} | end`, `read{"a":1} | read{"a":2} | end`
	)
	for name, c := range map[string]struct{ body, want string }{
		"no index":             {fragments(`"id":"a",`+opens, head, end1, `"id":"b",`+opens, head, end2), both},
		"index always zero":    {fragments(`"index":0,"id":"a",`+one, `"index":0,"id":"b",`+opens, `"index":0,`+head, `"index":0,`+end2), both},
		"interleaved by index": {fragments(`"index":0,`+opens, `"index":1,`+opens, `"index":1,`+head, `"index":0,`+head, `"index":0,`+end1, `"index":1,`+end2), both},
		"interleaved by ID":    {fragments(`"id":"a",`+opens, `"id":"b",`+opens, `"id":"a",`+head, `"id":"b",`+head, `"id":"a",`+end1, `"id":"b",`+end2), both},
		"neither":              {fragments(one, two), both},
		"one ID for both":      {fragments(`"id":"a",`+one, `"id":"a",`+two), both},
		"an ID for each piece": {fragments(`"id":"a",`+opens, `"id":"b",`+head, `"id":"c",`+end1), single},
		"late name":            {fragments(`"id":"a","function":{"name":""}`, head, `"function":{"name":"read","arguments":"1}"}`), single},
		"name in pieces":       {fragments(`"id":"a","function":{"name":"re"}`, `"function":{"name":"ad"}`, head, end1), single},
		"two tools, no IDs":    {fragments(`"function":{"name":"list"}`, one), `list{} | ` + single},
		"null arguments":       {fragments(`"id":"a","function":{"name":"read","arguments":null}`), `read{} | end`},
		"repeated name":        {fragments(`"id":"a",`+opens, `"id":"a","function":{"name":"read","arguments":"{\"a\":"}`, `"id":"","function":{"name":"read","arguments":"1}"}`), single},
		"repeated call":        {fragments(`"id":"a",`+opens, head, end1, `"id":"a",`+one), single},
		"placeholder":          {fragments(`"id":"a","function":{"name":"read","arguments":"{}"}`, head, end1), single},
		"object":               {fragments(`"id":"a","function":{"name":"read","arguments":{"a":1}}`), single},
		"absent arguments":     {fragments(`"id":"a","function":{"name":"read"}`), `read{} | end`},
		"cut before arguments": {events(delta(`"tool_calls":[{"id":"a",`+opens+`}]`), finish("length")), `read! | length`},
	} {
		t.Run(name, func(t *testing.T) {
			_, m := serve(t, wiretest.Chat, answer{Body: c.body})
			equal(t, summary(complete(t, m, ask("Go."))), c.want)
		})
	}
}

// oddBodies are replies that are whole, though not as the documents have them. They seed the fuzzer too.
var oddBodies = []struct {
	format     wiretest.Format
	body, want string
}{
	{wiretest.Chat, "\uFEFF: wait\r\n\r\n" + events(`{"choices":[],"error":null}`, "ping", delta(`"content":"Hi"`), finish("tool_calls")), "Hi | end"},
	{wiretest.Chat, "data:" + delta(`"content":"Hi","tool_calls":null`) + "\ndata:" + finish("eos"), "Hi | end"},
	{wiretest.Chat, "data: {\"choices\":\ndata: [{\"delta\":{\"content\":\"Hi\"}}]}\n\n" + events(finish("stop")), "Hi | end"},
	{wiretest.Chat, events(finish("content_filter")), "content_filter"},
	{wiretest.Chat, events(finish("length"), finish("stop")), "length"},
	{wiretest.Chat, events(finish("content_filter: RECITATION")), "content_filter"},
	{wiretest.Chat, events(finish("model_context_window_exceeded")), "context_window"},
	{wiretest.Chat, events(delta(`"content":"Hi"`), finish("stop"), `{"choices":[{"finish_reason":null,"content_filter_results":{}}]}`), "Hi | end"},
	{wiretest.Chat, events(finish("novel")), "novel"},
	{wiretest.Chat, events(delta(`"refusal":"No."`), finish("stop")), "No. | refusal"},
	{wiretest.Chat, events(delta(`"content":[{"type":"thinking","thinking":[{"text":"Hm"}]},{"type":"text","text":"Hi"}]`), finish("stop")), "(Hm) | Hi | end"},
	{wiretest.Chat, "{\n \"choices\": [\n{\"message\":{\"content\":\"Hi\",\"tool_calls\":[{\"function\":{\"name\":\"read\"}},{\"function\":{\"name\":\"read\"}}]}}\n]\n}", "Hi | read{} | read{} | end"},
	{wiretest.Responses, `{"status":"completed","error":null,"output":[{"type":"message","content":[{"text":"Hi"}]},{"type":"function_call","name":"read"}]}`, "Hi | read{} | end"},
	{wiretest.Responses, events(`{"type":"response.refusal.delta","delta":"No."}`, `{"type":"response.completed","response":{}}`), "No. | refusal"},
	{wiretest.Responses, events(`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`), "content_filter"},
	{wiretest.Anthropic, `{"type":"message","content":[{"type":"text","text":"Hi"},{"type":"tool_use","name":"read","input":{"a":1}}],"stop_reason":"tool_use"}`, `Hi | read{"a":1} | end`},
	{wiretest.Anthropic, events(`{"type":"novel"}`, `{"type":"message_delta","delta":{"stop_reason":"refusal"}}`), "refusal"},
	{wiretest.Anthropic, events(`{"type":"message_delta","delta":{"stop_reason":"pause_turn"}}`), "paused"},
	{wiretest.Anthropic, events(`{"type":"message_delta","delta":{"stop_reason":"model_context_window_exceeded"}}`), "context_window"},
	{wiretest.Anthropic, events(`{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`), "end"},
	{wiretest.Anthropic, events(
		`{"type":"content_block_start","content_block":{"type":"tool_use","name":"read"}}`, `{"type":"content_block_delta","delta":{"partial_json":"{\"a\":1}"}}`,
		`{"type":"content_block_start","content_block":{"type":"tool_use","name":"read"}}`, `{"type":"content_block_delta","delta":{"partial_json":"{\"a\":2}"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`), `read{"a":1} | read{"a":2} | end`},
	{wiretest.Responses, events(`{"type":"response.output_item.added","item":{"type":"function_call","name":""}}`,
		`{"type":"response.completed","response":{"output":[{"type":"function_call","name":"read","arguments":{"a":1}}]}}`), `read{"a":1} | end`},
	{wiretest.Gemini, events(`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"read"}}]},"finishReason":"STOP"}]}`), "read{} | end"},
	{wiretest.Gemini, events(`{"candidates":[{"finishReason":"CONTINUATION"}]}`), "length"},
	{wiretest.Gemini, events(`{"candidates":[{"finishReason":"ESCALATION"}]}`), "content_filter"},
	{wiretest.Ollama, `{"message":{"tool_calls":[{"function":{"name":"read"}}]},"done":true}`, "read{} | end"},
	{wiretest.Gemini, "[{\"candidates\":[{\"content\":{\"parts\":[{\"text\":\"Hi\"}]}}]}\n,\n{\"candidates\":[{\"finishReason\":\"STOP\"}]}]", "Hi | end"},
	{wiretest.Gemini, events(`{"promptFeedback":{"blockReason":"OTHER"}}`), "content_filter"},
	{wiretest.Gemini, events(`{"candidates":[{"finishReason":"SAFETY"}]}`), "content_filter"},
	{wiretest.Ollama, `{"message":{"content":"Hi"},"done":true}`, "Hi | end"},
}

func TestLooseFramingAndEveryStopReasonAreRead(t *testing.T) {
	for _, c := range oddBodies {
		_, m := serve(t, c.format, answer{Body: c.body})
		equal(t, summary(complete(t, m, ask("Go."))), c.want)
	}
}

func TestKeepAlivesAndEmptyChunksAreSkipped(t *testing.T) {
	eachService(t, func(t *testing.T, v service) {
		a, filler := whole, ": wait\n\n"+events(`{"choices":[]}`)
		a.Usage = model.Usage{InputTokens: 9, OutputTokens: 2}
		body := filler + strings.ReplaceAll(wiretest.Stream(v.format, a), "\n\n", "\n\n"+filler)
		if v.format == wiretest.Ollama {
			body = strings.ReplaceAll(wiretest.Stream(v.format, a), "\n", "\r\n\n{}\n")
		}
		_, m := v.serve(t, answer{Body: body})
		reply := complete(t, m, ask("Go."))
		equal(t, summary(reply), `Some text. | read{"path":"a"} | end`)
		equal(t, reply.Usage, a.Usage)
	})
}

func TestCountsAreRunningTotals(t *testing.T) {
	for format, body := range map[wiretest.Format]string{
		wiretest.Chat: events(`{"usage":{"prompt_tokens":9,"completion_tokens":1}}`, finish("stop"),
			`{"usage":{"prompt_tokens":9,"completion_tokens":15}}`, `{"usage":null}`),
		wiretest.Gemini: events(`{"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":1}}`,
			`{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":5,"thoughtsTokenCount":10}}`),
	} {
		_, m := serve(t, format, answer{Body: body})
		equal(t, complete(t, m, ask("Go.")).Usage, model.Usage{InputTokens: 9, OutputTokens: 15})
	}
}

func TestAnthropicsInputCountIncludesBothCacheCounts(t *testing.T) {
	_, m := serve(t, wiretest.Anthropic, answer{Body: events(
		`{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":70,"cache_creation_input_tokens":25,"output_tokens":1}}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":15}}`)})
	equal(t, complete(t, m, ask("Go.")).Usage, model.Usage{InputTokens: 100, CachedInputTokens: 70, CacheWriteTokens: 25, OutputTokens: 15})
}
