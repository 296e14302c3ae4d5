package mcpclient

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/tool"
)

// builtin offers its specs, and answers a call with the name that it was called by.
type builtin struct{ specs []tool.Spec }

func (b *builtin) List(context.Context) ([]tool.Spec, error) { return b.specs, nil }

func (b *builtin) Call(_ context.Context, c *tool.Call) (*tool.Result, error) {
	return tool.Text("called " + c.Name), nil
}

func inProcess(handler func(context.Context, *mcp.CallToolRequest) string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	server.AddTool(mcpwire.Tool(tool.Spec{Name: "work"}), func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcpwire.CallResult(tool.Text(handler(ctx, req))), nil
	})
	return server
}

func TestAViewStartsOnlyItsServersAndRoutesByName(t *testing.T) {
	a, ab := &builtin{[]tool.Spec{{Name: "x"}, {Name: "b__y"}}}, &builtin{[]tool.Spec{{Name: "y"}}}
	r := newRig(t, Server{Name: "a", Tools: a}, Server{Name: "a__b", Tools: ab}, fakeOnStdio("unused", "broken"))
	r.Set = r.Only("a", "a__b", "a")
	if names := r.names(); !slices.Equal(names, []string{"a__x", "a__b__y"}) {
		t.Error(names)
	}
	contains(t, r.text(nil, "a__b__y", `{}`), "called y")
	r.failure("unused__echo", `{}`, true)
	if h := r.States()[2]; h.Err != nil || h.Protocol != "" {
		t.Errorf("%+v", h)
	}
	if ab.specs = []tool.Spec{{Name: "z"}}; !r.has("a__b__z") {
		t.Error("a built-in's change was missed")
	}
	_, err := r.Only("typo").List(t.Context())
	contains(t, fmt.Sprint(err), `no server named "typo"`)
}

func TestListingSettledServersAllocatesNothing(t *testing.T) {
	r := newRig(t, fakeOnStdio("s", ""), Server{Name: "b", Tools: &builtin{[]tool.Spec{{Name: "x"}}}})
	first, _ := r.List(t.Context())
	var again []tool.Spec
	if n := testing.AllocsPerRun(1000, func() { again, _ = r.List(t.Context()) }); n > 0 || &again[0] != &first[0] {
		t.Errorf("%v allocations, or another slice", n)
	}
}

func TestProgressKeepsACallAliveUpToTheHardCap(t *testing.T) {
	for _, protocol := range []string{mcpwire.Protocol2026, mcpwire.Protocol2025} {
		synctest.Test(t, func(t *testing.T) {
			var cancels atomic.Int32
			r := newRig(t, Server{Name: "s", Protocol: protocol, InProcess: inProcess(func(ctx context.Context, req *mcp.CallToolRequest) string {
				var args struct{ Steps, Seconds int }
				_ = json.Unmarshal(req.Params.Arguments, &args)
				for range args.Steps {
					if ctxtime.Sleep(ctx, time.Duration(args.Seconds)*time.Second) != nil {
						cancels.Add(1)
						break
					}
					_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Message: "busy"})
				}
				return "done"
			})})
			h := new(host)
			contains(t, r.text(h, "s__work", `{"steps":20,"seconds":31}`), "done")
			contains(t, h.progress.String(), "busy")
			contains(t, r.failure("s__work", `{"steps":1,"seconds":61}`, false), "timed out after 1m0s")
			contains(t, r.failure("s__work", `{"steps":200,"seconds":31}`, false), "timed out after 1h0m0s")
			if synctest.Wait(); cancels.Load() != 2 {
				t.Errorf("the server saw %d cancels", cancels.Load())
			}
		})
	}
}

func TestTheClockStopsWhileAPersonThinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Server{Name: "s", Protocol: mcpwire.Protocol2025, InProcess: inProcess(func(ctx context.Context, req *mcp.CallToolRequest) string {
			result, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Sure?"})
			time.Sleep(time.Second)
			return fmt.Sprint(result, err)
		})})
		contains(t, r.text(&host{answer: `{}`, delay: 72 * time.Hour}, "s__work", `{}`), "accept")
	})
}

