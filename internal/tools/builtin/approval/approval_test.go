package approval_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/front/mcpserve"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/internal/tools/builtin/builtintest"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

type args = builtintest.Args

const ask = "team_approval__ask_release_manager"

var (
	roles    = []approval.Role{{Name: "Release-manager", Description: "Signs off."}}
	question = args{"question": "Ship?", "options": []string{"yes", "no"}, "subjectRef": "plan.md"}
)

func TestAMemberWaitsAndGetsTheVerdict(t *testing.T) {
	c := builtintest.Client{T: t, Set: approval.Members(roles)}
	if specs, _ := c.Set.List(t.Context()); len(specs) != 1 {
		t.Errorf("a member is offered %v", specs)
	}
	q := c.Call(ask, question).Pending.Questions[0]
	if want := (tool.Question{Key: q.Key, Role: "Release-manager", Options: []string{"yes", "no"}, Message: "Ship?\nAbout: plan.md"}); !reflect.DeepEqual(q, want) {
		t.Errorf("asked %+v", q)
	}
	c.Fails(ask, args{"question": "Ship?", "options": []string{}}, "options")
	c.Fails(ask, args{"question": " ", "options": []string{"yes"}}, "non-empty")
	answer := func(a tool.Answer) { c.Base.Resume = &tool.Resume{Answers: map[string]tool.Answer{q.Key: a}} }
	const record = `{"id":"w1","approvalId":"w1","question":"Ship?","options":["yes","no"],"subjectTaskId":null,"subjectRef":"plan.md",` +
		`"targetRole":"Release-manager","taskId":null,"status":"resolved","verdict":%q,"resolvedBy":"ops"}`
	answer(tool.Answer{ID: "w1", Accepted: true, By: "ops", Content: []byte(`"no"`)})
	c.Returns(ask, question, fmt.Sprintf(record, "no"))
	answer(tool.Answer{ID: "w1", Accepted: true, By: "ops"})
	c.Returns(ask, question, fmt.Sprintf(record, "yes"))
	answer(tool.Answer{ID: "w1", Accepted: true, Content: []byte(`"maybe"`)})
	c.Fails(ask, question, "not in the option set")
	answer(tool.Answer{ID: "w1", Note: "not on a Friday"})
	c.Fails(ask, question, "not on a Friday")
}

func TestRolesWithOneSlugAreRefused(t *testing.T) {
	if _, err := approval.Members([]approval.Role{{Name: "a-b"}, {Name: "A b"}}).List(t.Context()); err == nil {
		t.Error("listed both")
	}
}

func outside(t *testing.T, opts approval.Options) (builtintest.Client, string) {
	c := builtintest.Client{T: t, Set: approval.Outside(roles, memstore.New(), "team", opts), Base: tool.Call{Key: "k1"}}
	var record approval.Record
	if c.Decode(ask, question, &record); !strings.HasPrefix(record.ID, "appr-") || record.Status != approval.Pending {
		t.Fatalf("got %+v", record)
	}
	return c, record.ID
}

func TestTheFirstDecisionStands(t *testing.T) {
	notices := 0
	c, id := outside(t, approval.Options{Notify: func(approval.Record) { notices++ }})
	if c.Text(ask, question); notices != 1 {
		t.Errorf("a repeated ask gave %d notices", notices)
	}
	c.Fails("get_approval", args{"approvalId": "appr-0"}, "approval not found: appr-0")
	c.Fails("resolve_approval", args{"approvalId": id, "decision": "maybe"}, `decision 'maybe' is not in the option set ["yes", "no"]`)
	agent := c
	agent.Base.Run = "run-1"
	agent.Fails("resolve_approval", args{"approvalId": id, "decision": "yes"}, "an agent cannot")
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
	for by, caller := range map[string]mcpserve.Caller{
		"": {}, " ": {Name: "clerk", Roles: []string{"clerk"}},
		"ops": {Name: "ops", Roles: []string{"Release-manager"}}, "root": {Name: "root", Admin: true},
	} {
		c, id := outside(t, approval.Options{})
		opts := mcpserve.Options{Authenticate: func(*http.Request) (mcpserve.Caller, error) { return caller, nil }}
		server, err := mcpserve.NewServer("approval-mcp", "1", c.Set, opts)
		if err != nil {
			t.Fatal(err)
		}
		web := httptest.NewServer(mcpserve.Handler(server, opts))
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

func (w *oneWait) Get(_ context.Context, id string) (approval.Record, error) {
	if id != w.ID {
		return approval.Record{}, store.ErrNotFound
	}
	return w.Record, nil
}

func (w *oneWait) Resolve(_ context.Context, resolved approval.Record) error {
	w.Record = resolved
	return nil
}

func TestClientsReachTheWaitsOfMembers(t *testing.T) {
	wait := &oneWait{approval.NewRecord("w1", "Release-manager", approval.Ask{Options: []string{"go"}})}
	c, _ := outside(t, approval.Options{Waits: wait})
	c.Fails("resolve_approval", args{"approvalId": "w1", "decision": "yes"}, "option set")
	if c.Text("resolve_approval", args{"approvalId": "w1", "decision": "go"}); wait.Status != approval.Resolved {
		t.Errorf("left %+v", wait.Record)
	}
}
