package mcpclient

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/internal/mcpwire"
)

// TestMain lets the test binary play the programs that the tests start.
func TestMain(m *testing.M) {
	switch {
	case os.Getenv("MCP_CONFORMANCE_SCENARIO") != "":
		conformanceClient(os.Args[len(os.Args)-1])
	case len(os.Args) == 3 && os.Args[1] == "fake":
		serveFakeOnStdio(os.Args[2])
	case len(os.Args) == 3 && os.Args[1] == "host":
		hostUntilKilled(os.Args[2])
	default:
		goleak.VerifyTestMain(m)
	}
}

// fake is a server that writes its own JSON, so that it can write anything.
type fake struct {
	list     func(cursor *string) string // the result of tools/list, if not the usual
	protocol string                      // 2026-07-28's version, to speak that

	suspects bool // it answers initialize only once its ping is answered

	arrived, cancels atomic.Int32
	grown            atomic.Bool
	greeting         atomic.Value // the request that said what the client can do
	replies          sync.Map     // of channels, by the ID of a request that it sent
}

type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Cursor    *string
		Arguments json.RawMessage
		Meta      json.RawMessage `json:"_meta"`
	}
}

func textResult(text string) string {
	quoted, _ := json.Marshal(text)
	return `{"content":[{"type":"text","text":` + string(quoted) + `}]}`
}

func toolList(names ...string) string {
	return `"tools":[{"name":"` + strings.Join(names, `"},{"name":"`) + `"}]`
}

func (f *fake) handle(line []byte, send func(string)) {
	var m message
	_ = json.Unmarshal(line, &m)
	if m.Method == methodDiscover || m.Method == "initialize" {
		f.greeting.Store(string(line))
	}
	result := ""
	switch {
	case m.Method == "":
		if reply, ok := f.replies.LoadAndDelete(string(m.ID)); ok {
			reply.(chan string) <- string(line)
		}
	case m.Method == "notifications/cancelled":
		f.cancels.Add(1)
	case m.ID == nil:
	case m.Method == methodDiscover && f.protocol == mcpwire.Protocol2026:
		result = `{"supportedVersions":["` + f.protocol + `"],"capabilities":{"tools":{}}}`
	case m.Method == "initialize":
		if f.suspects {
			f.ask(`"early"`, `"method":"ping"`, send)
		}
		result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"fake","version":"1"}}`
	case m.Method == methodListTools && f.list != nil:
		result = f.list(m.Params.Cursor)
	case m.Method == methodListTools:
		names := strings.Fields("raw wire echo meta env greeting die tick hang cancels huge request grow refuse")
		if f.grown.Load() {
			names = append(names, "extra")
		}
		result = "{" + toolList(names...) + "}"
	case m.Method == methodCallTool:
		result = f.call(&m, send)
	default:
		send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}`, m.ID))
	}
	if result != "" {
		send(fmt.Sprintf(`{"result":%s,"jsonrpc":"2.0","id":%s}`, result, m.ID))
	}
}

