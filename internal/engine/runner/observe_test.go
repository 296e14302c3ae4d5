package runner

import (
	"context"
	"errors"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

func TestADeltaNamesTheEventThatItFollows(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(calls("write"), says("done")))
	r.handle = func(_ context.Context, call *tool.Call) (*tool.Result, error) {
		call.Host.Progress("halfway")
		return tool.Text("ok"), nil
	}
	var started, after int64
	defer r.Observe("", Observer{
		Delta: func(d Delta) { after = d.After },
		Event: func(e journal.Event) {
			if _, ok := e.Body.(*journal.ToolStarted); ok {
				started = e.Seq
			}
		},
	})()
	r.expect(r.run(task("go")), journal.Completed)
	if after == 0 || after != started {
		t.Errorf("the delta follows event %d, want %d", after, started)
	}
}

func TestADrainingRunnerDoesNotWaitForAThread(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(says("done")))
	in := task("go")
	in.Thread = "chat"
	must(r.Start(t.Context(), in))
	r.Drain(t.Context())
	if _, err := r.Run(t.Context(), in); !errors.Is(err, store.ErrThread) {
		t.Errorf("got %v, want ErrThread", err)
	}
}
