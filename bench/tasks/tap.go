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
// A call that was cancelled or never answered is an error, since a busy machine must not count as a miss.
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
		server, _, _ := strings.Cut(process, ".")
		answers := answersInTime(requests, responses)
		for _, m := range requests {
			if m.Method != "tools/call" {
				continue
			}
			tool := server + "__" + m.Params.Name
			answer, ok := answers[string(m.ID)]
			if !ok {
				return nil, fmt.Errorf("a call of %s got no answer in time", tool)
			}
			calls = append(calls, call{tool, m.Params.Arguments, answer.Result != nil && !answer.Result.IsError})
		}
	}
	return calls, nil
}

// answersInTime returns the answer to each request that the client did not give up on, by its ID.
func answersInTime(requests, responses []message) map[string]message {
	answers := map[string]message{}
	for _, m := range responses {
		if m.Method == "" {
			answers[string(m.ID)] = m
		}
	}
	for _, m := range requests {
		if m.Method == "notifications/cancelled" {
			delete(answers, string(m.Params.RequestID))
		}
	}
	return answers
}

type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments map[string]any
		RequestID json.RawMessage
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
