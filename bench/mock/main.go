// Command mock is a scripted model and an MCP tool server for benchmarks.
//
//	POST /v1/chat/completions  OpenAI-compatible model (model.go)
//	POST /mcp                  streamable-HTTP MCP server, 2025-11-25 (mcp.go)
//	GET  /stats                counters since the start
//
// It prints its base URL on standard output once it is listening.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync"
)

var (
	statsMu sync.Mutex
	stats   = map[string]int{
		"completions":   0, // model requests answered
		"streamed":      0, // of those, as SSE
		"finished":      0, // of those, with "done N"
		"tools_offered": 0, // the mock's tools found in those requests, summed
		"request_bytes": 0, // size of those requests, summed
		"peak_waiting":  0, // most model requests sitting out their delay at once
		"tool_calls":    0,
		"hung_calls":    0, // of those, the calls of the step that -hang names
		"sessions":      0,
		"rejected":      0, // model requests and tool calls refused
		"connections":   0,
	}
)

func count(name string, n int) (total int) {
	statsMu.Lock()
	defer statsMu.Unlock()
	stats[name] += n
	return stats[name]
}

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", serveChat)
	mux.HandleFunc("POST /mcp", serveMCP) // GET gets 405: there is no standalone stream
	mux.HandleFunc("DELETE /mcp", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /stats", func(w http.ResponseWriter, _ *http.Request) {
		statsMu.Lock()
		defer statsMu.Unlock()
		writeJSON(w, http.StatusOK, stats)
	})
	return mux
}

type object = map[string]any

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(marshal(v)) // a driver that hung up fails by itself
}

func marshal(v any) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return b
}

func main() {
	addr := flag.String("addr", "127.0.0.1:0", "listen address; port 0 picks a free one")
	flag.Parse()
	l, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", l.Addr())
	server := http.Server{Handler: routes(), ConnState: func(_ net.Conn, s http.ConnState) {
		if s == http.StateNew {
			count("connections", 1)
		}
	}}
	log.Fatal(server.Serve(l))
}