func TestWhatAServerSaysToACancelledCallIsNotItsOutcome(t *testing.T) {
	for _, reply := range []*jsonrpc.Response{
		{Result: json.RawMessage(`{"content":[]}`)},
		{Error: &jsonrpc.Error{Message: "Request cancelled"}},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		inTime, late := &exchange{call: &call{ctx: ctx}}, &exchange{call: &call{ctx: ctx}}
		new(session).capture(reply, inTime)
		cancel()
		new(session).capture(reply, late)
		if inTime.reply.Load() != reply || late.reply.Load() != nil {
			t.Errorf("before the cancel it kept %v, and after it %v", inTime.reply.Load(), late.reply.Load())
		}
	}
}

func TestAHungRelistingDelaysOneTurnAndKeepsTheTools(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hung atomic.Bool
		server := inProcess(nil)
		server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				// Nothing cancels a notification, so only the request may hang.
				if hung.Load() && method == methodListTools {
					<-ctx.Done()
				}
				return next(ctx, method, req)
			}
		})
		r := newRig(t, Server{Name: "s", InProcess: server})
		r.names()
		hung.Store(true)
		time.Sleep(maxListLife + time.Second)
		began := time.Now()
		if turns := slices.Concat(r.names(), r.names()); len(turns) != 2 || time.Since(began) != r.pace.listTimeout {
			t.Errorf("two turns waited %v", time.Since(began))
		}
	})
}

func TestClosingEndsOpenCallsAndRefusesNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Server{Name: "s", InProcess: inProcess(func(ctx context.Context, _ *mcp.CallToolRequest) string {
			<-ctx.Done()
			return ""
		})})
		time.AfterFunc(time.Second, r.Close)
		r.failure("s__work", `{}`, false)
		contains(t, r.failure("s__work", `{}`, true), "shutting down")
	})
}

func TestResourceToolsNeverShadowAServersOwn(t *testing.T) {
	server := inProcess(nil)
	server.AddTool(mcpwire.Tool(tool.Spec{Name: "read_resource", Destructive: true}), nil)
	server.AddResource(&mcp.Resource{URI: "note:1", Name: "one"}, nil)
	r := newRig(t, Server{Name: "s", InProcess: server})
	specs, _ := r.List(t.Context())
	if names := r.names(); !slices.Equal(names, []string{"s__list_resources", "s__read_resource", "s__work"}) || !specs[0].ReadOnly || specs[1].ReadOnly {
		t.Errorf("%+v", specs)
	}
	contains(t, r.text(nil, "s__list_resources", `{}`), "note:1")
}

func TestResourcesAndPromptsAreOfferedIfThereAreAnyUnlessThePackSays(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Resources: &mcp.ResourceCapabilities{}},
	})
	server.AddPrompt(&mcp.Prompt{Name: "greet"}, nil)
	for want, config := range map[string]Server{
		"s__get_prompt s__list_prompts":      {},
		"s__list_resources s__read_resource": {Resources: new(true), Prompts: new(false)},
	} {
		config.Name, config.InProcess = "s", server
		if got := strings.Join(newRig(t, config).names(), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// BenchmarkCall compares an echo of 1 KB over HTTP with the same on the bare SDK. Both include the server.
func BenchmarkCall(b *testing.B) {
	arguments := json.RawMessage(`{"text":"` + strings.Repeat("x", 1000) + `"}`)
	b.Run("pool", func(b *testing.B) {
		r := webRig(b, new(site))
		for b.Loop() {
			if _, err := r.Call(b.Context(), &tool.Call{Name: "s__echo", Arguments: arguments, Key: "key"}); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("sdk", func(b *testing.B) {
		transport := &mcp.StreamableClientTransport{Endpoint: newSite(b, new(site)).URL}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "bare"}, nil).Connect(b.Context(), transport, nil)
		if err != nil {
			b.Fatal(err)
		}
		defer session.Close()
		for b.Loop() {
			if _, err := session.CallTool(b.Context(), &mcp.CallToolParams{Name: "echo", Arguments: arguments}); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkList(b *testing.B) {
	r := webRig(b, new(site))
	r.names()
	for b.Loop() {
		_, _ = r.List(context.Background())
	}
}
