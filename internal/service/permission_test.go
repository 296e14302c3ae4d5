package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

var (
	backEnd  = User{Name: "shop", ActsFor: true}
	customer = succeed(backEnd.Customer("42", nil))
	manager  = User{Name: "mia", Roles: []string{"manager"}}
)

func succeed[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// shop is a service whose public agent support refunds under the given rules. Whatever
// a guest is not to see has "hush" in it.
type shop struct {
	*Service
	t     *testing.T
	users chan tool.User // for whom each refund was made
}

func newShop(t *testing.T, rules ...policy.Rule) *shop {
	s := &shop{t: t, users: make(chan tool.User, 100)}
	refund := tool.Func(tool.Spec{Name: "hush_refund"}, func(ctx context.Context, _ struct{ Why string }) (string, error) {
		s.users <- tool.CallOf(ctx).User
		return "hush-result", nil
	})
	call := script.Call{Tool: "hush_refund", Arguments: json.RawMessage(`{"Why":"hush-argument"}`)}
	replies := []script.Reply{{Text: "One moment.", Calls: []script.Call{call}}, {Text: "Done."}}
	m := succeed(script.New(model.Info{Name: "hush-alias"}, replies))
	agents := func(name string) (*runner.Agent, error) {
		if name == "broken" {
			return nil, runner.Invalid("hush-alias needs a key")
		}
		definition := loop.Agent{Name: name, Instructions: "hush-instructions", ToolGlobs: []string{"*"}, Approve: rules}
		return runner.NewAgent(definition, refund, m)
	}
	runs := memstore.New()
	s.Service = New(Config{
		Runner: runner.New(runner.Config{Store: runs, Pack: "hush-pack", Agents: agents, Redactor: redact.New()}),
		Store:  runs, Takes: TakesCalledFor, DataDir: t.TempDir(),
		Agents: []Agent{{Name: "support", Public: true}, {Name: "broken", Public: true}, {Name: "hush-staff"}},
		Users:  []string{"shop", "mia"},
		Models: func(string) ([]model.Model, error) { return []model.Model{m}, nil },
		Export: func(context.Context, string) ([]byte, error) { return []byte("hush-test"), nil },
	})
	t.Cleanup(s.Close)
	return s
}

func message(agent, thread string) Request {
	return Request{Agent: agent, Thread: thread, Parts: []model.Part{model.Text("Refund me.")}}
}

func (s *shop) say(user User, thread string) *Result {
	started := succeed(s.Start(s.t.Context(), user, message("support", thread)))
	return succeed(s.Await(s.t.Context(), user, started.ID))
}

func (s *shop) approve(user User, run *Result) *Result {
	succeed(s.Decide(s.t.Context(), user, run.Waiting[0].ID, Decision{Approve: true, Note: "hush-note"}))
	return succeed(s.Await(s.t.Context(), admin, run.ID))
}

var byManager = policy.Rule{Tool: "hush_refund", By: "manager"}

// attempt calls the service about a customer's two runs: one that a manager has approved, and one that waits for her.
type attempt struct {
	*shop
	ctx           context.Context
	user          User
	done, waiting *Result
}

func (a attempt) wait() string { return a.waiting.Waiting[0].ID }

func gather(read func(visit func(journal.Event) error) error) (events []journal.Event, err error) {
	err = read(func(e journal.Event) error {
		events = append(events, e)
		return nil
	})
	return events, err
}

func page[T any](items []T, _ string, err error) (any, error) {
	if err == nil && len(items) == 0 {
		err = Refuse(NotFound, "none")
	}
	return items, err
}

// permissions says what comes of each call for: the customer, another customer, another back end's
// customer of the same name, their back end, the manager, and an admin.
var permissions = []struct {
	method string
	want   string // "." for success, "-" for not found, "x" for forbidden
	call   func(a attempt) (any, error)
}{
	{"Agents", "......", func(a attempt) (any, error) { return a.Agents(a.user), nil }},
	{"Agent", "---...", func(a attempt) (any, error) { return a.Agent(a.user, "hush-staff") }},
	{"Start", "......", func(a attempt) (any, error) { return a.Start(a.ctx, a.user, message("support", "")) }},
	{"Start", "---...", func(a attempt) (any, error) { return a.Start(a.ctx, a.user, message("hush-staff", "")) }},
	{"Start", "xxx...", func(a attempt) (any, error) {
		req := message("support", "")
		req.Limits.Turns = 1
		return a.Start(a.ctx, a.user, req)
	}},
	{"Hold", "......", func(a attempt) (any, error) {
		_, _, err := a.Hold(a.ctx, a.user)
		return nil, err
	}},
	{"Run", "xxxxxx", func(a attempt) (any, error) { return a.Run(a.ctx, a.user, message("support", "")) }},
	{"Begin", "xxxxxx", func(a attempt) (any, error) {
		drive, err := a.Begin(a.ctx, a.user, message("support", ""))
		if err != nil {
			return nil, err
		}
		return drive()
	}},
	{"Resume", "x---xx", func(a attempt) (any, error) {
		return a.Resume(a.ctx, a.user, a.waiting.ID, Resumption{Move: true})
	}},
	{"Drive", "xxxxxx", func(a attempt) (any, error) { return a.Drive(a.ctx, a.user, a.done.ID) }},
	{"Complete", "xxx...", func(a attempt) (any, error) {
		asked := model.Request{Messages: []*model.Message{{Role: model.User, Parts: []model.Part{model.Text("hi")}}}}
		return a.Complete(a.ctx, a.user, "hush-alias", Question{Request: asked})
	}},
	{"Result", ".---..", func(a attempt) (any, error) { return a.Result(a.ctx, a.user, a.waiting.ID) }},
	{"Await", ".---..", func(a attempt) (any, error) { return a.Await(a.ctx, a.user, a.done.ID) }},
	{"Until", ".---..", func(a attempt) (seen any, err error) {
		_, err = a.Until(a.ctx, a.user, a.waiting.ID, func(run *Result) bool { seen = run; return true })
		return seen, err
	}},
	{"Runs", ".---..", func(a attempt) (any, error) { return page(a.Runs(a.ctx, a.user, RunQuery{})) }},
	{"Runs", ".---..", func(a attempt) (any, error) { return page(a.Runs(a.ctx, a.user, RunQuery{Root: a.done.ID})) }},
	{"Events", ".---..", func(a attempt) (any, error) {
		return gather(func(visit func(journal.Event) error) error { return a.Events(a.ctx, a.user, a.done.ID, 0, visit) })
	}},
	{"Follow", ".---..", func(a attempt) (any, error) {
		return gather(func(visit func(journal.Event) error) error { return a.Follow(a.ctx, a.user, a.done.ID, 0, visit) })
	}},
	{"Play", ".---..", func(a attempt) (any, error) {
		feed := a.Feed(a.done.ID)
		defer feed.Close()
		feed.hear(Delta{Text: "hush-thought", Thinking: true})
		feed.hear(Delta{Text: "hush-progress", Call: "1.1"})
		var heard []any
		err := feed.Play(a.ctx, a.user, 0,
			func(e journal.Event) error { heard = append(heard, e); return nil },
			func(d Delta) error { heard = append(heard, d); return nil })
		return heard, err
	}},
	{"Observe", ".---..", func(a attempt) (any, error) {
		heard := make(chan journal.Event, 100)
		stop, err := a.Observe(a.ctx, a.user, a.waiting.ID, Observer{Event: func(e journal.Event) { heard <- e }})
		if err != nil {
			return nil, err
		}
		defer stop()
		a.approve(manager, a.waiting)
		events := []journal.Event{<-heard}
		for events[len(events)-1].Body.Type() != "run.ended" {
			events = append(events, <-heard)
		}
		return events, nil
	}},
	{"Origin", "xxx-..", func(a attempt) (any, error) { return a.Origin(a.ctx, a.user, a.done.ID) }},
	{"Export", "xxx-x.", func(a attempt) (any, error) { return a.Export(a.ctx, a.user, a.done.ID) }},
	{"Fork", "xxx-x.", func(a attempt) (any, error) { return a.Fork(a.ctx, a.user, a.done.ID, Forking{At: 1}) }},
	{"Cancel", ".---x.", func(a attempt) (any, error) { return a.Cancel(a.ctx, a.user, a.waiting.ID) }},
	{"Send", ".---x.", func(a attempt) (any, error) {
		return a.Send(a.ctx, a.user, a.waiting.ID, Steering{Parts: []model.Part{model.Text("Any news?")}})
	}},
	{"Send", ".---x.", func(a attempt) (any, error) { return a.Send(a.ctx, a.user, a.waiting.ID, Steering{Withdraw: true}) }},
	{"Say", ".-----", func(a attempt) (any, error) {
		req := message("support", "waiting")
		req.IdempotencyKey = "k"
		started, err := a.Say(a.ctx, a.user, req)
		if err == nil && started.ID != a.waiting.ID { // it is their own thread of that name
			err = noRun(a.waiting.ID)
		}
		return started, err
	}},
	{"Abandon", ".---x.", func(a attempt) (any, error) { return nil, a.Abandon(a.ctx, a.user, a.waiting.ID) }},
	{"Resume", ".---x.", func(a attempt) (any, error) {
		_, err := a.Resume(a.ctx, a.user, a.done.ID, Resumption{})
		if errors.Is(err, ErrFinished) {
			return err.Error(), nil
		}
		return nil, err
	}},
	{"Waits", "----..", func(a attempt) (any, error) { return page(a.Waits(a.ctx, a.user, WaitQuery{Among: AmongAll})) }},
	{"Wait", ".---..", func(a attempt) (any, error) { return a.Wait(a.ctx, a.user, a.wait()) }},
	{"AnswerTo", "xxx-..", func(a attempt) (any, error) { return a.AnswerTo(a.ctx, a.user, a.wait()) }},
	{"Decide", "x---..", func(a attempt) (any, error) { return a.Decide(a.ctx, a.user, a.wait(), Decision{Approve: true}) }},
	{"OwedRequest", "xxxxx?", func(a attempt) (any, error) { return a.OwedRequest(a.ctx, a.user, owedByCaller(a)) }},
	{"Supply", "xxxxx?", func(a attempt) (any, error) {
		return nil, a.Supply(a.ctx, a.user, owedByCaller(a), new(model.Reply), nil)
	}},
	{"Threads", ".-----", func(a attempt) (any, error) { return page(a.Threads(a.ctx, a.user, "", Page{})) }},
	{"Threads", ".-----", func(a attempt) (any, error) { return page(a.Threads(a.ctx, a.user, "REFUND done", Page{})) }},
	{"Threads", "------", func(a attempt) (any, error) { return page(a.Threads(a.ctx, a.user, "hush", Page{})) }},
	{"Runs", ".---x.", func(a attempt) (any, error) { return page(a.Runs(a.ctx, a.user, RunQuery{ThreadOf: a.done.ID})) }},
	{"Runs", ".---..", func(a attempt) (any, error) { return page(a.Runs(a.ctx, a.user, RunQuery{Words: "refund"})) }},
	{"Review", "xxx-..", func(a attempt) (any, error) { return a.Review(a.ctx, a.user, a.wait()) }},
	{"Outcome", "xxx-..", func(a attempt) (any, error) { return a.Outcome(a.ctx, a.user, a.wait()) }},
	{"Actions", "xxx-..", func(a attempt) (any, error) { return a.Actions(a.ctx, a.user, a.done.ID) }},
	{"Transcript", ".-----", func(a attempt) (any, error) { return a.Transcript(a.ctx, a.user, "done", Page{}) }},
	{"DeleteThread", ".-----", func(a attempt) (any, error) { return a.DeleteThread(a.ctx, a.user, "done") }},
	{"IDOfKey", ".-----", func(a attempt) (any, error) {
		req := message("support", "")
		req.IdempotencyKey = "key"
		succeed(a.Start(a.ctx, customer, req))
		return a.Result(a.ctx, a.user, a.IDOfKey(a.user, "key"))
	}},
	{"Login", ".-----", func(a attempt) (any, error) { return a.Login(a.ctx, a.user, a.linkOf(customer), "browser") }},
	{"BeginLogin", ".-----", func(a attempt) (any, error) {
		return a.BeginLogin(a.ctx, a.user, a.linkOf(customer), "browser")
	}},
	{"Spending", "xxx...", func(a attempt) (any, error) { return a.Spending(a.ctx, a.user, SpendingQuery{}) }},
	{"Batches", "xxx--.", func(a attempt) (any, error) {
		if _, _, err := a.BeginBatch(a.ctx, User{Operator: true}, StoredBatch{}, nil); err != nil {
			return nil, err
		}
		return page(a.Batches(a.ctx, a.user, Page{}))
	}},
	{"Batch", "xxx--.", func(a attempt) (any, error) {
		begun, _, err := a.BeginBatch(a.ctx, User{Operator: true}, StoredBatch{}, nil)
		return a.Batch(a.ctx, a.user, succeed(begun, err).ID)
	}},
	{"BeginBatch", "xxxxxx", func(a attempt) (any, error) {
		begun, _, err := a.BeginBatch(a.ctx, a.user, StoredBatch{}, nil)
		return begun, err
	}},
	{"ReportBatch", "xxxxxx", func(a attempt) (any, error) { return nil, a.ReportBatch(a.ctx, a.user, StoredBatch{}) }},
	{"KeepRow", "xxxxxx", func(a attempt) (any, error) { return nil, a.KeepRow(a.ctx, a.user, "b", "k", 1) }},
	{"KeptRow", "xxxxxx", func(a attempt) (any, error) { return a.KeptRow(a.ctx, a.user, "b", "k", new(int)) }},
	{"RowKeys", "xxxxxx", func(a attempt) (any, error) { return a.RowKeys(a.ctx, a.user, "b") }},
	{"CheckInput", "xxxxxx", func(a attempt) (any, error) { return nil, a.CheckInput(a.user, Request{}) }},
	{"LimitsOf", "xxxxxx", func(a attempt) (any, error) { return a.LimitsOf(a.user, Request{}) }},
	{"Prunable", "xxxxxx", func(a attempt) (any, error) { return a.Prunable(a.ctx, a.user, time.Now()) }},
	{"Prune", "xxxxxx", func(a attempt) (any, error) { return a.Prune(a.ctx, a.user, new(Prunable)) }},
	{"FindUser", "xxxxxx", func(a attempt) (any, error) { return a.FindUser(a.ctx, a.user, "42") }},
	{"Forget", "xxxxxx", func(a attempt) (any, error) { return a.Forget(a.ctx, a.user, customer.Name) }},
	{"OnBehalf", ".-----", func(a attempt) (any, error) {
		a.user.Delegated = true
		return a.Result(a.ctx, succeed(a.OnBehalf(a.user, EndUser{Name: "42", Via: "shop"})), a.done.ID)
	}},
}

func owedByCaller(a attempt) Wait {
	w := a.waiting.Waiting[0]
	w.Kind = journal.Completion
	return w
}

func TestWhoMayDoWhat(t *testing.T) {
	partner := User{Name: "partner", ActsFor: true}
	users := []User{
		customer, succeed(backEnd.Customer("43", nil)), succeed(partner.Customer("42", nil)), backEnd, manager, admin,
	}
	hidden := regexp.MustCompile(`hush[-_]|\bmia\b`) // and not letters that fall together in a random ID
	marks := map[Code]byte{NotFound: '-', AgentNotFound: '-', Forbidden: 'x'}
	for _, p := range permissions {
		for i, user := range users {
			if p.want[i] == '?' { // allowed, but this run has no such wait
				continue
			}
			s := newShop(t, byManager)
			done := s.approve(manager, s.say(customer, "done"))
			got, err := p.call(attempt{s, t.Context(), user, done, s.say(customer, "waiting")})
			if mark := marks[CodeOf(err)]; err == nil && p.want[i] != '.' || err != nil && mark != p.want[i] {
				t.Errorf("%s by %s: got %v, want %q", p.method, user.Name, err, p.want[i])
			}
			// An error may repeat the name that the caller gave.
			shown := string(succeed(json.Marshal(got))) + strings.ReplaceAll(fmt.Sprint(err), `agent "hush-staff"`, "")
			if user.Guest && hidden.MatchString(shown) {
				t.Errorf("%s shows a guest %s", p.method, shown)
			}
		}
	}
}

func TestEachMethodThatTakesAUserIsInTheTable(t *testing.T) {
	listed := map[string]bool{}
	for _, p := range permissions {
		listed[p.method] = true
	}
	for _, receiver := range []reflect.Type{reflect.TypeFor[*Service](), reflect.TypeFor[*Feed]()} {
		for method := range receiver.Methods() {
			if slices.Contains(slices.Collect(method.Type.Ins()), reflect.TypeFor[User]()) && !listed[method.Name] {
				t.Errorf("add %s to permissions, to say what it gives a guest", method.Name)
			}
		}
	}
}

func TestOnlyAnAdminReadsAnEvaluationsRunAndNobodyChangesIt(t *testing.T) {
	s := newShop(t, byManager)
	config := s.config
	config.Runner = runner.New(runner.Config{
		Store: config.Store, Pack: s.Pack() + store.EvaluationSuffix, Agents: s.runner.Agents,
	})
	evaluation := &shop{Service: New(config), t: t}
	defer evaluation.Close()
	run := evaluation.say(customer, "")

	ctx := t.Context()
	listed, _, err := s.Runs(ctx, admin, RunQuery{Root: run.ID})
	can := succeed(s.Actions(ctx, admin, run.ID))
	if err != nil || len(listed) != 1 || can.Cancel || len(can.Decide) > 0 {
		t.Errorf("an admin gets %v, %v and %+v", listed, err, can)
	}
	failure := func(_ any, err error) error { return err }
	for i, err := range []error{
		failure(s.Result(ctx, customer, run.ID)),
		failure(s.Result(ctx, manager, run.ID)),
		failure(s.Cancel(ctx, admin, run.ID)),
		failure(s.Resume(ctx, admin, run.ID, Resumption{})),
		failure(s.Fork(ctx, admin, run.ID, Forking{At: 1})),
		failure(s.Send(ctx, admin, run.ID, Steering{Withdraw: true})),
		failure(s.Decide(ctx, admin, run.Waiting[0].ID, Decision{Approve: true})),
	} {
		if CodeOf(err) != NotFound {
			t.Errorf("attempt %d gave %v", i, err)
		}
	}
}

func TestAGuestIsToldNothingOfABrokenPack(t *testing.T) {
	s := newShop(t)
	_, err := s.Start(t.Context(), customer, message("broken", ""))
	if err == nil || strings.Contains(err.Error(), "hush") || CodeOf(err) != "" || !strings.Contains(Reveal(err).Error(), "hush") {
		t.Errorf("got %v, with the code %q", err, CodeOf(err))
	}
	_, err = s.Start(t.Context(), customer, message("support", "two\nlines"))
	if CodeOf(err) != Invalid || !strings.Contains(err.Error(), "one line") {
		t.Errorf("their own mistake gave %v", err)
	}
}

func TestAGuestConfirmsOnlyWhatARuleGivesThem(t *testing.T) {
	cannotJudge := policy.Rule{Tool: "hush_refund", When: succeed(policy.NewCondition("args.Why > 1"))}
	s := newShop(t, cannotJudge, policy.Rule{Tool: "hush_refund", By: RoleGuest})
	run := s.say(customer, "")
	if w := run.Waiting[0]; w.Tool != "hush_refund" || w.Arguments == nil {
		t.Errorf("they are to confirm %+v", w)
	}
	edit := Decision{Approve: true, Arguments: json.RawMessage(`{"Why":"more"}`)}
	if _, err := s.Decide(t.Context(), customer, run.Waiting[0].ID, edit); CodeOf(err) != Forbidden {
		t.Errorf("their edit gave %v", err)
	}
	run = s.approve(customer, run)
	if len(run.Waiting) != 1 || run.Waiting[0].Role != "" {
		t.Fatalf("their word covered the rule that names no role: %+v", run)
	}
	if _, err := s.Decide(t.Context(), customer, run.Waiting[0].ID, Decision{Approve: true}); CodeOf(err) != Forbidden {
		t.Errorf("approving their own call gave %v", err)
	}
	if run = s.approve(admin, run); run.Status != journal.Completed {
		t.Errorf("after an admin's approval it is %s", run.Status)
	}
}

func TestARunKeepsItsUserAndAForkHasItsMakers(t *testing.T) {
	s := newShop(t, byManager)
	run := s.approve(manager, s.say(customer, "t"))
	if got := <-s.users; got.ID != "via:shop:42" || got.Name != "42" || got.Via != "shop" || len(got.Roles) > 0 {
		t.Errorf("after the manager's approval the tool was called for %+v", got)
	}
	fork := succeed(s.Fork(t.Context(), admin, run.ID, Forking{At: 1, Owner: "someone else"}))
	s.approve(manager, succeed(s.Await(t.Context(), admin, fork.ID)))
	if got := <-s.users; got.ID != admin.Name || !slices.Equal(got.Roles, admin.Roles) {
		t.Errorf("in the fork the tool was called for %+v", got)
	}
	if _, err := s.Result(t.Context(), customer, fork.ID); CodeOf(err) != NotFound {
		t.Errorf("the customer's look at the fork gave %v", err)
	}

	if _, err := s.DeleteThread(t.Context(), customer, "t"); CodeOf(err) != ThreadBusy {
		t.Errorf("deleting what the fork reads gave %v", err)
	}
	kept := s.say(manager, "t")
	s.say(customer, "unfinished")
	if gone := succeed(s.Forget(t.Context(), User{Operator: true}, customer.Name)); gone.Runs != 3 {
		t.Errorf("forgetting the customer removed %+v", gone)
	}
	if left, _, _ := s.Runs(t.Context(), admin, RunQuery{}); len(left) != 1 || left[0].ID != kept.ID {
		t.Errorf("%d runs are left", len(left))
	}
}

func TestANarrowedUserReachesOnlyWhatIsListed(t *testing.T) {
	s := newShop(t)
	narrow := User{Name: "bot", ActsFor: true, Agents: []string{"hush-staff"}, Models: []string{}}
	if _, err := s.Start(t.Context(), narrow, message("support", "")); CodeOf(err) != AgentNotFound {
		t.Errorf("starting another agent gave %v", err)
	}
	if _, err := s.Complete(t.Context(), narrow, "hush-alias", Question{}); CodeOf(err) != Forbidden {
		t.Errorf("asking a model gave %v", err)
	}
	succeed(s.Start(t.Context(), narrow, message("", "")))
	if agents := s.Agents(succeed(narrow.Customer("42", nil))); len(agents) > 0 {
		t.Errorf("its customer reaches %v", agents)
	}
}

func TestAnMCPCallersWordNamesAUserOnlyIfItActsForOthers(t *testing.T) {
	s := newShop(t)
	for _, c := range []struct {
		caller User
		name   string // that a tool sees
	}{{backEnd, "7"}, {manager, "mia"}, {customer, "42"}} {
		c.caller.Delegated = true
		seven := succeed(s.OnBehalf(c.caller, EndUser{Name: "7", Via: "site"}))
		eight := succeed(s.OnBehalf(c.caller, EndUser{Name: "8", Via: "site"}))
		first := s.say(seven, "t")
		if got := <-s.users; got.Name != c.name || !seven.Guest {
			t.Errorf("through %s the tool saw %+v, and guest is %t", c.caller.Name, got, seven.Guest)
		}
		for user, want := range map[*User]string{&eight: "", &seven: first.ID} {
			if got := succeed(s.runs.Started(t.Context(), s.say(*user, "t").ID)).Previous; got != want {
				t.Errorf("through %s a thread went on from %q, want %q", c.caller.Name, got, want)
			}
			<-s.users
		}
	}
}

func TestThreadsAreListedOnceAndReadAPageAtATime(t *testing.T) {
	s := newShop(t)
	for _, thread := range []string{"a", "b", "", "a", "c", "b", "a"} {
		s.say(customer, thread)
	}
	var names []string
	for p := (Page{Size: 1}); len(names) == 0 || p.Cursor != ""; {
		threads, next, err := s.Threads(t.Context(), customer, "", p)
		if err != nil || len(threads) != 1 {
			t.Fatal(threads, err)
		}
		names, p.Cursor = append(names, threads[0].Name), next
	}
	if !slices.Equal(names, []string{"a", "b", "c"}) {
		t.Errorf("the threads are %v", names)
	}

	latest := succeed(s.Transcript(t.Context(), customer, "a", Page{Size: 2}))
	first := succeed(s.Transcript(t.Context(), customer, "a", Page{Size: 2, Cursor: latest.Earlier}))
	var said []string
	for _, m := range first.Messages {
		said = append(said, string(m.Role)+": "+m.Content)
	}
	want := []string{"user: Refund me.", "assistant: One moment.", "assistant: Done."}
	if len(latest.Messages) != 6 || !slices.Equal(said, want) || first.Earlier != "" {
		t.Errorf("the latest page has %d messages, and the first %q", len(latest.Messages), said)
	}
}
