package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/catalogue"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Options says which pack to test, and how. With none of the flags set, nothing real is touched.
type Options struct {
	App app.Options

	LiveModel   bool // the pack's models write the replies, and only Expect judges them
	LiveTools   bool // the pack's servers answer the calls that only read
	AllowWrites bool // and the others too
	Update      bool // a test that differs is rewritten

	// Records holds the logins and memories of live servers, and the ledger that pays for live models.
	// No run is stored in it.
	Records store.Store
}

// Suite plays tests under one pack. It is safe for concurrent use.
type Suite struct {
	Options
	app *app.App
}

// Open loads the pack.
func Open(o Options) (*Suite, error) {
	s := &Suite{Options: o}
	s.App.Redactor = cmp.Or(s.App.Redactor, redact.New())
	s.App.Replay = true
	if !o.LiveModel {
		s.App.EditPack = s.forgiveUnset
		s.App.Models = func(name string, own func() ([]model.Model, error)) ([]model.Model, error) {
			if team := s.app.Pack.Teams[name]; team != nil && len(team.Steps) > 0 {
				return own()
			}
			return []model.Model{&recordedModel{}}, nil
		}
	}
	if !o.LiveTools {
		s.App.Tools = func(name string, own func() (tool.Set, error)) (tool.Set, error) {
			if o.App.Tools != nil {
				return newLazyTools(func() (tool.Set, error) { return o.App.Tools(name, own) }), nil
			}
			return newLazyTools(own), nil
		}
	}
	loaded, err := app.Load(s.App)
	if err != nil {
		return nil, err
	}
	if s.Records == nil {
		s.Records = memstore.New()
	}
	s.app = app.New(loaded, s.Records)
	if o.LiveModel && o.App.Model != "" && o.App.Endpoint == "" {
		if _, err := s.app.Models(o.App.Model); err != nil { // once, and not for each test
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// forgiveUnset lets agents replay with nothing in place of the variables that they lack.
func (s *Suite) forgiveUnset(p *pack.Pack) {
	var unset pack.Problems
	for _, agent := range p.Agents {
		unset = append(unset, agent.Unset...)
		agent.Unset = nil
	}
	for _, team := range p.Teams {
		unset = append(unset, team.Unset...)
		team.Unset = nil
	}
	if unset != nil && s.App.Warn != nil {
		s.App.Warn(fmt.Sprintf("%v; the tests run without it", unset.Sorted()))
	}
}

// Close stops the servers.
func (s *Suite) Close() { s.app.Close() }

// Dir returns the folder of the pack's tests.
func (s *Suite) Dir() string { return filepath.Join(s.app.Pack.Dir, "tests") }

// runsName is the Pack of the played runs. It has live ones paid for as an evaluation's are.
func (s *Suite) runsName() string { return s.app.Pack.Name + store.EvaluationSuffix }

// price returns what the pack says that an agent's model, or its fallback, costs. It is nil if the pack does not say.
func (s *Suite) price(name, fallback string) *model.Price {
	p := s.app.Pack
	if team, member, _ := strings.Cut(name, "/"); p.Teams[team] != nil {
		name = cmp.Or(member, p.Teams[team].Lead)
	}
	if m := p.Models[cmp.Or(fallback, cmp.Or(p.Agents[name], &pack.Agent{}).Model)]; m != nil && m.Price != nil {
		// The built-in catalogue gives the ratios, so that a test costs the same on every machine.
		var builtIn *catalogue.Catalogue
		return builtIn.Price(m.Provider, m.Model, m.Price.Rates())
	}
	return nil
}

// Save writes a test that Record returned.
func (s *Suite) Save(t *Test, path string) error {
	t.markMadeUp(s.app)
	return t.Write(path, s.App.Redactor)
}

// Export returns the file that Record and Save would make of one of a pack's runs.
func Export(ctx context.Context, a *app.App, id string) ([]byte, error) {
	t, err := Record(ctx, a.Runner.Runs, id)
	if err != nil {
		return nil, err
	}
	t.markMadeUp(a)
	return t.encode("", a.Runner.Redactor)
}

// markMadeUp marks the refused calls whose tool the agent may call, but no server had. The other
// refused calls were forbidden by the pack, and the test checks that they still are.
func (t *Test) markMadeUp(a *app.App) {
	for run, c := range t.allCalls() {
		if c.Outcome != refused || c.offered {
			continue
		}
		agent, err := a.Runner.Agents(run.Agent)
		if err == nil && !agent.ReadOnly && len(policy.Select(agent.ToolGlobs, []tool.Spec{{Name: c.Tool}})) > 0 {
			c.Outcome = noSuchTool
		}
	}
}

// Result is how one playing of a test went.
type Result struct {
	File   string `json:"file"`
	Case   string `json:"case,omitempty"` // in a data set
	Model  string `json:"model,omitempty"`
	Passed bool   `json:"passed"`
	// Invalid says that the file is no test.
	Invalid     bool          `json:"invalid,omitempty"`
	Updated     bool          `json:"updated,omitempty"`
	Differences []*Difference `json:"differences,omitempty"`
	// Notes say what may matter but cannot be judged.
	Notes []string `json:"notes,omitempty"`
	Score *Score   `json:"judge,omitempty"`
	// Refusal is what a budget said when it stopped the playing, which then says nothing of the test.
	Refusal string `json:"-"`

	Status   journal.Status `json:"status,omitempty"`
	Turns    int            `json:"turns"`
	Usage    model.Usage    `json:"usage"`
	Duration journal.Millis `json:"duration_ms"`
}

// Run plays the test in a file.
func (s *Suite) Run(ctx context.Context, path string) *Result {
	began := time.Now()
	result := &Result{File: path, Model: s.App.Model}
	var problems pack.Problems
	if t, err := Read(path); errors.As(err, &problems) {
		result.Invalid = true
		for _, p := range problems {
			result.Differences = append(result.Differences, &Difference{Line: p.Position.Line, Message: p.Message})
		}
	} else if err = s.play(ctx, t, result); err != nil {
		result.Differences = append(result.Differences, &Difference{Message: s.App.Redactor.String(err.Error())})
	}
	result.Passed, result.Duration = len(result.Differences) == 0 && result.Refusal == "", journal.Since(began)
	return result
}

// play plays a test, judges it and settles its bill.
func (s *Suite) play(ctx context.Context, t *Test, result *Result) error {
	pb := &playback{suite: s, test: t, store: memstore.New(), runs: map[string]*playedRun{}}
	pb.bill = &bill{ledger: s.Records, holds: map[string]billedHold{}}
	err := s.judge(ctx, pb, result)
	refusal, billErr := pb.bill.close(ctx)
	if exceeded, ok := errors.AsType[*budget.ExceededError](err); ok {
		refusal = exceeded.Error()
	}
	result.Refusal = refusal
	return errors.Join(err, billErr)
}

func (s *Suite) judge(ctx context.Context, pb *playback, result *Result) error {
	t := pb.test
	id, err := pb.play(ctx)
	if err != nil {
		return err
	}
	now, err := Record(ctx, runner.NewReader(pb.store, ""), id)
	if err != nil {
		return err
	}
	result.Status, result.Turns, result.Usage, result.Notes = now.result.Status, now.result.Turns, now.result.Usage, pb.notes

	var first *Difference
	if !s.LiveModel || len(now.Earlier) < len(t.Earlier) {
		first = firstDifference(t, now)
	}
	expect := t.Expect
	if s.LiveModel && expect.Status == journal.Cancelled && result.Status != journal.Cancelled {
		expect = Expect{Position: expect.Position, Calls: expect.Calls, AnyOrder: expect.AnyOrder, NotCalled: expect.NotCalled}
		result.Notes = append(result.Notes, "the recorded run was cancelled and this one was not, so only its calls are compared")
	}
	result.Differences = []*Difference{first}
	if first == nil {
		result.Differences = expect.check(&now.Run)
	}
	var drift []string
	if s.LiveModel {
		result.Differences = append(pb.unofferedTools(now), result.Differences...)
		result.Notes = append(result.Notes, expect.Notes(now)...)
		err = pb.score(ctx, &expect, now, result)
	} else {
		drift = append(changedInstructions(t, now), changedTools(t, now, s.LiveTools)...)
	}
	if expect.Judge != nil && !s.LiveModel {
		result.Notes = append(result.Notes, "the judge is a model, so only --live-model asks it")
	}
	if s.Update && len(result.Differences)+len(drift) > 0 {
		err = pb.update(now, result)
	}
	if !result.Updated {
		result.Notes = append(result.Notes, drift...)
	}
	for _, fault := range pb.faults {
		result.Differences = append(result.Differences, &Difference{Message: fault})
	}
	return err
}

// unofferedTools finds the expectations about a tool that neither the test nor its playing has.
func (pb *playback) unofferedTools(now *Test) (found []*Difference) {
	names := slices.Clone(pb.members)
	for _, t := range slices.Concat(pb.test.Tools, now.Tools) {
		names = append(names, t.Name)
	}
	for _, c := range pb.test.allCalls() {
		names = append(names, c.Tool)
	}
	for _, p := range pb.test.Expect.Unoffered(names) {
		message := "the test has no tool " + p.Tool + ", so the model could not call it: " +
			"mend the name, or list the tool under tools"
		found = append(found, differ(p.Position, message, "", ""))
	}
	return found
}

// score has a model judge a playing, if the test asks for that.
func (pb *playback) score(ctx context.Context, expect *Expect, now *Test, result *Result) error {
	input := expect.JudgeInput(now)
	if input == nil {
		return nil
	}
	s := pb.suite
	r := pb.paidRunner(runner.Config{Store: memstore.New(), Pack: s.runsName(), Redactor: s.App.Redactor, Agents: s.app.Agent})
	judged, err := r.Run(ctx, runner.Input{Agent: expect.Judge.Agent(), Parts: input})
	if err != nil {
		return err
	}
	score, missed := expect.Judge.Read(judged)
	result.Score, result.Differences = score, append(result.Differences, missed...)
	if missed == nil {
		result.Notes = append(result.Notes, score.String())
	}
	return nil
}

func changedInstructions(was, now *Test) (notes []string) {
	for _, agent := range slices.Sorted(maps.Keys(now.Instructions)) {
		if text, recorded := was.Instructions[agent]; recorded && text != now.Instructions[agent] {
			notes = append(notes, fmt.Sprintf("the instructions of %s have changed since the recording. "+
				"Replay cannot judge that: try --live-model, then --update", agent))
		}
	}
	return notes
}

func changedTools(was, now *Test, live bool) (notes []string) {
	for _, t := range now.Tools {
		i := slices.IndexFunc(was.Tools, func(old Tool) bool { return old.Name == t.Name })
		if !live || i < 0 {
			continue
		}
		old := was.Tools[i]
		if old.Description != t.Description || old.Input != nil && !old.Input.equals(t.Input) {
			notes = append(notes, fmt.Sprintf("the description or the schema of %s has changed since the recording", t.Name))
		}
	}
	return notes
}

// update rewrites the playback's test as it has just gone.
func (pb *playback) update(now *Test, result *Result) error {
	was := pb.test
	if pb.gap || len(now.Earlier) < len(was.Earlier) {
		result.Notes = append(result.Notes, "it was not updated, because the run now needs more than was recorded: "+
			"edit the test, or save a new run")
		return nil
	}
	now.Description, now.Expect = was.Description, was.Expect.refreshed(&now.Run)
	for run, c := range now.allCalls() {
		old := pb.playedCall(run.result.ID, c.id).Call
		if old == nil {
			continue
		}
		c.Varies = old.Varies
		if pb.suite.LiveTools && old.outcome() == returned && c.outcome() != returned {
			result.Notes = append(result.Notes, "it was not updated, because "+c.Tool+" gave no result to keep: "+
				"see to its server, or save a new run")
			return nil
		}
	}
	if !pb.suite.LiveTools { // no server was asked, so the recorded listing stands
		now.Tools, now.ServerInstructions = was.Tools, was.ServerInstructions
	}
	if err := pb.suite.Save(now, result.File); err != nil {
		return err
	}
	result.Updated, result.Differences = true, now.Expect.check(&now.Run)
	return nil
}
