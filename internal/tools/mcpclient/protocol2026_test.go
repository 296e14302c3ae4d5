package mcpclient

import (
	"context"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func typeScriptOnStdio(t *testing.T) Server {
	return Server{Name: "ts", Command: "node", Args: testenv.TypeScript(t, "testdata/protocol2026.ts"), Sampling: true, Required: true}
}

func TestTheNewerEraWorksBesideTheOlderOnOnePool(t *testing.T) {
	for _, transport := range []string{viaStdio, viaHTTP} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			config := typeScriptOnStdio(t)
			if config.Transport = transport; transport == viaHTTP {
				addr := testenv.FreeAddr(t)
				serve(t, addr, config.Command, config.Args...)
				config.URL = "http://" + addr
			}
			r := newRig(t, config, fakeOnStdio("old", ""))
			if h := r.Health(t.Context()); h[0].Protocol != mcpwire.Protocol2026 || h[1].Protocol != mcpwire.Protocol2025 {
				t.Fatalf("%+v", h)
			}
			h := &host{run: "r", answer: `{"name":"Ada"}`}
			contains(t, r.text(h, "old__echo", `{"a":1}`), `{"a":1}`)
			contains(t, r.text(h, "ts__weather", `{}`), "model heard rain in Oslo")
			contains(t, r.text(h, "ts__order", `{}`), "basket-7", `"name":"Ada"`, `"size":9`, "model heard a motto")
			contains(t, h.asked.String(), "Who is it for?", "Pay at http://127.0.0.1/pay")
			contains(t, r.text(nil, "ts__order", `{}`), `"action":"decline"`)
			contains(t, r.text(h, "ts__interview", `{}`), "model heard a motto", `"name":"Ada"`, `"size":9`)
			contains(t, r.text(h, "ts__doomed", `{}`), "error: ", "the disk melted")
			longTaskIsParkedThenCancelled(t, r)

			r.text(h, "ts__grow", `{}`)
			eventually(t, "the new tool is listed", func() bool { return r.has("ts__extra") })
		})
	}
}

// cancelling is a run that is cancelled as soon as it hears of progress.
type cancelling struct {
	host
	cancel func()
}

func (c *cancelling) Progress(string) { c.cancel() }

func longTaskIsParkedThenCancelled(t *testing.T, r *rig) {
	r.pace.polling = 60 * time.Millisecond
	call, last := &tool.Call{Name: "ts__endless"}, time.Duration(0)
	for range 3 {
		result, err := r.Call(t.Context(), call)
		if err != nil || result.Pending == nil || !result.Pending.Repeatable || result.Pending.After <= last {
			t.Fatalf("after a wait of %v, got %+v, %v", last, result, err)
		}
		call.Resume, last = &tool.Resume{State: result.Pending.State}, result.Pending.After
	}
	r.pace.polling = time.Minute
	ctx, cancel := context.WithCancel(t.Context())
	call.Host = &cancelling{cancel: cancel}
	if _, err := r.Call(ctx, call); err == nil {
		t.Error("a cancelled call succeeded")
	}
	contains(t, r.text(nil, "ts__cancelled", `{}`), "1")
}

func TestAParkedQuestionOutlivesBothProcessesAndAnOutage(t *testing.T) {
	t.Parallel()
	config := typeScriptOnStdio(t)
	first := newRig(t, config)
	call := &tool.Call{Name: "ts__order", Host: new(host)}
	asked, err := first.Call(t.Context(), call)
	if err != nil || asked.Pending == nil || len(asked.Pending.Questions) != 2 || asked.Pending.Repeatable {
		t.Fatalf("got %+v, %v", asked, err)
	}
	first.Close()

	call.Resume = &tool.Resume{State: asked.Pending.State, Answers: map[string]tool.Answer{"form": {Accepted: true, Content: []byte(`{"name":"Ada"}`)}}}
	kept, err := newRig(t, Server{Name: "ts", URL: "http://" + testenv.FreeAddr(t)}).Call(t.Context(), call)
	if err != nil || kept.Pending == nil || kept.Pending.After == 0 {
		t.Fatalf("with the server down, got %+v, %v", kept, err)
	}

	config.Sampling = false
	last := newRig(t, config)
	call.Resume = &tool.Resume{State: kept.Pending.State}
	done, err := last.Call(t.Context(), call)
	if err != nil {
		t.Fatal(err)
	}
	contains(t, model.TextOf(done.Content), "basket-7", "Ada", "model heard a motto")
	contains(t, last.text(nil, "ts__weather", `{}`), "error: ", "sampling")
}

func TestChangesAreStillSeenAfterAWebServerRestarts(t *testing.T) {
	t.Parallel()
	addr, args := testenv.FreeAddr(t), testenv.TypeScript(t, "testdata/protocol2026.ts")
	kill := serve(t, addr, "node", args...)
	r := newRig(t, Server{Name: "ts", URL: "http://" + addr})
	r.names()
	kill()
	serve(t, addr, "node", args...)
	eventually(t, "it is listened to again", func() bool { return r.has("ts__grow") && r.session().listening.Load() })
	r.names()
	r.pace.relist = time.Hour
	r.text(nil, "ts__grow", `{}`)
	eventually(t, "the new tool is listed", func() bool { return r.has("ts__extra") })
}