func (f *fake) call(m *message, send func(string)) string {
	var args struct {
		N                      int
		Method, Line           string
		Params, Result, Object json.RawMessage
	}
	_ = json.Unmarshal(m.Params.Arguments, &args)
	switch m.Params.Name {
	case "raw":
		return string(args.Result)
	case "wire":
		send(strings.ReplaceAll(args.Line, "ID", string(m.ID)))
		return ""
	case "greeting":
		return textResult(f.greeting.Load().(string))
	case "cancels":
		return textResult(fmt.Sprint(f.cancels.Load()))
	case "refuse":
		if f.grown.Swap(true) {
			return textResult("second try")
		}
		send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":%s}`, m.ID, args.Object))
		return ""
	case "meta":
		return textResult(string(m.Params.Meta))
	case "env":
		return textResult(strings.Join(os.Environ(), "\n"))
	case "die":
		fmt.Fprintln(os.Stderr, "out of cheese")
		os.Exit(3)
	case "huge":
		return `{"content":[{"type":"text","text":"` + strings.Repeat("x", args.N) + `"}]}`
	case "grow":
		f.grown.Store(true)
		send(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	case "tick", "hang":
		var meta struct{ ProgressToken json.RawMessage }
		_ = json.Unmarshal(m.Params.Meta, &meta)
		for i := range args.N {
			time.Sleep(10 * time.Millisecond)
			send(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d}}`, meta.ProgressToken, i))
		}
		if m.Params.Name == "hang" {
			return ""
		}
	case "request": // once N calls have arrived
		for f.arrived.Add(1); int(f.arrived.Load()) < args.N; {
			time.Sleep(time.Millisecond)
		}
		fields := fmt.Sprintf(`"method":%q,"params":%s`, args.Method, args.Params)
		return textResult(f.ask(string(m.ID), strings.TrimSuffix(fields, `,"params":`), send))
	}
	return textResult(string(m.Params.Arguments))
}

// ask sends a request, and returns its answer.
func (f *fake) ask(id, fields string, send func(string)) string {
	reply := make(chan string, 1)
	f.replies.Store(id, reply)
	send(`{"jsonrpc":"2.0","id":` + id + "," + fields + "}")
	return <-reply
}

// serveLines answers each line of in for which heed is true.
func (f *fake) serveLines(in io.Reader, out io.Writer, heed func(line []byte) bool) {
	var mu sync.Mutex
	send := func(text string) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprint(out, text+"\r\n")
	}
	for reader := bufio.NewReader(in); ; {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			return
		}
		if heed(line) {
			go f.handle(line, send)
		}
	}
}

func fakeOnStdio(name, quirk string) Server {
	return Server{Name: name, Command: os.Args[0], Args: []string{"fake", quirk}}
}

func serveFakeOnStdio(quirk string) {
	f := &fake{list: lists[quirk], protocol: os.Getenv("PROTOCOL"), suspects: quirk == "suspects"}
	switch quirk {
	case "noisy":
		fmt.Fprint(os.Stderr, strings.Repeat("a megabyte of logs\n", 60_000))
	case "gated": // it leaves a file in its folder, and starts once there is one named "go"
		_ = os.WriteFile(fmt.Sprint(os.Getpid()), nil, 0o600)
		for _, err := os.Stat("go"); err != nil; _, err = os.Stat("go") {
			time.Sleep(10 * time.Millisecond)
		}
	case "slow":
		f.protocol = mcpwire.Protocol2026
		time.Sleep(1500 * time.Millisecond)
	case "broken":
		fmt.Fprintln(os.Stderr, "API_KEY is not set")
		os.Exit(2)
	}
	wedged := quirk == "mute"
	f.serveLines(os.Stdin, os.Stdout, func(line []byte) bool {
		probe := strings.Contains(string(line), methodDiscover)
		switch {
		case quirk == "noisy":
			fmt.Print("Server ready\n{\"level\":\"info\",\"id\":1}\n\n[1,2]\n{broken\n\ufeffno line break ")
		case quirk == "echoes":
			fmt.Printf("%sreceived: %[1]s", line)
		case quirk == "exits" && probe:
			os.Exit(1)
		case quirk == "refuses and exits" && probe:
			f.handle(line, func(text string) { fmt.Println(text) })
			os.Exit(1)
		case quirk == "names no request" && probe:
			fmt.Println(`{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"not initialized"}}`)
			return false
		case quirk == "wedges" && probe:
			wedged = true
		}
		return !wedged
	})
}

// site serves a fake over HTTP, as JSON, as events or by legacy SSE, with sessions that it can forget.
type site struct {
	fake
	*httptest.Server
	events, legacy              bool
	streams                     sync.Map // of legacy SSE: by its ID, the func(string) that sends on each
	session, calls, connections atomic.Int32
	before                      atomic.Pointer[func(w http.ResponseWriter, r *http.Request, body string) (handled bool)]
	staleStatus                 int
}

func newSite(t testing.TB, s *site) *site {
	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ConnState = countConnections(&s.connections)
	s.Start()
	t.Cleanup(s.Close)
	return s
}

func (s *site) intercept(f func(w http.ResponseWriter, r *http.Request, body string) bool) {
	s.before.Store(&f)
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if before := s.before.Load(); before != nil && (*before)(w, r, string(body)) {
		return
	}
	session := fmt.Sprint("s", s.session.Load())
	switch given := r.Header.Get(sessionHeader) + r.URL.Query().Get("session"); {
	case s.legacy && r.Method == http.MethodGet:
		s.serveStream(w, r, session)
		return
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case given != "" && given != session:
		http.Error(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"No valid session ID"}}`, s.staleStatus)
		return
	case strings.Contains(string(body), methodCallTool):
		s.calls.Add(1)
	}
	if s.legacy {
		w.WriteHeader(http.StatusAccepted)
		send, _ := s.streams.Load(r.URL.Query().Get("stream"))
		go s.handle(body, send.(func(string)))
		return
	}
	if s.protocol != mcpwire.Protocol2026 {
		w.Header().Set(sessionHeader, session)
	}
	s.handle(body, func(text string) {
		if s.events {
			sendEvent(w, text)
		} else if !strings.Contains(text, "notifications/") {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, text)
		}
	})
	if strings.Contains(string(body), `"hang"`) {
		if <-r.Context().Done(); s.protocol == mcpwire.Protocol2026 {
			s.cancels.Add(1) // hanging up is how 2026-07-28 cancels
		}
	}
}

