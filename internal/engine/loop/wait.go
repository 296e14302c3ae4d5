package loop

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Waits returns the open waits, oldest first.
func (s *State) Waits() []*journal.WaitOpened { return s.waits }

// Wait returns an open wait, or nil.
func (s *State) Wait(id string) *journal.WaitOpened {
	if i := slices.IndexFunc(s.waits, func(w *journal.WaitOpened) bool { return w.ID == id }); i >= 0 {
		return s.waits[i]
	}
	return nil
}

func (s *State) waitOpened(at time.Time, b *journal.WaitOpened) error {
	s.waits = append(s.waits, b)
	switch b.Kind {
	case journal.Retry:
		s.retryOpened(at, b)
	case journal.Child:
		s.Children++
	}
	if b.Call == "" {
		return nil
	}
	return s.updateCall(b.Call, func(c *call) {
		c.waits = append(c.waits, b)
		switch {
		case b.Kind == journal.Child:
			s.childOpened(c, at)
		case b.Gates():
			s.approvalOpened(c, b)
		case c.phase == parked && !b.Held:
			c.asked++
		}
	})
}

func (s *State) waitClosed(at time.Time, b *journal.WaitClosed) error {
	opened := s.Wait(b.ID)
	if opened == nil {
		return fmt.Errorf("wait %s is not open", b.ID)
	}
	isIt := func(w *journal.WaitOpened) bool { return w == opened }
	s.waits = slices.DeleteFunc(slices.Clone(s.waits), isIt) // a caller may be ranging over Waits
	if opened.Call == "" {
		return nil
	}
	return s.updateCall(opened.Call, func(c *call) {
		c.waits = slices.DeleteFunc(c.waits, isIt)
		if opened.Kind == journal.Input && b.Note != "" {
			c.noteOnQuestion(b)
		}
		switch {
		case opened.Kind == journal.Child:
			s.childClosed(c, at, opened, b)
		case opened.Gates():
			c.approvalClosed(opened, b)
		case opened.Kind.Owed() && !opened.Held && c.answers != nil:
			c.answers[opened.Key] = AnswerOf(b)
		}
	})
}

// noteOnQuestion has the model hear a note, since MCP has no place for one in the answer to a server.
func (c *call) noteOnQuestion(b *journal.WaitClosed) {
	switch by := cmp.Or(b.By, "A person"); b.Decision {
	case journal.Approve:
		c.consent.remark("%s answered the server's question, with the note: %s", by, b.Note)
	case journal.Deny:
		c.consent.remark("%s declined the server's question, with the note: %s", by, b.Note)
	default: // the note is troupe's own
	}
}

// Answered returns the events for an answer found in the run's inbox. They must be stored
// together. What a child or the caller delivers is journaled once, as a result or a reply.
func (s *State) Answered(w *World, answer *journal.WaitClosed) []journal.Body {
	opened := s.Wait(answer.ID)
	if opened == nil {
		return nil
	}
	closed := *answer
	closed.Content = nil
	switch {
	case opened.Kind == journal.Child:
		return s.childReported(w, opened, *answer)
	case opened.Kind == journal.Completion:
		return []journal.Body{&closed, callersReply(opened, answer)}
	case opened.Gates() && answer.Decision == journal.Edit:
		return []journal.Body{answer, &journal.ToolEdited{
			Call: opened.Call, Tool: opened.Tool, Arguments: answer.Arguments,
			Role: opened.Role, By: answer.By, Note: answer.Note,
		}}
	}
	return []journal.Body{answer}
}

// callersReply returns the reply that an MCP caller's model gave, or the failure to give one.
func callersReply(opened *journal.WaitOpened, answer *journal.WaitClosed) journal.Body {
	var reply model.Reply
	if answer.Decision == journal.Approve && json.Unmarshal(answer.Content, &reply) == nil {
		return meteredReply(opened, reply)
	}
	message := "the caller gave no reply (" + answer.Note + "): allow sampling in the client, or give the alias a fallback"
	if answer.Decision == journal.Expired {
		message = "the caller gave no reply in time: raise the alias's idle_timeout, or give it a fallback"
	}
	return &journal.ModelFailed{Model: opened.Model, Fault: model.Permanent, Message: message}
}

// Ask returns the wait for a question from a call that stays open meanwhile.
func (s *State) Ask(callID string, q tool.Question) *journal.WaitOpened {
	opened := s.question(s.round.find(callID), questionOf(q))
	opened.Held = true
	return opened
}

func (s *State) question(c *call, q journal.Question) *journal.WaitOpened {
	kind, prefix := journal.Input, "ask-"
	if len(q.Options) > 0 {
		kind, prefix = journal.Approval, "appr-"
	}
	return &journal.WaitOpened{
		ID: s.newID(prefix), Kind: kind, Question: q,
		Call: c.id, Tool: c.Name, Arguments: c.arguments,
	}
}

func questionOf(q tool.Question) journal.Question {
	return journal.Question{
		Key: q.Key, Message: q.Message, Role: q.Role,
		Options: q.Options, Schema: compactJSON(q.Schema), URL: q.URL,
	}
}

// AnswerOf returns a closed wait as the tool that asked sees it.
func AnswerOf(b *journal.WaitClosed) tool.Answer {
	return tool.Answer{ID: b.ID, Accepted: b.Decision == journal.Approve, Content: b.Content, Note: b.Note, By: b.By}
}

// entropy differs for each event of each run, and is the same on every replay.
func (s *State) entropy() [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%s/%d", s.ID, s.Seq+1))
}

// newID returns an ID for what the next event creates.
func (s *State) newID(prefix string) string {
	sum := s.entropy()
	return prefix + ID(sum[:])
}

// ID spells the first 100 bits of random as 20 letters and digits.
func ID(random []byte) string {
	return strings.ToLower(base32.StdEncoding.EncodeToString(random)[:20])
}
