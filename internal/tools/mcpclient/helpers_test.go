package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// rig is a pool of servers, seen whole, that keeps its warnings.
type rig struct {
	*Pool
	tool.Set
	t        testing.TB
	warnings notes
}

func newRig(t testing.TB, servers ...Server) *rig { return newRigWith(t, Options{}, servers...) }

func newRigWith(t testing.TB, opts Options, servers ...Server) *rig {
	r := &rig{t: t}
	opts.Warn = r.warnings.add
	r.Pool = New(servers, opts)
	r.pace.retry = 20 * time.Millisecond
	var names []string
	for _, s := range servers {
		names = append(names, s.Name)
	}
	r.Set = r.Only(names...)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) names() (names []string) {
	r.t.Helper()
	specs, err := r.List(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	for _, spec := range specs {
		names = append(names, spec.Name)
	}
	return names
}

func (r *rig) has(name string) bool { return slices.Contains(r.names(), name) }

// session returns the first server's.
func (r *rig) session() *session { return r.servers[0].operator.state.Load().session }

// try makes one call outside any run.
func (r *rig) try(name, arguments string) (*tool.Result, error) {
	return r.Call(r.t.Context(), &tool.Call{Name: name, Arguments: json.RawMessage(arguments)})
}

// text makes a call as a run would, to its end, and returns what the model would read.
func (r *rig) text(h *host, name, arguments string) string {
	r.t.Helper()
	result, err := h.finish(r.t.Context(), r, &tool.Call{Name: name, Arguments: json.RawMessage(arguments)})
	if err != nil {
		r.t.Errorf("%s: %v", name, err)
		return ""
	}
	if result.IsError {
		return "error: " + model.TextOf(result.Content)
	}
	return model.TextOf(result.Content)
}

// host is a run whose person always gives the same answer, or declines if it is empty.
type host struct {
	run, answer     string
	delay           time.Duration
	asked, progress notes
}

func (h *host) Ask(ctx context.Context, q tool.Question) (tool.Answer, error) {
	h.asked.add(q.Message + q.URL)
	return tool.Answer{Accepted: h.answer != "", Content: json.RawMessage(h.answer)}, ctxtime.Sleep(ctx, h.delay)
}

// Complete calls the first tool on offer, and otherwise repeats the last message.
func (h *host) Complete(_ context.Context, req *model.Request) (*model.Reply, error) {
	last := req.Messages[len(req.Messages)-1]
	part := model.Text("model heard " + model.TextOf(last.Parts))
	if len(req.Tools) > 0 && last.Role != model.ToolResult {
		part = model.Part{Type: model.CallPart, ID: "1", Name: req.Tools[0].Name, Arguments: json.RawMessage(`{"city":"Oslo"}`)}
	}
	return &model.Reply{Stop: model.StopEnd, Parts: []model.Part{part}}, nil
}

func (h *host) Progress(message string) { h.progress.add(message) }

// finish resumes a call for as long as it is parked.
func (h *host) finish(ctx context.Context, set tool.Set, c *tool.Call) (*tool.Result, error) {
	if h == nil {
		h = new(host)
	}
	c.Host, c.Run = h, h.run
	for {
		result, err := set.Call(ctx, c)
		if err != nil || result.Pending == nil {
			return result, err
		}
		c.Resume = &tool.Resume{State: result.Pending.State, Answers: map[string]tool.Answer{}}
		for _, q := range result.Pending.Questions {
			c.Resume.Answers[q.Key], _ = h.Ask(ctx, q)
		}
	}
}

type notes struct {
	mu   sync.Mutex
	list []string
}

func (n *notes) add(note string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.list = append(n.list, note)
}

func (n *notes) all() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.list)
}

func (n *notes) String() string { return strings.Join(n.all(), "\n") }

func contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("got %.600q, want %q in it", got, want)
		}
	}
}

// eventually waits for what another process, or a timer, brings about.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

// serve runs a program that listens on the port of addr, and returns a function that kills it.
func serve(t testing.TB, addr, program string, args ...string) (kill func()) {
	t.Helper()
	_, port, _ := net.SplitHostPort(addr)
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "PORT="+port)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(kill)
	eventually(t, program+" listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return kill
}

func countConnections(count *atomic.Int32) func(net.Conn, http.ConnState) {
	return func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			count.Add(1)
		}
	}
}

// failure returns the text of a call's error, after checking whether it claims to have had no effect.
func (r *rig) failure(name, arguments string, notStarted bool) string {
	r.t.Helper()
	result, err := r.try(name, arguments)
	if err == nil || errors.Is(err, tool.ErrNotStarted) != notStarted {
		r.t.Fatalf("%s gave %.200v, %v; want an error with ErrNotStarted %v", name, result, err, notStarted)
	}
	return err.Error()
}
