package mcpclient

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/tool"
)

func TestAnOddResultStillReachesTheModel(t *testing.T) {
	on(t, everyWay, func(t *testing.T, w way) {
		r, _ := w.start(t, "")
		for _, c := range [][2]string{
			{`{"content":[],"structuredContent":{"n":9007199254740993}}`, `{"n":9007199254740993}`},
			{`{"structuredContent":[1]}`, `[1]`},
			{`{"content":[{"type":"text","text":""}],"structuredContent":{"n":1}}`, `{"n":1}`},
			{`{"toolResult":{"n":1}}`, `{"toolResult":{"n":1}}`},
			{`{"content":[{"type":"hologram"},{"type":"text","text":"ok"}]}`, "hologram\"}]\nok"},
			{`{"content":[{"type":"image","mimeType":"image/svg+xml","data":"PHN2Zy8+"}]}`, "<svg/>"},
			{`{"content":[{"type":"text","text":"a\u0000b"}],"isError":true}`, "error: a\x00b"},
			{`{"content":"plain"}`, "plain"},
			{`{"content":{"type":"text","text":"lone"}}`, "lone"},
			{`{"isError":"no","content":[{"type":"text","text":"caf\u00e9 \ud83d\ude00"}]}`, "café 😀"},
			{`{"content":[{"type":"text","text":"\ud83d\ude00 \ud83d"}]}`, "😀 \ufffd"},
			{`"bare"`, "bare"},
		} {
			contains(t, r.text(nil, "s__raw", `{"result":`+c[0]+`}`), c[1])
		}
		contains(t, r.text(nil, "s__refuse", `{"object":{"code":-32602,"message":"MCP error -32602: bad city","data":["Oslo"]}}`), `error: MCP error -32602: bad city ["Oslo"]`)
		contains(t, r.failure("s__nothing", `{}`, true), "no tool named")
	})
}

// A script takes a result as data, so words in place of an empty file would be copied as its content.
func TestAnEmptyResultIsGivenNoWords(t *testing.T) {
	on(t, everyWay, func(t *testing.T, w way) {
		r, _ := w.start(t, "")
		for result, want := range map[string]string{
			`{"content":[]}`: "",
			`{"content":null,"structuredContent":null}`:  "",
			`{"content":[],"isError":true}`:              "error: ",
			`null`:                                       "",
			`{"content":[{"type":"text","text":""}]}`:    "",
			`{"content":[{"type":"text","text":" \n"}]}`: " \n",
		} {
			if got := r.text(nil, "s__raw", `{"result":`+result+`}`); got != want {
				t.Errorf("%s gave %q", result, got)
			}
		}
	})
}

func TestAnAnswerThatCannotBeReadFailsItsCallWithoutAWait(t *testing.T) {
	on(t, everyWay, func(t *testing.T, w way) {
		r, _ := w.start(t, "")
		for _, line := range []string{
			`{"jsonrpc": "2.0", "id": ID, "result": {"n": NaN}}`,
			`{"id":ID,"jsonrpc":"2.0","result":{"n":NaN}}`,
			`{"result":{"n":NaN},"jsonrpc":"2.0","id":ID}`,
			`{"result":{"n":NaN},"id":ID,"jsonrpc":"2.0"}`,
			`{"jsonrpc":"2.0","result":{"id":0,"n":NaN},"id":ID}`,
			`{"jsonrpc":"2.0","id":ID,"error":"NaN"}`,
		} {
			contains(t, r.failure("s__wire", fmt.Sprintf(`{"line":%q}`, line), false), "JSON-RPC", "NaN")
		}
		contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
	})
}

func TestALargeAnswerIsReadAndOneOverTheLimitFailsOnlyItsOwnCall(t *testing.T) {
	const large = 17 << 20 // more than the SDK reads
	on(t, framings, func(t *testing.T, w way) {
		r, _ := w.start(t, "")
		r.names()
		before := r.session()
		contains(t, r.failure("s__huge", fmt.Sprintf(`{"n":%d}`, maxMessage), false), "32 MiB")
		if got := len(r.text(nil, "s__huge", fmt.Sprintf(`{"n":%d}`, large))); got != large {
			t.Errorf("read %d bytes", got)
		}
		if r.session() != before {
			t.Error("the session was lost")
		}
	})
}

