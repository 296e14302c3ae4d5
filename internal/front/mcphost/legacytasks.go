package mcphost

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The SDK's types have no fields for the tasks of 2025-11-25. This file adds them on the way
// out, and on the way in moves a call's request for a task to where the SDK keeps it.

const (
	taskMark        = "troupe/task" // in a call's _meta
	maxMessageBytes = 16 << 20
)

type greeting2025 struct {
	*mcp.InitializeResult
	Capabilities struct {
		*mcp.ServerCapabilities
		Tasks json.RawMessage `json:"tasks"`
	} `json:"capabilities"`
}

type toolList2025 struct {
	*mcp.ListToolsResult
	Tools []tool2025 `json:"tools"`
}

type tool2025 struct {
	*mcp.Tool
	Execution map[string]string `json:"execution,omitempty"`
}

// advertiseTasks adds task support to the results that tell of it, and returns others as they are.
func (h *host) advertiseTasks(result mcp.Result) mcp.Result {
	switch r := result.(type) {
	case *mcp.InitializeResult:
		greeting := &greeting2025{InitializeResult: r}
		greeting.Capabilities.ServerCapabilities = r.Capabilities
		greeting.Capabilities.Tasks = json.RawMessage(`{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`)
		return greeting
	case *mcp.ListToolsResult:
		list := &toolList2025{ListToolsResult: r, Tools: make([]tool2025, len(r.Tools))}
		for i, t := range r.Tools {
			list.Tools[i].Tool = t
			if agent := h.byTool[t.Name]; agent != nil {
				list.Tools[i].Execution = map[string]string{"taskSupport": agent.TaskSupport}
			}
		}
		return list
	}
	return result
}

// markTask sets taskMark in a call that has a task parameter. It leaves all else to the SDK, faults too.
func markTask(message []byte) []byte {
	var request, params, meta object
	if !bytes.Contains(message, []byte(`"task"`)) ||
		json.Unmarshal(message, &request) != nil || json.Unmarshal(request["params"], &params) != nil ||
		!bytes.HasPrefix(params["task"], []byte("{")) ||
		params["_meta"] != nil && json.Unmarshal(params["_meta"], &meta) != nil {
		return message
	}
	if meta == nil {
		meta = object{}
	}
	meta[taskMark] = encode(true)
	params["_meta"] = encode(meta)
	request["params"] = encode(params)
	return encode(request)
}

// taskMarker applies markTask to each line that is read through it.
type taskMarker struct {
	io.Closer
	messages *bufio.Scanner
	unread   []byte
}

func markTasks(in io.ReadCloser) io.ReadCloser {
	m := &taskMarker{Closer: in, messages: bufio.NewScanner(in)}
	m.messages.Buffer(nil, maxMessageBytes)
	return m
}

func (m *taskMarker) Read(p []byte) (int, error) {
	if len(m.unread) == 0 {
		if !m.messages.Scan() {
			return 0, cmp.Or(m.messages.Err(), io.EOF)
		}
		m.unread = append(markTask(m.messages.Bytes()), '\n')
	}
	n := copy(p, m.unread)
	m.unread = m.unread[n:]
	return n, nil
}
