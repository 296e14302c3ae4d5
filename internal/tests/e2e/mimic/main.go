// Command mimic is an MCP server for tests. It lists the tools in the JSON file that its first
// argument names, byte for byte, and checks nothing. It appends each call to its second.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
)

type request struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments json.RawMessage
	}
}

func main() {
	tools, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	calls, err := os.OpenFile(os.Args[2], os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var req request
		if in.Decode(&req) != nil {
			return
		}
		field, value := "result", ""
		switch req.Method {
		case "initialize":
			value = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"mimic","version":"1"}}`
		case "tools/list":
			value = `{"tools":` + string(tools) + `}`
		case "tools/call":
			fmt.Fprintf(calls, "%s %s\n", req.Params.Name, req.Params.Arguments)
			value = `{"content":[{"type":"text","text":"ok"}]}`
		default:
			field, value = "error", `{"code":-32601,"message":"method not found"}`
		}
		if req.ID == nil {
			continue
		}
		if err := out.Encode(map[string]any{"jsonrpc": "2.0", "id": req.ID, field: json.RawMessage(value)}); err != nil {
			log.Fatal(err)
		}
	}
}
