package pmcp_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/front/pmcp"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
)

// echo answers with all that the user has said.
type echo struct{}

func (echo) Info() model.Info { return model.Info{Name: "echo"} }

func (echo) Complete(_ context.Context, req *model.Request) (*model.Reply, error) {
	var heard []string
	for _, m := range req.Messages {
		if m.Role == model.User {
			heard = append(heard, model.TextOf(m.Parts))
		}
	}
	return &model.Reply{Parts: []model.Part{model.Text(strings.Join(heard, "|"))}}, nil
}

// host serves the agent "editor" in a dialect, and returns a client of it.
func host(t *testing.T, dialect *mcphost.Dialect) (*mcp.ClientSession, *runner.Reader) {
	agent, runs := must(runner.NewAgent(loop.Agent{Name: "editor"}, nil, echo{})), memstore.New()
	r := runner.New(runner.Config{Store: runs, Agents: func(string) (*runner.Agent, error) { return agent, nil }})
	editor := service.Agent{Name: "editor"}
	svc := service.New(service.Config{Runner: r, Store: runs, Agents: []service.Agent{editor}, Takes: service.TakesCalledFor})
	t.Cleanup(svc.Close)
	server := must(mcphost.New(mcphost.Config{Service: svc, Agents: []mcphost.Agent{{Agent: editor, Dialect: dialect}}}))
	near, far := net.Pipe()
	go server.Stdio(t.Context(), far, far) //nolint:errcheck // a failure shows in the client
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	return must(client.Connect(t.Context(), &mcp.IOTransport{Reader: near, Writer: near}, nil)), r.Runs
}

type args = map[string]any

func TestAHostedAgentAnswersWithTheThreadAsItsRunID(t *testing.T) {
	session, _ := host(t, pmcp.HostedAgent())
	if listed := must(session.ListTools(t.Context(), nil)).Tools; len(listed) != 1 {
		t.Errorf("it lists %d tools", len(listed))
	}
	first := must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "editor", Arguments: args{"message": "hello"}}))
	id := first.StructuredContent.(args)["runId"].(string)
	if text := model.TextOf(mcpwire.Parts(first.Content)); text != `{"runId":"`+id+`","text":"hello"}` {
		t.Errorf("its text is %s", text)
	}
	again := args{"message": "again", "conversation_id": id}
	second := must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "editor", Arguments: again}))
	if text := second.StructuredContent.(args)["text"]; text != "hello|again" {
		t.Errorf("on the same thread it said %s", text)
	}
}

func TestAMemberIsAdmittedAndPlacedUnderItsCaller(t *testing.T) {
	session, runs := host(t, pmcp.Member(func(req *mcp.CallToolRequest) (journal.Ancestry, error) {
		if caller, ok := req.Params.Meta["caller"].(string); ok {
			return journal.Ancestry{Members: []string{caller}, Depth: 1}, nil
		}
		return journal.Ancestry{}, errors.New("who is calling?")
	}))
	call := &mcp.CallToolParams{Name: "editor", Arguments: args{"message": "hello"}}
	if refused := must(session.CallTool(t.Context(), call)); !refused.IsError {
		t.Errorf("a call from nobody gave %+v", refused)
	}
	call.Meta = mcp.Meta{"caller": "lead"}
	id := must(session.CallTool(t.Context(), call)).StructuredContent.(args)["runId"].(string)
	if above := must(runs.Started(t.Context(), id)).Ancestry.Members; !slices.Equal(above, []string{"lead"}) {
		t.Errorf("the members above it are %v", above)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
