package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
)

const bytesPerToken = 4

// player keeps no state: its position travels in the conversation, so that it
// outlives restarts and compaction.
type player struct {
	info    model.Info
	entries []entry
}

// position is what a reply records of its place in the script.
type position struct {
	Entry  int `json:"entry"`
	Played int `json:"played"` // times in a row that the entry has played
	Turn   int `json:"turn"`
}

// New returns a model that plays the replies in order.
func New(info model.Info, replies []Reply) (model.Model, error) {
	if len(replies) == 0 {
		return nil, errors.New("a script needs at least one entry under replies")
	}
	info.Scripted = true
	p := &player{info: info}
	for i, r := range replies {
		e, err := compile(r)
		if err != nil {
			return nil, fmt.Errorf("reply %d: %w", i+1, err)
		}
		p.entries = append(p.entries, e)
	}
	return p, nil
}

func (p *player) Info() model.Info { return p.info }

func (p *player) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	at, s, err := p.choose(req)
	if err != nil {
		return nil, p.fail(err)
	}
	e := &p.entries[at.Entry]
	reply, err := e.play(at, s)
	if err != nil {
		return nil, p.fail(fmt.Errorf("reply %d: %w", at.Entry+1, err))
	}
	if e.Delay > 0 {
		select {
		case <-time.After(e.Delay):
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if req.OnDelta != nil {
		for word := range strings.SplitAfterSeq(model.TextOf(reply.Parts), " ") {
			if word != "" {
				req.OnDelta(model.Delta{Text: word})
			}
		}
	}
	reply.Usage = e.usage(req, reply)
	if req.MaxTokens > 0 && reply.Usage.OutputTokens > req.MaxTokens {
		reply.Stop, reply.Usage.OutputTokens = model.StopLength, req.MaxTokens
	}
	return reply, nil
}

func (p *player) fail(err error) error {
	return &model.Error{Fault: model.Permanent, Message: fmt.Sprintf("script %s: %v", p.info.Name, err)}
}

// choose finds the entry to play: the next that applies, or else the first that does.
func (p *player) choose(req *model.Request) (position, scope, error) {
	at, answered, s := p.recall(req.Messages)
	s.Waiting = slices.ContainsFunc(req.Tools, func(t model.Tool) bool { return t.Name == policy.WithdrawTool })
	s.Instructions = req.Instructions
	next, found, err := p.seek(at, s)
	if !found && err == nil {
		if answered {
			s = scope{Input: s.Input, Turn: 1, Waiting: s.Waiting, Instructions: s.Instructions}
		}
		next, found, err = p.seek(position{}, s)
	}
	if !found && err == nil {
		err = errors.New("no reply applies: add one without `when`")
	}
	return next, s, err
}

func (p *player) seek(from position, s scope) (position, bool, error) {
	for i, played := max(from.Entry, 0), from.Played; i < len(p.entries); i, played = i+1, 0 {
		e := &p.entries[i]
		if played >= max(e.Repeat, 1) {
			continue
		}
		if e.when != nil {
			applies, err := s.eval(e.when)
			if err != nil {
				return from, false, fmt.Errorf("reply %d: when: %w", i+1, err)
			}
			if applies != true {
				continue
			}
		}
		return position{Entry: i, Played: played + 1, Turn: s.Turn}, true, nil
	}
	return from, false, nil
}

// recall reads from a conversation where the script stands, whether its last
// reply was a final answer, and what has happened since it began.
func (p *player) recall(messages []*model.Message) (at position, answered bool, s scope) {
	for _, m := range slices.Backward(messages) {
		if m.Role == model.User {
			s.Input = model.TextOf(m.Parts)
			break
		}
	}
	began, found := 0, false
	for i, m := range slices.Backward(messages) {
		mark, ok := p.positionOf(m)
		if ok && !found {
			at, found = mark, true
			answered = !slices.ContainsFunc(m.Parts, func(p model.Part) bool { return p.Type == model.CallPart })
		}
		if ok && mark.Turn == 1 {
			began = i
			break
		}
	}
	for _, m := range messages[began:] {
		if m.Role == model.ToolResult && !m.Pending {
			s.Last, s.Failed = resultOf(m), m.IsError
			s.Results = append(s.Results, s.Last)
		}
	}
	s.Turn = at.Turn + 1
	return at, answered, s
}

// resultOf parses a result that is JSON, even if an approver's note follows it. Any other is its whole text.
func resultOf(m *model.Message) any {
	if len(m.Parts) > 1 && json.Valid([]byte(m.Parts[0].Text)) {
		return parseResult(m.Parts[0].Text)
	}
	return parseResult(model.TextOf(m.Parts))
}

func (p *player) positionOf(m *model.Message) (at position, ok bool) {
	if m.Role != model.Assistant || m.Source != p.info.Name {
		return at, false
	}
	for _, part := range m.Parts {
		if len(part.Opaque) > 0 && json.Unmarshal(part.Opaque, &at) == nil {
			return at, true
		}
	}
	return at, false
}

func (e *entry) play(at position, s scope) (*model.Reply, error) {
	reply := &model.Reply{Stop: model.Stop(e.Stop)}
	text, err := e.text.render(s)
	if err != nil {
		return nil, err
	}
	if text != "" || len(e.Calls) == 0 {
		reply.Parts = append(reply.Parts, model.Text(text))
	}
	for i, call := range e.Calls {
		arguments, err := s.fill(e.arguments[i])
		if err != nil {
			return nil, err
		}
		id := fmt.Sprintf("call_%d_%d", at.Turn, i+1)
		reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, ID: id, Name: call.Tool, Arguments: arguments})
	}
	reply.Parts[0].Opaque, err = json.Marshal(at)
	return reply, err
}

func (e *entry) usage(req *model.Request, reply *model.Reply) model.Usage {
	if u := e.Usage; u != nil {
		return model.Usage{InputTokens: u.InputTokens, CachedInputTokens: u.CachedInputTokens, OutputTokens: u.OutputTokens}
	}
	input := len(req.Instructions)
	for _, t := range req.Tools {
		input += len(t.Name) + len(t.Description) + len(t.Input)
	}
	for _, m := range req.Messages {
		input += size(m.Parts)
	}
	return model.Usage{InputTokens: input/bytesPerToken + 1, OutputTokens: size(reply.Parts)/bytesPerToken + 1}
}

func size(parts []model.Part) (n int) {
	for _, p := range parts {
		n += len(p.Text) + len(p.Name) + len(p.Arguments)
	}
	return n
}
