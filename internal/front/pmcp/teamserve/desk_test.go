package teamserve

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/tests/builtintest"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

type args = builtintest.Args

const ask = "team_approval__ask_release_manager"

var (
	roles    = []approval.Role{{Name: "Release-manager", Description: "Signs off."}}
	question = args{"question": "Ship?", "options": []string{"yes", "no"}, "subjectRef": "plan.md"}
)

// outside returns a client of the desk that has asked once, and the ID of its ask.
func outside(t *testing.T, d desk) (builtintest.Client, string) {
	d.own = stored{memstore.New(), "team"}
	if d.waits == nil {
		d.waits = new(oneWait)
	}
	if d.asked == nil {
		d.asked = func(approval.Record) {}
	}
	c := builtintest.Client{T: t, Set: d.tools(roles), Base: tool.Call{Key: "k1"}}
	var record approval.Record
	if c.Decode(ask, question, &record); !strings.HasPrefix(record.ID, "appr-") || record.Status != approval.Pending {
		t.Fatalf("got %+v", record)
	}
	return c, record.ID
}

func TestTheFirstDecisionStands(t *testing.T) {
	told := 0
	c, id := outside(t, desk{asked: func(approval.Record) { told++ }})
	if c.Text(ask, question); told != 1 {
		t.Errorf("a repeated ask gave %d told", told)
	}
	c.Fails("get_approval", args{"approvalId": "appr-0"}, "approval not found: appr-0")
	c.Fails("resolve_approval", args{"approvalId": id, "decision": "maybe"}, `decision 'maybe' is not in the option set ["yes", "no"]`)
	var wins atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if !c.Call("resolve_approval", args{"approvalId": id, "decision": "no"}).IsError {
				wins.Add(1)
			}
		})
	}
	wg.Wait()
	c.Fails("resolve_approval", args{"approvalId": id, "decision": "yes"}, "already resolved with verdict 'no'")
	var record approval.Record
	if c.Decode("get_approval", args{"approvalId": id}, &record); wins.Load() != 1 || *record.Verdict != "no" || record.ResolvedBy == "" {
		t.Errorf("%d won, leaving %+v", wins.Load(), record)
	}
}

func TestResolvingOverHTTPNeedsTheRole(t *testing.T) {
	for by, caller := range map[string]service.User{
		"": {}, " ": {Name: "clerk", Roles: []string{"clerk"}},
		"ops": {Name: "ops", Roles: []string{"Release-manager"}}, "root": {Name: "root", Roles: []string{"admin"}},
	} {
		c, id := outside(t, desk{})
		server, err := mcphost.NewTools("approval-mcp", "1", c.Set)
		if err != nil {
			t.Fatal(err)
		}
		web := httptest.NewServer(server.Handler(func(*http.Request) (service.User, error) { return caller, nil }, 0))
		defer web.Close()
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: web.URL}, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()
		if _, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "resolve_approval", Arguments: args{"approvalId": id, "decision": "yes"}}); err != nil {
			t.Fatal(err)
		}
		var record approval.Record
		if c.Decode("get_approval", args{"approvalId": id}, &record); record.ResolvedBy != strings.TrimSpace(by) {
			t.Errorf("%+v left %+v", caller, record)
		}
	}
}

type oneWait struct{ approval.Record }

func (w *oneWait) get(_ context.Context, id string) (approval.Record, error) {
	if id != w.ID {
		return approval.Record{}, store.ErrNotFound
	}
	return w.Record, nil
}

func (w *oneWait) resolve(_ context.Context, _ service.User, resolved approval.Record) error {
	w.Record = resolved
	return nil
}

func TestClientsReachTheWaitsOfMembers(t *testing.T) {
	wait := &oneWait{approval.NewRecord("w1", "Release-manager", approval.Ask{Options: []string{"go"}})}
	c, _ := outside(t, desk{waits: wait})
	c.Fails("resolve_approval", args{"approvalId": "w1", "decision": "yes"}, "option set")
	if c.Text("resolve_approval", args{"approvalId": "w1", "decision": "go"}); wait.Status != approval.Resolved {
		t.Errorf("left %+v", wait.Record)
	}
}