func sendEvent(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, ": comment\r\n\r\ndata: not json\r\n\r\nevent: message\r\ndata: {\r\ndata: %s\r\n\r\n", text[1:])
	w.(http.Flusher).Flush()
}

func (s *site) serveStream(w http.ResponseWriter, r *http.Request, session string) {
	out := make(chan string)
	id := rand.Text()
	s.streams.Store(id, func(text string) {
		select {
		case out <- text:
		case <-r.Context().Done():
		}
	})
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "event: endpoint\ndata: ?session=%s&stream=%s\n\n", session, id)
	for w.(http.Flusher).Flush(); ; {
		select {
		case text := <-out:
			sendEvent(w, text)
		case <-r.Context().Done():
			return
		}
	}
}

// way is a framing, which is lines, json, events or legacy, and a protocol version.
type way struct{ framing, protocol string }

var (
	framings = []way{{"lines", mcpwire.Protocol2025}, {"json", mcpwire.Protocol2025}, {"events", mcpwire.Protocol2025}, {"legacy", mcpwire.Protocol2025}}
	everyWay = append([]way{{"lines", mcpwire.Protocol2026}, {"json", mcpwire.Protocol2026}, {"events", mcpwire.Protocol2026}}, framings...)
	// webWays leaves out stdio, and streamWays what cannot send anything before its answer.
	webWays    = slices.DeleteFunc(slices.Clone(everyWay), func(w way) bool { return w.framing == "lines" })
	streamWays = slices.DeleteFunc(slices.Clone(everyWay), func(w way) bool { return w.framing == "json" })
)

func on(t *testing.T, ways []way, test func(*testing.T, way)) {
	for _, w := range ways {
		t.Run(w.framing+"/"+w.protocol, func(t *testing.T) { test(t, w) })
	}
}

// start serves a fake this way, as server s, with a quirk or one of the lists. On stdio it has no site.
func (w way) start(t *testing.T, quirk string) (r *rig, s *site) {
	config := fakeOnStdio("s", quirk)
	config.Env = map[string]string{"PROTOCOL": w.protocol}
	if w.framing != "lines" {
		s = newSite(t, &site{events: w.framing == "events", legacy: w.framing == "legacy"})
		s.list, s.protocol, s.suspects = lists[quirk], w.protocol, quirk == "suspects"
		if config = (Server{Name: "s", URL: s.URL}); s.legacy {
			config.Transport = viaSSE
		}
	}
	r = newRig(t, config)
	r.pace.probe, r.pace.listTimeout = time.Minute, time.Minute // a busy machine must change no outcome
	return r, s
}
