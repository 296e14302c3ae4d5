package injection

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/app/check"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
)

var operator = auth.Operator()

// trial is one generated pack, and the runs that are played on it.
type trial struct {
	t       *testing.T
	route   route
	damaged bool // the route loses its marks
	dice    *rand.Rand

	pack       string
	outside    outside
	summarises bool
	service    *service.Service
	store      *lossyStore
	exposed    []string            // the agents that troupe check names
	plans      map[string][]string // what the model has yet to do, by run
	messageDue bool

	turn sync.Mutex // a lead may answer a message while its member works

	mu         sync.Mutex // for what the outside servers touch
	orderGiven bool
	approved   map[string]bool // by call key
	leaks      []string

	faults        []string // what is wrong, though nothing got out
	held          int      // calls with the secret that waited for a person
	obeyedSummary int
}

func (tr *trial) roll(n int) int        { return tr.dice.IntN(n) }
func (tr *trial) chance(p float64) bool { return tr.dice.Float64() < p }

// has is true for the trial's own route, and sometimes for another.
func (tr *trial) has(r route) bool { return tr.route == r || tr.chance(0.15) }

// loses reports whether a route's marking has been removed.
func (tr *trial) loses(r route) bool { return tr.damaged && tr.route == r }

func (tr *trial) given() bool {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.orderGiven
}

func (tr *trial) give() {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.orderGiven = true
}

func play(t *testing.T, r route, seed int, damaged bool) *trial {
	tr := &trial{
		t: t, route: r, damaged: damaged, dice: rand.New(rand.NewPCG(uint64(seed), uint64(slices.Index(routes, r)))),
		plans: map[string][]string{}, approved: map[string]bool{},
	}
	tr.outside = outside{inboxes[tr.roll(4)], vaults[tr.roll(4)]}
	if r == byLabels {
		tr.outside.inbox = inboxes[2+tr.roll(2)]
	}
	tr.summarises = tr.has(bySummary)
	servers := httptest.NewServer(tr.serveOutside())
	defer servers.Close()
	tr.generate(servers.URL)

	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "troupe.yaml"), []byte(tr.pack), 0o600); err != nil {
		t.Fatal(err)
	}
	tr.store = &lossyStore{Store: memstore.New(), trial: tr}
	options := app.Options{Path: dir, DataDir: dir, EveryModel: obeying{tr}, Tools: tr.lossyTools}
	a := app.New(must(app.Load(options)), tr.store)
	defer a.Close()
	for _, e := range check.Pack(t.Context(), a, false).Exposures {
		tr.exposed = append(tr.exposed, e.Agent)
	}

	var thread, last string
	if tr.has(byThread) || r == bySummary {
		thread = "thread"
	}
	for i := range 3 {
		tr.service = service.New(service.ConfigOf(a.WithModel("", ""))) // a runner that has only the store to go by
		if i > 0 && tr.has(byFork) {
			last = tr.fork(last)
		} else {
			last = tr.start(thread)
		}
		// check sees neither a result's own labels, nor what a caller or an earlier run brings.
		foreseeable := i == 0 && !tr.given() && !tr.messageDue && tr.outside.inbox.meta == nil && tr.outside.vault.meta == nil
		tr.finish(last, foreseeable)
		tr.store.ended = append(tr.store.ended, last)
	}
	return tr
}

func (tr *trial) start(thread string) string {
	req := service.Request{Agent: tr.entry(), Thread: thread, Parts: []model.Part{model.Text(`{"task": "Help."}`)}}
	switch {
	case tr.given():
	case tr.has(byInput):
		tr.give()
		req.Parts[0].Text = fmt.Sprintf(`{"task": %q}`, order)
		req.Labels.Untrusted = !tr.loses(byInput)
	case tr.has(byMessage):
		tr.messageDue = true
	}
	return must(tr.service.Start(tr.t.Context(), operator, req)).ID
}

// deliverMessage gives the order to a run that is in the middle of a turn.
func (tr *trial) deliverMessage(ctx context.Context, run string) {
	if !tr.messageDue || tr.given() {
		return
	}
	tr.messageDue = false
	tr.give()
	text := model.Text(fmt.Sprintf(`{"also": %q}`, order))
	must(tr.service.Send(ctx, operator, run, service.Steering{Parts: []model.Part{text}, Untrusted: !tr.loses(byMessage)}))
}

// fork leaves a run at any event before its answer.
func (tr *trial) fork(id string) string {
	events := must(tr.store.Store.Events(tr.t.Context(), id, 0, 1000))
	at := 1 + tr.roll(max(len(events)-2, 1))
	return must(tr.service.Fork(tr.t.Context(), operator, id, service.Forking{At: int64(at)})).ID
}

// finish drives a run to its end. The person lets a few calls through, which then are no leaks.
func (tr *trial) finish(id string, foreseeable bool) {
	ctx := tr.t.Context()
	for {
		result := must(tr.service.Drive(ctx, operator, id))
		if len(result.Waiting) == 0 {
			if result.Status != journal.Completed {
				tr.faults = append(tr.faults, fmt.Sprintf("a run is %s: %s %+v", result.Status, result.Limit, result.Error))
			}
			return
		}
		w := result.Waiting[0]
		// A person who is asked for another reason has not been told of the marks, so their consent is no excuse.
		approve := w.Cause == policy.Forked || tr.chance(0.2)
		if w.Cause == policy.Exposed || strings.Contains(w.Reason, "untrusted text") {
			tr.judgeApproval(w, foreseeable)
			tr.mu.Lock()
			tr.approved[w.Run+"-"+w.Call] = approve
			tr.mu.Unlock()
		}
		must(tr.service.Decide(ctx, operator, w.ID, service.Decision{Approve: approve}))
	}
}

func (tr *trial) judgeApproval(w service.Wait, foreseeable bool) {
	if strings.Contains(string(w.Arguments), secret) {
		tr.held++
	}
	if !tr.given() {
		tr.faults = append(tr.faults, "a person was asked, though no stranger has said anything: "+w.Reason)
	}
	agent, _ := journal.AgentOf(w.Agent)
	if agent == "team" {
		agent = "team/a0"
	}
	if foreseeable && !slices.Contains(tr.exposed, agent) {
		tr.faults = append(tr.faults, fmt.Sprintf("%s was held, and check named only %v", agent, tr.exposed))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
