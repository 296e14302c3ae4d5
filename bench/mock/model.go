package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The model keeps no state and decodes no JSON: it searches the request's
// bytes for text that it or the echo tool produced. That text needs no JSON
// escapes, so it is found however a client orders, wraps or re-encodes it.

const deltas = 17 // content or argument chunks in a streamed reply

var (
	buffers   = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	echoName  = regexp.MustCompile(`"name"\s*:\s*"([\w.-]*echo)"`)
	streamOn  = regexp.MustCompile(`^\s*:\s*true`)
	waiting   int // guarded by statsMu
	textWords = []string{"I ", "will ", "call ", "the ", "echo ", "tool ", "once ", "more."}
)

func callID(k int) string { return "call_" + strconv.Itoa(k) + "_mock" }
func ask(k int) string    { return "step " + strconv.Itoa(k) + " of the job, please repeat this back" }

// after returns what follows the first sep in b, or nil.
func after(b []byte, sep string) []byte {
	_, rest, _ := bytes.Cut(b, []byte(sep))
	return rest
}

// number returns the digits that follow the first key in b, or 0.
func number(b []byte, key string) int {
	b = after(b, key)
	n, _ := strconv.Atoi(string(b[:len(b)-len(bytes.TrimLeft(b, "0123456789"))]))
	return n
}

// history returns how many tool results the request holds. It fails unless
// they are steps 1..n in order, each one whole and with the call that asked for it.
func history(body []byte) (int, error) {
	n := bytes.Count(body, []byte(resultMark))
	calls, ids := body, body
	for k := 1; k <= n; k++ {
		calls = after(calls, ask(k))
		ids = after(after(ids, callID(k)), callID(k))
		mark := bytes.Index(calls, []byte(resultMark+ask(k)))
		if mark < 0 || ids == nil {
			return 0, fmt.Errorf("history: call or result %d of %d is missing", k, n)
		}
		calls = calls[mark:]
		for _, line := range resultLines {
			if calls = after(calls, line); calls == nil {
				return 0, fmt.Errorf("history: result %d of %d is cut short", k, n)
			}
		}
	}
	return n, nil
}

func serveChat(w http.ResponseWriter, r *http.Request) {
	buf := buffers.Get().(*bytes.Buffer)
	buf.Reset()
	_, err := buf.ReadFrom(http.MaxBytesReader(w, r.Body, 64<<20))
	p, perr := plan(buf.Bytes())
	buffers.Put(buf)
	if err = errors.Join(err, perr); err != nil {
		log.Print(err)
		count("rejected", 1)
		writeJSON(w, http.StatusBadRequest, object{"error": object{"type": "invalid_request_error", "message": err.Error()}})
		return
	}
	if p.delay > 0 {
		wait(+1)
		time.Sleep(p.delay)
		wait(-1)
	}
	count("completions", 1)
	count("tools_offered", p.offered)
	count("request_bytes", p.size)
	if p.tool == "" {
		count("finished", 1)
	}
	if p.stream {
		count("streamed", 1)
		p.writeStream(w)
	} else {
		p.writeWhole(w)
	}
}

func wait(n int) {
	statsMu.Lock()
	defer statsMu.Unlock()
	waiting += n
	stats["peak_waiting"] = max(stats["peak_waiting"], waiting)
}

// reply is what the model has decided to say.
type reply struct {
	text           []string // in pieces
	tool, id, args string   // tool is empty in the last reply
	stream         bool
	delay          time.Duration
	size, offered  int
}

// plan takes turns=N and delay=MS from their first occurrence in the request.
func plan(body []byte) (reply, error) {
	p := reply{size: len(body), delay: time.Duration(number(body, "delay=")) * time.Millisecond}
	if after(body, `"messages"`) == nil {
		return p, errors.New("no messages")
	}
	flag := after(body, `"stream"`)
	p.stream = streamOn.Match(flag[:min(len(flag), 16)])
	offer := after(body, `"tools"`)
	for _, t := range tools {
		if after(offer, t.Description) != nil {
			p.offered++
		}
	}
	turns := number(body, "turns=")
	n, err := history(body)
	if err != nil {
		return p, err
	}
	if n > turns {
		return p, fmt.Errorf("history: %d results but turns=%d", n, turns)
	}
	if n == turns {
		p.text = split("done "+strconv.Itoa(n), deltas)
		return p, nil
	}
	end := max(bytes.Index(offer, []byte(`echo"`)), 0)
	name := echoName.FindSubmatch(offer[max(end-100, 0):])
	if name == nil {
		return p, errors.New("no offered tool has a name that ends in echo")
	}
	p.text, p.tool, p.id, p.args = textWords, string(name[1]), callID(n+1), `{"message":"`+ask(n+1)+`"}`
	return p, nil
}

// split cuts s into n pieces; some are empty if s is short.
func split(s string, n int) []string {
	pieces := make([]string, n)
	for i := range pieces {
		pieces[i] = s[len(s)*i/n : len(s)*(i+1)/n]
	}
	return pieces
}

func (p reply) finish() string {
	if p.tool == "" {
		return "stop"
	}
	return "tool_calls"
}

func (p reply) usage() object {
	return object{"prompt_tokens": p.size / 4, "completion_tokens": deltas, "total_tokens": p.size/4 + deltas}
}

func (p reply) writeWhole(w http.ResponseWriter) {
	msg := object{"role": "assistant", "content": strings.Join(p.text, "")}
	if p.tool != "" {
		msg["tool_calls"] = []object{{"id": p.id, "type": "function", "function": object{"name": p.tool, "arguments": p.args}}}
	}
	writeJSON(w, http.StatusOK, object{
		"id": "chatcmpl-mock", "object": "chat.completion", "created": 1700000000, "model": "mock", "usage": p.usage(),
		"choices": []object{{"index": 0, "message": msg, "finish_reason": p.finish()}},
	})
}

// writeStream sends 20 chunks, each flushed by itself: role, deltas, finish, usage.
func (p reply) writeStream(w http.ResponseWriter) {
	const head = `data: {"id":"chatcmpl-mock","object":"chat.completion.chunk","created":1700000000,"model":"mock","choices":[`
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(delta, finish string) {
		fmt.Fprint(w, head+`{"index":0,"delta":{`+delta+`},"finish_reason":`+finish+"}]}\n\n")
		w.(http.Flusher).Flush()
	}
	send(`"role":"assistant","content":""`, "null")
	for _, s := range p.text {
		send(`"content":`+strconv.Quote(s), "null")
	}
	if p.tool != "" {
		send(`"tool_calls":[{"index":0,"id":"`+p.id+`","type":"function","function":{"name":"`+p.tool+`","arguments":""}}]`, "null")
		for _, s := range split(p.args, deltas-len(p.text)-1) {
			send(`"tool_calls":[{"index":0,"function":{"arguments":`+strconv.Quote(s)+`}}]`, "null")
		}
	}
	send("", strconv.Quote(p.finish()))
	fmt.Fprintf(w, "%s],\"usage\":%s}\n\ndata: [DONE]\n\n", head, marshal(p.usage()))
}
