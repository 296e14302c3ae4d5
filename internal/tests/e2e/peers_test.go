package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/tests/puppet"
	"github.com/troupe/troupe/internal/tests/testenv"
)

var readsTheNote = puppet.Script{Tool: "fs__read_text_file", Arguments: `{"path":"notes.txt"}`, Answer: "The note is read."}

// withFilesystem writes a pack whose agent reads notes.txt through npm's filesystem server.
func (u *user) withFilesystem(note, model string) *user {
	u.write("notes.txt", note)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  m: {model: puppet, %s}
servers:
  fs: {command: %q, args: [.], required: true, start_timeout: 3m}
agents:
  reader: {instructions: Read the note., tools: [fs__read_text_file]}
`, model, testenv.NodeProgram(u.t, "mcp-server-filesystem")))
	return u
}

func TestRunsThroughRealModelServers(t *testing.T) {
	for server, c := range map[string]struct {
		start  func(testing.TB, puppet.Script) string
		models []string
	}{
		"llama.cpp": {puppet.Llama, []string{"provider: openai-compat", "provider: anthropic", "provider: openai-compat, api: responses"}},
		"Ollama":    {puppet.Ollama, []string{"provider: openai-compat", "provider: ollama"}},
	} {
		t.Run(server, func(t *testing.T) {
			url := c.start(t, readsTheNote)
			for _, model := range c.models {
				u := newUser(t).withFilesystem("Buy oat milk.", model+", base_url: "+url)
				result := u.troupe(0, "run", "--json", "What does my note say?").says("Buy oat milk.").result()
				if result.Text() != readsTheNote.Answer || result.ToolCalls != 1 || result.Usage.InputTokens == 0 {
					t.Errorf("%s: got %+v", model, result)
				}
			}
		})
	}
}

func TestLlamaKeepsThePromptCachedAcrossTurnsAndAResume(t *testing.T) {
	const noticeTokens = 200 // the first prompt ends with the notice of a last turn, which is not sent again
	u := newUser(t).withFilesystem("Buy oat milk.", "provider: openai-compat, base_url: "+puppet.Llama(t, readsTheNote))
	events := u.troupe(3, "run", "--events", "--thread", "t", "--limit", "turns=1", "Read it.").events()
	events = append(events, u.troupe(0, "runs", "resume", "last", "--events", "--limit", "turns=9").events()...)
	events = append(events, u.troupe(0, "run", "--events", "--thread", "t", "And again.").events()...)
	previous, turns := 0, 0
	for _, e := range events {
		if reply, ok := e.Body.(*journal.ModelReplied); ok {
			if 100*reply.Usage.CachedInputTokens < 95*previous {
				t.Errorf("%d tokens were cached of the previous prompt's %d", reply.Usage.CachedInputTokens, previous)
			}
			previous, turns = reply.Usage.InputTokens, turns+1
			if turns == 1 {
				previous -= noticeTokens
			}
		}
	}
	if turns < 3 || previous == 0 {
		t.Errorf("%d turns, the last of %d tokens", turns, previous)
	}
}

func TestOverflowIsCompactedOnLlamaAndWhereOllamaCutsThePrompt(t *testing.T) {
	small, note := readsTheNote, strings.Repeat("Buy oat milk. ", 600)
	small.ContextSize = 4096
	u := newUser(t).withFilesystem(note, "provider: openai-compat, base_url: "+puppet.Llama(t, small))
	u.troupe(0, "run", "--events", "Read it.").says(`"fault":"overflow"`, `"type":"context.compacted"`, small.Answer)

	u = newUser(t).withFilesystem(strings.Repeat(note, 5), "provider: openai-compat, base_url: "+puppet.Ollama(t, small))
	run := u.start("run", "--limit", "turns=2", "Read it.")
	run.wait()
	run.says("its server cut the prompt", "compacted the context")
}

func TestCallsServerEverythingOnEachTransportFromAClientsConfig(t *testing.T) {
	u, everything := newUser(t), testenv.NodeProgram(t, "mcp-server-everything")
	listen := func(transport string) string {
		addr := testenv.FreeAddr(t)
		_, port, _ := net.SplitHostPort(addr)
		cmd := u.command(everything, transport)
		cmd.Env = append(cmd.Env, "PORT="+port)
		u.startCommand(cmd).prints(`port \d+`)
		return "http://" + addr
	}
	u.write("mcp.json", fmt.Sprintf(`{
  // as an editor saves it
  "mcpServers": {
    "a": {"command": %q},
    "b": {"type": "streamable-http", "url": "%s/mcp"},
    "c": {"type": "sse", "url": "%s/sse"},
  }
}`, everything, listen("streamableHttp"), listen("sse")))
	u.write("troupe.yaml", `version: 1
models:
  m:
    provider: script
    replies:
      - calls:
          - {tool: a__echo, arguments: {message: stdio}}
          - {tool: b__echo, arguments: {message: http}}
          - {tool: c__echo, arguments: {message: sse}}
      - '{{ join(results, ", ") }}'
agents:
  caller: {instructions: Call them.}
`)
	u.troupe(0, "run", "--mcp-config", "mcp.json", "go").says("Echo: stdio, Echo: http, Echo: sse")
}

func TestOllamaIsSeenToDropALongResultThatAMessageFollows(t *testing.T) {
	small := readsTheNote
	small.ContextSize = 4096
	u := newUser(t).withFilesystem(strings.Repeat("Buy oat milk. ", 3000), "provider: openai-compat, base_url: "+puppet.Ollama(t, small))
	u.troupe(3, "run", "--thread", "t", "--limit", "turns=1", "Read it.")
	u.troupe(0, "run", "--thread", "t", "Go on, and be brief.").says("its server cut the prompt", "compacted the context", small.Answer)
}
