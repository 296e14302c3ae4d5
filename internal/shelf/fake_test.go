package shelf

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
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

// fake is a server of the older era that writes its own JSON, so that it can write anything.
type fake struct {
	list     func(cursor *string) string // the result of tools/list, if not the usual
	protocol string                      // the newer era's version, to speak that

	arrived atomic.Int32
	grown   atomic.Bool
	replies sync.Map // of channels, by the ID of a request that it sent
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
	result := ""
	switch {
	case m.Method == "":
		reply, _ := f.replies.Load(string(m.ID))
		reply.(chan string) <- string(line)
	case m.ID == nil:
	case m.Method == methodDiscover && f.protocol != "":
		result = `{"supportedVersions":["` + f.protocol + `"],"capabilities":{"tools":{}}}`
	case m.Method == "initialize":
		result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"fake","version":"1"}}`
	case m.Method == methodListTools && f.list != nil:
		result = f.list(m.Params.Cursor)
	case m.Method == methodListTools:
		names := strings.Fields("raw echo meta env die tick huge request grow refuse")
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
		Method                 string
		Params, Result, Object json.RawMessage
	}
	_ = json.Unmarshal(m.Params.Arguments, &args)
	switch m.Params.Name {
	case "raw":
		return string(args.Result)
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
		return `{"content":[{"type":"text","text":"` + strings.Repeat("x", maxMessage) + `"}]}`
	case "grow":
		f.grown.Store(true)
		send(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	case "tick":
		var meta struct{ ProgressToken json.RawMessage }
		_ = json.Unmarshal(m.Params.Meta, &meta)
		for i := range args.N {
			time.Sleep(10 * time.Millisecond)
			send(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d}}`, meta.ProgressToken, i))
		}
	case "request": // once N calls have arrived
		for f.arrived.Add(1); int(f.arrived.Load()) < args.N; {
			time.Sleep(time.Millisecond)
		}
		reply := make(chan string, 1)
		f.replies.Store(string(m.ID), reply)
		send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, m.ID, args.Method, args.Params))
		return textResult(<-reply)
	}
	return textResult(string(m.Params.Arguments))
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
	f := new(fake)
	switch quirk {
	case "noisy":
		fmt.Fprint(os.Stderr, strings.Repeat("a megabyte of logs\n", 60_000))
	case "slow":
		f.protocol = "2026-07-28"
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
		case quirk == "exits" && probe:
			os.Exit(1)
		case quirk == "wedges" && probe:
			wedged = true
		}
		return !wedged
	})
}

// site serves a fake over HTTP, as JSON or as events, with sessions that it can forget.
type site struct {
	fake
	*httptest.Server
	events                      bool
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
	switch given := r.Header.Get(sessionHeader); {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case given != "" && given != session:
		http.Error(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"No valid session ID"}}`, s.staleStatus)
		return
	case strings.Contains(string(body), methodCallTool):
		s.calls.Add(1)
	}
	w.Header().Set(sessionHeader, session)
	s.handle(body, func(text string) {
		if !s.events {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, text)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, ": comment\r\n\r\ndata: not json\r\n\r\nevent: message\r\ndata: {\r\ndata: %s\r\n\r\n", text[1:])
		w.(http.Flusher).Flush()
	})
}
