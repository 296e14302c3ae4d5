//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// tapScript stands in for a server on PATH, and copies both of its streams to files. So every runtime
// is judged by what reached the servers, and not by its own account.
const tapScript = `#!/usr/bin/env bash
log=%s.$$
exec %s "$@" < <(tee "$log.in" 2>/dev/null) > >(tee "$log.out" 2>/dev/null)
`

// call is a call that reached a server.
type call struct {
	Tool      string         `json:"tool"`
	Arguments map[string]any `json:"arguments"`
	Succeeded bool           `json:"succeeded"`
}

// writeTap writes a script of the program's name into bin. Its logs are named after the server.
func writeTap(bin, logs, server, program string) error {
	script := fmt.Sprintf(tapScript, shellQuote(filepath.Join(logs, server)), shellQuote(program))
	return os.WriteFile(filepath.Join(bin, filepath.Base(program)), []byte(script), 0o755)
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// tappedCalls returns the calls in a folder of logs, in order within each server process.
func tappedCalls(logs string) ([]call, error) {
	entries, err := os.ReadDir(logs)
	if err != nil {
		return nil, err
	}
	var calls []call
	for _, entry := range entries {
		process, isInput := strings.CutSuffix(entry.Name(), ".in")
		if !isInput {
			continue
		}
		requests, err := readMessages(filepath.Join(logs, process+".in"))
		if err != nil {
			return nil, err
		}
		responses, err := readMessages(filepath.Join(logs, process+".out"))
		if err != nil {
			return nil, err
		}
		succeeded := map[string]bool{}
		for _, m := range responses {
			if m.Result != nil && !m.Result.IsError {
				succeeded[string(m.ID)] = true
			}
		}
		server, _, _ := strings.Cut(process, ".")
		for _, m := range requests {
			if m.Method == "tools/call" {
				calls = append(calls, call{server + "__" + m.Params.Name, m.Params.Arguments, succeeded[string(m.ID)]})
			}
		}
	}
	return calls, nil
}

type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments map[string]any
	}
	Result *struct{ IsError bool }
}

// readMessages skips lines that are not JSON-RPC, as a client does.
func readMessages(path string) ([]message, error) {
	data, err := os.ReadFile(path)
	var messages []message
	for line := range strings.Lines(string(data)) {
		var m message
		if json.Unmarshal([]byte(line), &m) == nil {
			messages = append(messages, m)
		}
	}
	return messages, err
}
