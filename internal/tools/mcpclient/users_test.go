package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func userNamed(name string) tool.User { return tool.User{ID: name, Name: name} }

// callAs makes one call for a user, and returns its text or its error's.
func (r *rig) callAs(user, name, arguments string) string {
	result, err := r.Call(r.t.Context(), &tool.Call{Name: name, Arguments: json.RawMessage(arguments), User: userNamed(user)})
	if err != nil {
		return err.Error()
	}
	return model.TextOf(result.Content)
}

func (r *rig) namesFor(user string) []string {
	r.t.Helper()
	specs, err := r.List(tool.WithUser(r.t.Context(), userNamed(user)))
	if err != nil {
		r.t.Fatal(err)
	}
	return policy.Names(specs)
}

// openSessions counts those of the first server's users.
func (r *rig) openSessions() int {
	u := &r.servers[0].users
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.open) + u.closing
}

func TestACallSaysWhomItIsFor(t *testing.T) {
	on(t, everyWay, func(t *testing.T, w way) {
		r, _ := w.start(t, "")
		user := tool.User{ID: "via:shop:42", Name: "42", Via: "shop", Roles: []string{"gold"}}
		result, err := r.Call(t.Context(), &tool.Call{Name: "s__meta", User: user})
		if err != nil {
			t.Fatal(err)
		}
		contains(t, model.TextOf(result.Content), `"troupe/user":{"id":"via:shop:42","name":"42","via":"shop","roles":["gold"]}`)
		if meta := r.callAs("", "s__meta", `{}`); strings.Contains(meta, "troupe/user") {
			t.Errorf("a call for nobody has %s", meta)
		}
	})
}

func TestWhatACallChangesInAListShowsOnlyToItsUser(t *testing.T) {
	for _, changer := range []string{"ann", ""} {
		r := newRig(t, fakeOnStdio("s", ""))
		r.namesFor("bob")
		r.callAs(changer, "s__grow", `{}`)
		if !slices.Contains(r.namesFor(changer), "s__extra") || slices.Contains(r.namesFor("bob"), "s__extra") {
			t.Errorf("%q sees %v, and bob %v", changer, r.namesFor(changer), r.namesFor("bob"))
		}
	}
	shared := fakeOnStdio("s", "")
	shared.Shared = true
	r := newRig(t, shared)
	r.callAs("ann", "s__grow", `{}`)
	if !slices.Contains(r.namesFor("bob"), "s__extra") || r.openSessions() > 0 {
		t.Error("a shared server has a process for each user")
	}
}

func TestOneProcessServesTheCommandLineAndListsForEveryone(t *testing.T) {
	config := fakeOnStdio("s", "gated") // each process leaves a file
	config.Dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(config.Dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, config)
	expect := func(processes int) {
		t.Helper()
		if files, _ := os.ReadDir(config.Dir); len(files)-1 != processes {
			t.Errorf("%d processes, want %d", len(files)-1, processes)
		}
	}
	for i := range 100 {
		r.namesFor(fmt.Sprint("user", i))
	}
	r.names()
	r.callAs("", "s__echo", `{}`)
	expect(1)
	r.callAs("ann", "s__echo", `{}`)
	r.callAs("ann", "s__echo", `{}`)
	expect(2)
}

func TestAUsersProcessGetsAFolderOfItsOwn(t *testing.T) {
	config := fakeOnStdio("s", "")
	config.Env = map[string]string{"NOTES": "{{user_dir}}"}
	r := newRig(t, config)
	seen := map[string]bool{}
	for _, user := range []string{"", "ann", "Ann", "../ann"} {
		_, dir, _ := strings.Cut(r.callAs(user, "s__env", `{}`), "NOTES=")
		dir, _, _ = strings.Cut(dir, "\n")
		if _, err := os.Stat(dir); err != nil || seen[strings.ToLower(dir)] || !strings.HasPrefix(dir, r.scratch) {
			t.Errorf("%q has the folder %q: %v", user, dir, err)
		}
		seen[strings.ToLower(dir)] = true
	}
}

func TestAKnownServerIsNotStartedOnOneFolderForAllUsers(t *testing.T) {
	for _, args := range [][]string{
		{"@playwright/mcp", "--user-data-dir", "profile"}, {"@playwright/mcp@latest", "--output-dir=out"},
		{"@playwright/mcp", "--extension"},
	} {
		r := newRig(t, Server{Name: "s", Command: "no-such-program", Args: args})
		contains(t, r.callAs("ann", "s__x", `{}`), "all users would share", "shared: true")
	}
}

