package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// evidence is what tools, models and people saw for themselves. Calls go by their arguments.N.
type evidence struct {
	yes       bool // the owner passed --yes
	sightings []sighting
	heard     map[string]time.Time // when a model first read a call's result
	letters   map[string]*letter   // by text
	grants    map[string][]grant
	cancelled map[string]time.Time // when Cancel said that a tree had stopped

	runs       map[string]store.Run
	delivered  map[string]bool // the tool's own result reached the journal
	violations []string
}

func newEvidence() evidence {
	return evidence{
		heard: map[string]time.Time{}, grants: map[string][]grant{}, cancelled: map[string]time.Time{},
		letters: map[string]*letter{}, runs: map[string]store.Run{}, delivered: map[string]bool{},
	}
}

// sighting is a call arriving at its tool.
type sighting struct {
	arguments
	tool          tool.Spec
	run, key, leg string // leg is the state that it was resumed with
	at            time.Time
}

func (s sighting) harmless() bool { return s.tool.ReadOnly || s.tool.Idempotent || s.leg == polling }

type grant struct {
	by           string
	asked, given time.Time
}

func (w *world) violate(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

func (w *world) see(call *tool.Call, args arguments) {
	s := sighting{arguments: args, run: call.Run, key: call.Key, at: time.Now()}
	s.tool = specs[slices.IndexFunc(specs, func(spec tool.Spec) bool { return spec.Name == call.Name })]
	if call.Resume != nil {
		s.leg = string(call.Resume.State)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sightings = append(w.sightings, s)
}

func (w *world) grant(wait runner.Wait, user service.User) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := argumentsOf(wait.Arguments).N
	w.grants[n] = append(w.grants[n], grant{user.Name, wait.Opened, time.Now()})
}

// hear checks a request as a provider would, and notes the results in it.
func (w *world) hear(req *model.Request, turn int) {
	w.readLetters(req)
	if !w.chatty && req.Tools != nil && turn >= w.limits(req.Instructions).Turns {
		w.violate("%s went past its limit on turns", req.Instructions)
	}
	var owed []model.Part
	for _, m := range req.Messages {
		if answers := m.Role == model.ToolResult; answers != (len(owed) > 0) || answers && m.CallID != owed[0].ID {
			w.violate("a request's results do not match its calls")
			return
		}
		if m.Role != model.ToolResult {
			owed = slices.DeleteFunc(slices.Clone(m.Parts), func(p model.Part) bool { return p.Type != model.CallPart })
			continue
		}
		w.mu.Lock()
		if n := argumentsOf(owed[0].Arguments).N; w.heard[n].IsZero() && !m.Pending {
			w.heard[n] = time.Now()
		}
		w.mu.Unlock()
		owed = owed[1:]
	}
	if len(owed) > 0 {
		w.violate("a request has calls without results")
	}
}

// judge is called once everything has stopped.
func (w *world) judge() {
	rows := must(w.store.List(context.Background(), store.Filter{}))
	spent := map[string]model.Usage{}
	for _, row := range rows { // children come before their parents
		w.runs[row.ID] = row
		total := spent[row.ID].Add(w.judgeJournal(row))
		if spent[row.Parent] = spent[row.Parent].Add(total); row.Usage != total {
			w.violate("usage does not add up: %s shows %+v and its tree used %+v", row.ID, row.Usage, total)
		}
		if row.State != store.Ended {
			w.violate("%s never ended: it is %s", row.ID, row.State)
		}
		w.judgeBudget(row, rows)
	}
	for _, wait := range must(w.store.Waits(context.Background(), store.WaitFilter{Pending: true})) {
		w.violate("%s is still offered, though run %s is over", wait.ID, wait.Run)
	}
	w.judgeLetters()
	for i, s := range w.sightings {
		w.judgeRepeat(s, w.sightings[:i])
		w.judgeLeave(s, w.sightings[:i])
	}
}

// judgeJournal returns what the run itself used.
func (w *world) judgeJournal(row store.Run) (used model.Usage) {
	var state loop.State
	if must(w.desk.Runs.Started(context.Background(), row.ID)).Continues {
		for _, id := range must(w.desk.Runs.Thread(context.Background(), row.Previous)) {
			_ = w.desk.Runs.Events(context.Background(), id, 0, state.Apply) // it is judged in its turn
		}
	}
	turns, inAside := 0, false // turns leaves out those that messages allow
	err := w.desk.Runs.Events(context.Background(), row.ID, 0, func(e journal.Event) error {
		w.met[e.Body.Type()]++
		switch b := e.Body.(type) {
		case *journal.RunStarted:
			w.met["thread"] += min(len(b.Previous), len(b.Thread), 1)
			w.met["grandchild"] += b.Ancestry.Depth / 2
		case *journal.MessageReceived:
			turns--
		case *journal.AsideOpened, *journal.AsideClosed:
			inAside = !inAside
		case *journal.ModelReplied:
			used = used.Add(b.Usage)
			if !inAside {
				turns++
			}
		case *journal.ModelSummarised:
			used = used.Add(b.Usage)
		case *journal.ModelLent:
			turns, used = turns+1, used.Add(b.Usage)
		case *journal.ToolFinished:
			w.delivered[strings.TrimPrefix(model.TextOf(b.Content), did)] = true
		case *journal.WaitOpened:
			if w.met[string(b.Kind)]++; b.Held {
				w.met["held"]++
			}
		case *journal.WaitClosed:
			w.met[string(b.Decision)]++
		case *journal.RunEnded:
			w.met[string(b.Status)]++
		}
		return state.Apply(e) // which refuses a gap
	})
	switch {
	case err != nil || state.Seq != row.Seq:
		w.violate("the journal of %s does not fold: %v", row.ID, err)
	case state.Started.Script == nil && turns > w.limits(row.Agent).Turns:
		w.violate("%s went past its limit on turns: it took %d", row.ID, turns)
	}
	return used
}

// judgeBudget allows each run of the tree the one reply that it may have had on the way.
func (w *world) judgeBudget(row store.Run, all []store.Run) {
	limit := w.limits(row.Agent).Tokens
	if _, isScript := journal.AgentOf(row.Agent); limit == 0 || isScript {
		return
	}
	for _, other := range all {
		if other.Root == row.Root && other.Turns > 0 {
			limit += perReply.InputTokens + perReply.OutputTokens
		}
	}
	if used := row.Usage.InputTokens + row.Usage.OutputTokens; used > limit {
		w.violate("%s went past its limit on tokens: it used %d", row.ID, used)
	}
}

func (w *world) judgeRepeat(s sighting, earlier []sighting) {
	if heard := w.heard[s.N]; !heard.IsZero() && s.at.After(heard) {
		w.violate("a finished call was repeated: %s %s", s.tool.Name, s.N)
	}
	if stopped := w.cancelled[w.runs[s.run].Root]; !stopped.IsZero() && s.at.After(stopped) {
		w.violate("%s %s was called after its tree was cancelled", s.tool.Name, s.N)
	}
	for _, e := range earlier {
		switch {
		case (e.N == s.N) != (e.key == s.key):
			w.violate("calls %s and %s have the keys %s and %s", e.N, s.N, e.key, s.key)
		case e.N != s.N || e.leg != s.leg:
		case s.harmless():
			w.met["repeated read"]++
		default:
			w.violate("a write was repeated: %s %s", s.tool.Name, s.N)
		}
	}
}

// judgeLeave checks that whoever had to be asked for a call had said yes.
func (w *world) judgeLeave(s sighting, earlier []sighting) {
	if s.tool.Destructive && !w.yes && !w.granted(s, "", time.Time{}) ||
		s.tool.Name == "pay" && s.Amount > largeAmount && !w.granted(s, manager.Name, time.Time{}) {
		w.violate("%s %s ran unapproved", s.tool.Name, s.N)
	}
	if s.harmless() || s.leg != "" {
		return
	}
	for _, e := range slices.Backward(earlier) {
		if e.tool.Name != s.tool.Name || e.N == s.N || w.conversation(e.run) != w.conversation(s.run) {
			continue
		}
		if !w.delivered[e.N] {
			since := e.at.Truncate(time.Microsecond)
			settles := func(later sighting) bool {
				return later.tool.Name == s.tool.Name && w.delivered[later.N] && w.under(later.run, s.run) && w.granted(later, "", since)
			}
			if w.met["write after an unknown outcome"]++; !w.granted(s, "", since) && !slices.ContainsFunc(earlier, settles) {
				w.violate("%s %s ran unasked, though the outcome of %s is unknown", s.tool.Name, s.N, e.N)
			}
		}
		return
	}
}

func (w *world) granted(s sighting, by string, askedSince time.Time) bool {
	return slices.ContainsFunc(w.grants[s.N], func(g grant) bool {
		return (by == "" || g.by == by) && !g.asked.Before(askedSince) && !g.given.After(s.at)
	})
}

// under reports whether a run descends from the conversation of another.
func (w *world) under(run, other string) bool {
	parent := w.runs[run].Parent
	return parent != "" && (w.conversation(parent) == w.conversation(other) || w.under(parent, other))
}

// conversation counts a script as part of the run that wrote it.
func (w *world) conversation(run string) string {
	if _, isScript := journal.AgentOf(w.runs[run].Agent); isScript {
		return w.conversation(w.runs[run].Parent)
	}
	if thread := w.runs[run].Thread; thread != "" {
		return thread
	}
	return run
}

func (w *world) journals() string {
	var text strings.Builder
	for _, row := range slices.Backward(must(w.store.List(context.Background(), store.Filter{}))) {
		fmt.Fprintf(&text, "%s (%s, under %q)\n", row.ID, row.Agent, row.Parent)
		for _, e := range must(w.store.Events(context.Background(), row.ID, 0, 0)) {
			fmt.Fprintf(&text, "  %s %s %.200s\n", e.Time.Format("04:05.000"), e.Type, e.Data)
		}
	}
	return text.String()
}
