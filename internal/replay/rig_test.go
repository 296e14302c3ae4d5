package replay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// shop looks an order up, refunds it with a manager's leave, and answers in JSON.
// Its server cannot be started, so a replay that tried would fail.
const shop = `version: 1
models:
  m:
    provider: script
    price: {input: 10, output: 10}
    replies:
      - {call: {tool: orders__get, arguments: {id: 1}}, usage: {input_tokens: 1000, output_tokens: 50}}
      - {call: {tool: orders__refund, arguments: {amount: 250}}, usage: {input_tokens: 1000, output_tokens: 50}, delay: 20ms}
      - {text: '{"refunded": 250}', usage: {input_tokens: 1000, output_tokens: 50}}
servers:
  orders: {command: ./absent, env: {KEY: "${ORDERS_KEY_THAT_IS_NOT_SET}"}}
agents:
  support:
    model: m
    instructions: Help the customer.
    tools: [orders__get, orders__refund]
    approve: [{tool: orders__refund, when: args.amount > 100, by: manager}]
    output: {type: object, required: [refunded]}
    limits: {turns: 5}
`

// scripted returns a pack whose one agent plays the replies, and may call every tool of orders.
func scripted(replies string) string {
	return fmt.Sprintf(`version: 1
models: {m: {provider: script, replies: %s}}
servers: {orders: {command: ./absent}}
agents:
  support:
    model: m
    tools: [orders__*]
`, replies)
}

// orders stands in for a pack's servers while a run is recorded, or played live.
type orders struct {
	specs  []tool.Spec
	mu     sync.Mutex
	called []string
	do     map[string]handler // by default a call is echoed
}

type handler func(context.Context, *tool.Call) (*tool.Result, error)

func (o *orders) on(name string, do handler) { o.do[name] = do }

func (o *orders) List(context.Context) ([]tool.Spec, error) { return o.specs, nil }

func (o *orders) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	o.mu.Lock()
	o.called = append(o.called, call.Name)
	o.mu.Unlock()
	if do := o.do[call.Name]; do != nil {
		return do(ctx, call)
	}
	return tool.Text(call.Name + " did " + string(call.Arguments)), nil
}

// rig is a pack in a folder, with a store for real runs of it.
type rig struct {
	testing.TB
	dir, file string
	orders    *orders
	options   app.Options
	store     *memstore.Store
}

func newRig(t testing.TB, pack string) *rig {
	r := &rig{TB: t, dir: t.TempDir(), store: memstore.New(), orders: &orders{
		specs: []tool.Spec{{Name: "orders__get", ReadOnly: true}, {Name: "orders__refund"}},
		do:    map[string]handler{},
	}}
	r.file = filepath.Join(r.dir, "tests", "saved.yaml")
	r.options = app.Options{Path: r.dir, DataDir: t.TempDir()}
	r.options.Tools = func(string, func() (tool.Set, error)) (tool.Set, error) { return r.orders, nil }
	r.write("troupe.yaml", pack)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(name, text string) {
	path := filepath.Join(r.dir, name)
	r.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
}

func (r *rig) read(name string) string {
	data, err := os.ReadFile(filepath.Join(r.dir, name))
	r.must(err)
	return string(data)
}

func (r *rig) saved() string { return r.read("tests/saved.yaml") }

func (r *rig) edit(name, from, to string) {
	r.Helper()
	text := r.read(name)
	contains(r, text, from)
	r.write(name, strings.Replace(text, from, to, 1))
}

func (r *rig) runner() *runner.Runner {
	r.Helper()
	loaded, err := app.Load(r.options)
	r.must(err)
	a := app.New(loaded, r.store)
	r.Cleanup(a.Close)
	return a.Runner
}

// run makes a real run, and gives the decisions in turn.
func (r *rig) run(in runner.Input, decisions ...runner.Decision) *runner.Result {
	r.Helper()
	if in.Agent == "" {
		in.Agent = "support"
	}
	if in.Parts == nil {
		in.Parts = []model.Part{model.Text("Refund order 1.")}
	}
	runs := r.runner()
	result, err := runs.Run(r.Context(), in)
	r.must(err)
	for _, d := range decisions {
		err = runs.Decide(r.Context(), result.Waiting[0], "ops", d)
		r.must(err)
		result, err = runs.Drive(r.Context(), result.ID)
		r.must(err)
	}
	return result
}

var approve = runner.Decision{Approve: true}

func (r *rig) suite(o Options) *Suite {
	r.Helper()
	if o.App = r.options; !o.LiveModel {
		o.App.Models = nil
	}
	suite, err := Open(o)
	r.must(err)
	r.Cleanup(suite.Close)
	return suite
}

// save writes a run as the rig's test, which must then pass without a real call.
func (r *rig) save(run *runner.Result) {
	r.Helper()
	test, err := Record(r.Context(), r.runner().Runs, run.ID)
	r.must(err)
	r.must(r.suite(Options{}).Save(test, r.file))
	r.orders.called = nil
	if result := r.passes(Options{}); result.Status != run.Status || r.orders.called != nil || result.Notes != nil {
		r.Fatalf("a run that was %s replays as %+v, calling %v", run.Status, result, r.orders.called)
	}
}

func (r *rig) passes(o Options) *Result {
	r.Helper()
	result := r.suite(o).Run(r.Context(), r.file)
	if !result.Passed {
		r.Fatalf("%s\n%s", result.Explain(), r.saved())
	}
	return result
}

func (r *rig) fails(o Options, texts ...string) *Result {
	r.Helper()
	result := r.suite(o).Run(r.Context(), r.file)
	if result.Passed {
		r.Fatalf("it passes:\n%s", r.saved())
	}
	contains(r, result.Explain(), texts...)
	return result
}

// savedShop returns a rig with a test of an approved refund.
func savedShop(t testing.TB) *rig {
	t.Helper()
	r := newRig(t, shop)
	r.save(r.run(runner.Input{}, approve))
	return r
}

func contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

// modelFunc is a model written in a test.
type modelFunc struct {
	name     string
	complete func(*model.Request) (*model.Reply, error)
}

func (m modelFunc) Info() model.Info { return model.Info{Name: m.name, Price: &model.Price{}} }

func (m modelFunc) Complete(_ context.Context, req *model.Request) (*model.Reply, error) {
	return m.complete(req)
}

func callPart(name, arguments string) model.Part {
	return model.Part{Type: model.CallPart, Name: name, Arguments: json.RawMessage(arguments)}
}
