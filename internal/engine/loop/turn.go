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

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// advanceTurn leads up to the next model call.
func (s *State) advanceTurn(w *World) Action {
	if limit := s.Exhausted(w); limit != "" {
		return Record{limitReached(limit)}
	}
	if s.attempts.last != nil {
		return Record{s.recover(w)}
	}
	if compacted := s.compactAhead(w); compacted != nil {
		return Record{compacted}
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
	req := &model.Request{
		Instructions: s.instructions,
		Messages:     s.window.Messages(w.Agent.Models[s.CurrentModel(w.Agent)]),
		Tools:        s.window.Tools(w.Tools.shown),
		Temperature:  w.Agent.Temperature,
		MaxTokens:    s.Limits(w.Agent).OutputTokens,
	}
	if w.Agent.Output != nil {
		req.Output = w.Agent.Output.Schema()
		req.Instructions = strings.TrimSpace(req.Instructions + "\n\n" + contractInstruction + string(req.Output))
	}
	return req
}

// CallerPatience is how long an MCP caller has for each reply. A person may have to allow it first.
const CallerPatience = time.Hour

// AskCallerWithin is model.ErrAskCaller with a time of its own in place of CallerPatience.
type AskCallerWithin time.Duration

func (AskCallerWithin) Error() string { return model.ErrAskCaller.Error() }
func (AskCallerWithin) Unwrap() error { return model.ErrAskCaller }

// ModelReturned returns the event for the outcome of an AskModel.
func (s *State) ModelReturned(w *World, ask AskModel, reply *model.Reply, err error, took journal.Millis) journal.Body {
	info := w.Agent.Models[ask.Model]
	if err == nil {
		if overflow := s.promptCut(w, ask, reply.Usage, took); overflow != nil {
			return overflow
		}
		return &journal.ModelReplied{
			Model: info.Name, Target: s.window.NewTarget(info),
			Reply: Tidy(*reply, info.Price), Duration: took, RequestBytes: ask.bytes,
		}
	}
	failed := &journal.ModelFailed{Model: info.Name, Fault: model.Permanent, Message: err.Error(), Duration: took, RequestBytes: ask.bytes}
	var known *model.Error
	switch {
	case errors.Is(err, model.ErrAskCaller) && s.Started.HasCaller:
		stated, _ := errors.AsType[AskCallerWithin](err)
		deadline := w.Now.Add(cmp.Or(time.Duration(stated), CallerPatience))
		return &journal.WaitOpened{ID: s.newID("comp-"), Kind: journal.Completion, Model: info.Name, Deadline: deadline}
	case errors.Is(err, model.ErrAskCaller):
		failed.Message = "there is no MCP caller that can lend its model: pick a model with --model, or give the alias a fallback"
	case errors.As(err, &known):
		failed.Fault, failed.Code, failed.RetryAfter = known.Fault, known.Code, journal.Millis(known.RetryAfter)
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
		if p.Type != model.CallPart || p.Arguments == nil && p.Text != "" {
			continue
		}
		written := bytes.TrimSpace(p.Arguments)
		if len(written) == 0 || string(written) == "null" {
			written = emptyObject
		}
		if p.Arguments = compactJSON(written); p.Arguments == nil || p.Arguments[0] != '{' {
			p.Arguments, p.Text = nil, validText(string(written))
		}
	}
	r.Usage = Priced(r.Usage, price)
	return r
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
	s.takeovers = 0
	s.attempts = attempts{model: s.attempts.model}
	s.window.Observe(b)

	hasCalls := slices.ContainsFunc(b.Parts, func(p model.Part) bool { return p.Type == model.CallPart })
	switch {
	case hasCalls && (b.Stop == model.StopEnd || b.Stop == model.StopPaused || cut(b.Stop)):
		s.round = newRound(s.Turns, b, s.window.AddReply(b))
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

func cut(stop model.Stop) bool { return stop == model.StopLength || stop == model.StopWindow }