func TestProgressIsHeardAndATimeoutCancelsTheCallAtTheServer(t *testing.T) {
	on(t, streamWays, func(t *testing.T, w way) {
		r, _ := w.start(t, "")
		r.names()
		timeOut := func() {
			r.session().mu.Lock()
			defer r.session().mu.Unlock()
			for _, c := range r.session().calls {
				c.expire()
			}
		}
		_, err := r.Call(t.Context(), &tool.Call{Name: "s__hang", Arguments: []byte(`{"n":1}`), Host: &cancelling{cancel: timeOut}})
		contains(t, fmt.Sprint(err), "timed out")
		eventually(t, "the server hears of it", func() bool { return r.text(nil, "s__cancels", `{}`) != "0" })
	})
}

func TestEveryRequestOfAServerIsAnswered(t *testing.T) {
	on(t, streamWays, func(t *testing.T, w way) {
		r, _ := w.start(t, "")
		for method, want := range map[string]string{"ping": `"result":{`, "roots/list": "-32601", "made/up": "-32601", methodSample: "sampling: true"} {
			contains(t, r.text(nil, "s__request", `{"method":"`+method+`","params":{}}`), want)
			contains(t, r.text(nil, "s__request", `{"method":"`+method+`"}`), want)
		}
		h := &host{answer: `{}`}
		contains(t, r.text(h, "s__request", `{"method":"elicitation/create","params":{"mode":"url","url":"javascript:alert(1)"}}`), "not a web address")
	})
}

func TestAPingIsAnsweredBeforeTheHandshakeIsOver(t *testing.T) {
	on(t, []way{framings[0], framings[2], framings[3]}, func(t *testing.T, w way) {
		if r, _ := w.start(t, "suspects"); !r.has("s__echo") {
			t.Error(&r.warnings)
		}
	})
}

func TestOnlyWhatIsServedIsAdvertised(t *testing.T) {
	on(t, everyWay, func(t *testing.T, w way) {
		for _, sampling := range []bool{false, true} {
			r, _ := w.start(t, "")
			r.servers[0].Sampling = sampling
			greeting := r.text(nil, "s__greeting", `{}`)
			if contains(t, greeting, `"elicitation"`, w.protocol); strings.Contains(greeting, `"roots"`) || strings.Contains(greeting, `"sampling"`) != sampling {
				t.Errorf("with sampling %v: %s", sampling, greeting)
			}
		}
	})
}

func TestStructuredContentReachesTheModelOnce(t *testing.T) {
	r, _ := plainJSON.start(t, "")
	texts := func(texts ...string) string {
		var blocks []string
		for _, text := range texts {
			blocks = append(blocks, fmt.Sprintf(`{"type":"text","text":%q}`, text))
		}
		return "[" + strings.Join(blocks, ",") + "]"
	}
	const image = `[{"type":"image","mimeType":"image/gif","data":"R0lGODlhAQABAAAAACw="}]`
	for _, c := range []struct{ content, structured, want string }{
		{texts("2 depots found."), `{"rows":[{"id":2}]}`, "2 depots found.\n" + `{"rows":[{"id":2}]}`},
		{texts("2 depots found."), `{"count":2}`, "2 depots found.\n" + `{"count":2}`},
		{texts("the file"), `{"text":"the file","next":"<b>"}`, "the file\n" + `{"next":"<b>"}`},
		{texts(`{"n":9007199254740992}`), `{"n":9007199254740993}`, `{"n":9007199254740992}` + "\n" + `{"n":9007199254740993}`},

		{texts(`{"a":1}`), `{"a":1}`, `{"a":1}`},
		{texts("{\n \"b\": 2, \"a\": 1\n}"), `{"a":1,"b":2}`, "{\n \"b\": 2, \"a\": 1\n}"},
		{texts("Found:", `{"a": 1}`), `{"a":1}`, "Found:\n" + `{"a": 1}`},
		{texts("5"), `{"result":5}`, "5"},
		{texts("5"), `{"result":"5"}`, "5"},
		{texts(`[{"a": 1}]`), `{"entities":[{"a":1}]}`, `[{"a": 1}]`},
		{texts("x", `{"a": 1}`), `{"result":["x",{"a":1}]}`, "x\n" + `{"a": 1}`},
		{image, `{"content":` + image + `}`, "(media)"},
	} {
		got := r.text(nil, "s__raw", `{"result":{"content":`+c.content+`,"structuredContent":`+c.structured+`}}`)
		if got != c.want {
			t.Errorf("%s beside %s:\n got %s\nwant %s", c.structured, c.content, got, c.want)
		}
	}
}
