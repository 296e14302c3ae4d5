package loop

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// advanceTurn leads up to the next model call.
func (s *State) advanceTurn(w *World) Action {
	if end := s.Exhausted(w); end != nil {
		if ask, ok := s.askForAccount(w, end); ok {
			return ask
		}
		return Record{end}
	}
	if plan := s.compaction(w); plan != nil {
		return s.compact(w, plan)
	}
	if s.attempts.last != nil {
		return Record{s.recover(w)}
	}
	return AskModel{
		Model:   s.CurrentModel(w.Agent),
		Request: s.Request(w),
		Timeout: s.timeLeft(w.Agent),
		bytes:   s.window.Bytes(s.frame(w)),
	}
}

// CurrentModel returns the index of the model that the run is using.
func (s *State) CurrentModel(a *Agent) int {
	return max(0, slices.IndexFunc(a.Models, func(m model.Info) bool { return m.Name == s.attempts.model }))
}

// Request derives the next request from the journal.
func (s *State) Request(w *World) *model.Request {
	f := s.frame(w)
	req := &model.Request{
		Instructions: s.servers.below(s.instructions),
		Messages:     s.window.Conversation(f),
		Tools:        s.shownTools(f),
		Temperature:  w.Agent.Temperature,
		MaxTokens:    s.Limits(w.Agent).OutputTokens,
		Conceded:     s.conceded(f.Model),
		Insist:       s.attempts.insist,
	}
	if s.steering.held != nil {
		return s.asideRequest(req)
	}
	if w.Agent.Output != nil {
		req.Output = w.Agent.Output.Schema()
		req.Instructions = strings.TrimSpace(req.Instructions + "\n\n" + contractInstruction + string(req.Output))
	}
	return s.attempts.negotiation.Apply(req)
}

// CallerTimeout is how long an MCP caller has for each reply. A person may have to allow it first.
const CallerTimeout = time.Hour

// ModelReturned returns the events for the outcome of an AskModel. They must be stored together.
func (s *State) ModelReturned(w *World, ask AskModel, reply *model.Reply, err error, took journal.Millis) []journal.Body {
	if ask.ForSummary() {
		return summaryReturned(w.Agent.ModelAt(ask.Model), ask, reply, err, took)
	}
	if recorded, ok := errors.AsType[*RecordedSummary](err); ok {
		return s.replaySummary(w, recorded.ModelSummarised, took)
	}
	name := w.Agent.Models[ask.Model].Name
	if errors.Is(err, model.ErrAskCaller) && s.Started.HasCaller {
		stated, _ := errors.AsType[model.AskCallerWithin](err)
		return []journal.Body{&journal.WaitOpened{
			ID: s.newID("comp-"), Kind: journal.Completion, Model: name,
			Deadline:    w.Now.Add(cmp.Or(time.Duration(stated), CallerTimeout)),
			InputTokens: budget.RequestTokens(ask.Request), Cap: ask.Grant.Cap,
		}}
	}
	if ask.Grant.RefusesCap(err) {
		return []journal.Body{&journal.ModelInterrupted{Model: name, Cause: journal.CapRefused, Cap: ask.Grant.Cap, Duration: took}}
	}
	if end := s.shortfall(w, err); end != nil {
		return []journal.Body{end}
	}
	outcome := s.outcome(w, ask, reply, err, took)
	if replied, ok := outcome.(*journal.ModelReplied); ok {
		if events := cutByGrant(ask.Grant, replied); events != nil {
			return events
		}
	}
	return []journal.Body{outcome}
}

// outcome returns an attempt as a reply or as a failure.
func (s *State) outcome(w *World, ask AskModel, reply *model.Reply, err error, took journal.Millis) journal.Body {
	info := w.Agent.Models[ask.Model]
	var failed *journal.ModelFailed
	switch {
	case err != nil:
		failed = failureOf(err)
		if failed.Fault == model.Permanent && onlyReadsArchive(ask.Request.Tools) && failed.Concessions == nil {
			failed.Concessions = []model.Concession{withoutArchive}
		}
	case ask.Request.Probe:
		failed = &journal.ModelFailed{Fault: journal.Probed, Message: "it accepted the probe", Usage: reply.Usage}
	default:
		failed = s.promptCut(w, ask, reply.Usage)
	}
	if failed == nil {
		return &journal.ModelReplied{
			Model: info.Name, Target: s.window.NewTarget(info), Program: w.Agent.Program,
			Reply: Tidy(*reply, info.Price), Duration: took, RequestBytes: ask.bytes,
		}
	}
	failed.Model, failed.Duration, failed.RequestBytes = info.Name, took, ask.bytes
	failed.Program = w.Agent.Program
	failed.Usage = Priced(failed.Usage, info.Price)
	return failed
}