func TestAtTheCapCallsWaitAndNoneInFlightIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var working, most atomic.Int32
		server := inProcess(func(ctx context.Context, _ *mcp.CallToolRequest) string {
			most.Store(max(most.Load(), working.Add(1)))
			defer working.Add(-1)
			if ctxtime.Sleep(ctx, 40*time.Second) != nil {
				return "cut off"
			}
			return "done"
		})
		r := newRig(t, Server{Name: "s", InProcess: server, MaxSessions: 3, IdleTimeout: time.Second})
		began := time.Now()
		var wg sync.WaitGroup
		for i := range 12 {
			wg.Go(func() { contains(t, r.callAs(fmt.Sprint("user", i), "s__work", `{}`), "done") })
		}
		synctest.Wait()
		late, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		if _, err := r.Call(late, &tool.Call{Name: "s__work", User: userNamed("late")}); !errors.Is(err, tool.ErrNotStarted) {
			t.Errorf("a call that gave up waiting got %v", err)
		}
		wg.Wait()
		if took := time.Since(began); most.Load() > 3 || took != 4*40*time.Second {
			t.Errorf("%d worked at once, and all took %v", most.Load(), took)
		}
		time.Sleep(2 * time.Second)
		if left := len(slices.Collect(server.Sessions())); left > 0 || r.openSessions() > 0 {
			t.Errorf("%d idle sessions are left", left)
		}
	})
}

func TestASessionIsKeptForItsParkedTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := inProcess(func(context.Context, *mcp.CallToolRequest) string { return "done" })
		r := newRig(t, Server{Name: "s", InProcess: server, MaxSessions: 1, IdleTimeout: time.Second})
		u := &r.servers[0].users
		in, _ := u.take(t.Context(), "ann")
		u.noteTask(in, "call", &tool.Pending{After: time.Minute, Repeatable: true})
		u.release(in)
		began := time.Now()
		contains(t, r.callAs("bob", "s__work", `{}`), "done")
		if waited := time.Since(began); waited != time.Minute+maxParkDelay {
			t.Errorf("the task lost its session after %v", waited)
		}
	})
}

func TestTenThousandUsersTakeNoMoreMemoryThanOneThousand(t *testing.T) {
	const maxSessions = 50
	r := newRig(t, Server{Name: "s", URL: newSite(t, new(site)).URL, Protocol: "2025-11-25", MaxSessions: maxSessions})
	serve := func(from, to int) (heap uint64, goroutines int) {
		var wg sync.WaitGroup
		for worker := range 4 {
			wg.Go(func() {
				for i := from + worker; i < to && !t.Failed(); i += 4 {
					contains(t, r.callAs(fmt.Sprint("user", i), "s__echo", `{"a":1}`), `{"a":1}`)
					if n := r.openSessions(); n > maxSessions {
						t.Errorf("%d sessions are open", n)
					}
				}
			})
		}
		wg.Wait()
		runtime.GC()
		runtime.GC() // for what pools held
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc, runtime.NumGoroutine()
	}
	heap, goroutines := serve(0, 1000)
	laterHeap, laterGoroutines := serve(1000, 10_000)
	t.Logf("heap %d KiB and then %d KiB, goroutines %d and then %d", heap>>10, laterHeap>>10, goroutines, laterGoroutines)
	if laterHeap > heap+2<<20 || laterGoroutines > goroutines+200 {
		t.Error("it grew with the users")
	}
}

// freezing is a server whose sessions so far can be made to answer nothing.
type freezing struct {
	*mcp.Server
	frozen sync.Map
}

func newFreezing(work func(context.Context, *mcp.CallToolRequest) string) *freezing {
	f := &freezing{Server: inProcess(work)}
	f.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if _, frozen := f.frozen.Load(req.GetSession()); frozen && !strings.HasPrefix(method, "notifications/") {
				<-ctx.Done()
			}
			return next(ctx, method, req)
		}
	})
	return f
}

func (f *freezing) freeze() {
	for session := range f.Sessions() {
		f.frozen.Store(mcp.Session(session), true)
	}
}

func TestAHungServerIsReplacedAfterOneTimeoutAndASlowOneIsKept(t *testing.T) {
	for _, user := range []string{"", "ann"} {
		synctest.Test(t, func(t *testing.T) {
			server := newFreezing(func(ctx context.Context, req *mcp.CallToolRequest) string {
				if strings.Contains(string(req.Params.Arguments), "slow") {
					<-ctx.Done()
				}
				return fmt.Sprintf("session %p", req.Session)
			})
			r := newRig(t, Server{Name: "s", InProcess: server.Server})
			first := r.callAs(user, "s__work", `{}`)
			contains(t, r.callAs(user, "s__work", `{"slow":true}`), "timed out")
			contains(t, r.callAs(user, "s__work", `{}`), first)

			server.freeze()
			contains(t, r.callAs(user, "s__work", `{}`), "timed out")
			began := time.Now()
			if next := r.callAs(user, "s__work", `{}`); !strings.HasPrefix(next, "session") || next == first {
				t.Errorf("after %s came %s", first, next)
			}
			if took := time.Since(began); took > r.pace.probe+time.Second {
				t.Errorf("replacing it took %v", took)
			}
		})
	}
}

func TestAUsersFailedCallShowsInTheServersHealth(t *testing.T) {
	r, s := plainJSON.start(t, "")
	r.namesFor("ann")
	contains(t, r.callAs("ann", "s__echo", `{"a":1}`), `{"a":1}`)
	s.Close()
	r.callAs("ann", "s__echo", `{}`)
	eventually(t, "it is known to be down, with no probe asked for", func() bool { return r.States()[0].Err != nil })
}
