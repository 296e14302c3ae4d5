package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/runner"
)

// The user named local is not the one whom a server with no token calls so.
const memoryPack = `version: 1
name: notes
servers: {mem: {builtin: mem-mcp}}
users: {alice: {token: alice-token}, bob: {token: bob-token}, local: {token: local-token}}
models:
  add: {provider: script, replies: [{call: {tool: mem__add, arguments: {text: "{{ input }}"}}}, "{{ last }}"]}
  list: {provider: script, replies: [{call: {tool: mem__list_recent}}, "{{ last }}"]}
  search: {provider: script, replies: [{call: {tool: mem__search, arguments: {query: "{{ input }}"}}}, "{{ last }}"]}
  get: {provider: script, replies: [{call: {tool: mem__get, arguments: {id: "{{ input }}"}}}, "{{ last }}"]}
  delete: {provider: script, replies: [{call: {tool: mem__delete, arguments: {id: "{{ input }}"}}}, "{{ last }}"]}
  lead: {provider: script, replies: [{call: {tool: team_mcp__member, arguments: {message: "{{ input }}"}}}, "{{ last }}"]}
agents:
  add: {model: add, tools: [mem__add]}
  list: {model: list, tools: [mem__list_recent]}
  search: {model: search, tools: [mem__search]}
  get: {model: get, tools: [mem__get]}
  delete: {model: delete, tools: [mem__delete]}
  lead: {model: lead}
  member: {model: add, tools: [mem__add]}
teams:
  team: {entry: lead, members: [lead, member]}
`

var (
	memoryID    = regexp.MustCompile(`mem-[0-9a-f]+`)
	memoryTexts = regexp.MustCompile(`note of \w+`)
)

// memoryServer serves memoryPack, on a store in which the command line has left a memory.
type memoryServer struct {
	*user
	url     string
	packsID string
}

func serveMemories(t *testing.T, setting string) memoryServer {
	u := newUser(t).set("TROUPE_TOKEN=admin-token")
	u.write("troupe.yaml", memoryPack+setting)
	id := memoryID.FindString(u.troupe(0, "run", "-a", "add", "note of pack").stdout.String())
	_, url := u.serve()
	return memoryServer{u, url, id}
}

func (s memoryServer) ask(who, agent, input string) string {
	s.t.Helper()
	status, body := request(s.t, "POST", s.url+"/run", who+"-token", fmt.Sprintf(`{"agent": %q, "input": %q}`, agent, input))
	if status != http.StatusOK {
		s.t.Fatalf("%d: %s", status, body)
	}
	return decode[*runner.Result](s.t, body).Text()
}

// finds checks that a user finds exactly these memories, the newest first, and as many by a search.
func (s memoryServer) finds(who string, want ...string) {
	s.t.Helper()
	listed := memoryTexts.FindAllString(s.ask(who, "list", "all"), -1)
	searched := memoryTexts.FindAllString(s.ask(who, "search", "note"), -1)
	if strings.Join(listed, ", ") != strings.Join(want, ", ") || len(searched) != len(want) {
		s.t.Errorf("%s lists %q and finds %q, want %q", who, listed, searched, want)
	}
}

func TestMemoriesBelongToAUser(t *testing.T) {
	t.Parallel()
	s := serveMemories(t, "")
	alicesID := memoryID.FindString(s.ask("alice", "add", "note of alice"))
	s.ask("alice", "team", "note of child")
	s.ask("bob", "add", "note of bob")
	for _, id := range []string{alicesID, s.packsID} {
		contains(t, s.ask("bob", "get", id), "memory not found")
		contains(t, s.ask("bob", "delete", id), `"deleted":false`)
	}
	s.finds("alice", "note of child", "note of alice")
	s.finds("bob", "note of bob")
	s.finds("local")
	s.finds("admin", "note of pack")
}

func TestMemoriesAreSharedIfThePackSaysSo(t *testing.T) {
	t.Parallel()
	s := serveMemories(t, "memory: shared\n")
	s.ask("alice", "add", "note of alice")
	s.finds("bob", "note of alice", "note of pack")
}

// bearer sends a token with each request.
type bearer string

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(req)
}

func TestTheMemoryServerKeepsItsUsersApartOverMCP(t *testing.T) {
	t.Parallel()
	s := serveMemories(t, "")
	s.ask("alice", "add", "note of alice")
	url := s.start("tools", "serve", "mem-mcp", "--transport", "http", "--addr", "127.0.0.1:0").prints(`(http://\S+)\n`)
	for who, want := range map[string]string{"alice": "note of alice", "bob": "", "admin": "note of pack"} {
		transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(who + "-token")}}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
		if err != nil {
			t.Fatal(err)
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "mem__list_recent"})
		if err != nil {
			t.Fatal(err)
		}
		if got := memoryTexts.FindAllString(fmt.Sprint(result.StructuredContent), -1); strings.Join(got, ", ") != want {
			t.Errorf("%s lists %q, want %q", who, got, want)
		}
		_ = session.Close()
	}
}