func failureOf(err error) *journal.ModelFailed {
	failed := &journal.ModelFailed{Fault: model.Permanent, Message: err.Error()}
	if errors.Is(err, model.ErrAskCaller) {
		failed.Message = "there is no MCP caller that can offer its model: " +
			"pick a model with --model, or give the alias a fallback"
	} else if known, ok := errors.AsType[*model.Error](err); ok {
		if known.Fault != journal.Probed { // only the loop may say so, or it would try again for ever
			failed.Fault = known.Fault
		}
		failed.Code, failed.Status = known.Code, known.Status
		failed.RetryAfter = journal.Millis(known.RetryAfter)
		failed.Usage, failed.Concessions = known.Usage, known.Concessions
	}
	return failed
}

// Tidy prices a reply, and gives it the form that it will have when read back from the
// journal, so that a request is the same bytes before and after a restart.
func Tidy(r model.Reply, price *model.Price) model.Reply {
	if r.Stop == "" {
		r.Stop = model.StopEnd
	}
	r.Parts = slices.Clone(r.Parts)
	for i := range r.Parts {
		p := &r.Parts[i]
		p.Text, p.Opaque = validText(p.Text), compactJSON(p.Opaque)
		if p.Type == model.CallPart && (p.Arguments != nil || p.Text == "") {
			tidyArguments(p)
		}
	}
	r.Usage = Priced(r.Usage, price)
	return r
}

// tidyArguments leaves a call with a JSON object as its arguments, or else with what was written as its text.
func tidyArguments(call *model.Part) {
	written := bytes.TrimSpace(call.Arguments)
	if len(written) == 0 || string(written) == "null" {
		written = emptyObject
	}
	call.Arguments = compactJSON(written)
	if call.Arguments == nil || call.Arguments[0] != '{' {
		call.Arguments, call.Text = nil, validText(string(written))
	}
}

// Priced returns a usage with its cost, which is the model's own figure if it gave one.
func Priced(u model.Usage, price *model.Price) model.Usage {
	// A count below zero would win budget back, and JSON has no form for NaN.
	u.InputTokens, u.OutputTokens = max(u.InputTokens, 0), max(u.OutputTokens, 0)
	if u.CostUSD < 0 || math.IsNaN(u.CostUSD) || math.IsInf(u.CostUSD, 0) {
		u.CostUSD = 0
	}
	if price != nil && u.CostUSD == 0 {
		u.CostUSD = price.Cost(u)
	}
	if price == nil && u.CostUSD == 0 && u.InputTokens+u.OutputTokens > 0 {
		u.Unpriced = true
	}
	return u
}

var emptyObject = json.RawMessage("{}")

// compactJSON returns nil for anything but JSON.
func compactJSON(data json.RawMessage) json.RawMessage {
	var out bytes.Buffer
	if len(data) == 0 || json.Compact(&out, data) != nil {
		return nil
	}
	if !utf8.Valid(out.Bytes()) {
		return json.RawMessage(validText(out.String()))
	}
	return out.Bytes()
}

func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func (s *State) replied(b *journal.ModelReplied) error {
	if s.round != nil {
		return errors.New("the calls before it have no results")
	}
	s.Turns++
	if s.Started.Script != nil {
		s.scriptTurns++
	}
	s.crashes, s.outage = crashes{}, outage{}
	s.keepConcessions(b)
	s.attempts = attempts{model: s.attempts.model}
	s.window.Observe(b)

	s.AttachedAt = 0
	if len(b.Citations) > 0 || hasPart(b, model.MediaPart) {
		s.AttachedAt = s.Seq
	}
	switch {
	case hasPart(b, model.CallPart) && (b.Stop == model.StopEnd || b.Stop == model.StopPaused || cut(b.Stop)):
		s.round = newRound(s.Turns, b, s.window.AddReply(b))
		s.keepAccount(b)
	case b.Stop == journal.StopLimit:
		// It is no part of the conversation, and a higher limit asks for it again.
	case b.Stop == model.StopPaused:
		s.window.AddReply(b)
	case b.Stop == model.StopEnd:
		s.window.AddReply(b)
		s.answer = b
	case b.Stop == model.StopWindow:
		s.failed(&journal.ModelFailed{
			Model: b.Model, Fault: model.Overflow, RequestBytes: b.RequestBytes,
			Message: "the reply was cut because the context window filled",
		})
	default:
		s.answer = b // cut or refused, so no part of the conversation
	}
	return nil
}

func hasPart(b *journal.ModelReplied, t model.PartType) bool {
	return slices.ContainsFunc(b.Parts, func(p model.Part) bool { return p.Type == t })
}

func cut(stop model.Stop) bool { return stop == model.StopLength || stop == model.StopWindow }
