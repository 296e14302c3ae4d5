package loop

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"maps"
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

func (s *State) waitOpened(b *journal.WaitOpened) error {
	s.waits = append(s.waits, b)
	switch b.Kind {
	case journal.Retry:
		s.attempts.last = nil
	case journal.Child:
		s.Children++
	}
	if b.Call == "" {
		return nil
	}
	return s.updateCall(b.Call, func(c *call) {
		c.waits = append(c.waits, b)
		if b.Reason == doubtReason {
			c.doubt = s.doubted[c.Name]
		}
		if c.phase == parked && !b.Held {
			c.asked++
		}
		if b.Kind == journal.Child {
			c.phase, c.activeAtWait, c.inherited = delegated, s.Active, maps.Clone(s.doubted)
		}
	})
}

func (s *State) waitClosed(at time.Time, b *journal.WaitClosed) error {
	opened := s.Wait(b.ID)
	if opened == nil {
		return fmt.Errorf("wait %s is not open", b.ID)
	}
	isIt := func(w *journal.WaitOpened) bool { return w == opened }
	s.waits = slices.DeleteFunc(slices.Clone(s.waits), isIt)
	if opened.Call == "" {
		return nil
	}
	return s.updateCall(opened.Call, func(c *call) {
		c.waits = slices.DeleteFunc(c.waits, isIt)
		switch {
		case opened.Kind == journal.Child:
			s.takeDoubts(c, b)
			if b.Limit != "" {
				c.interrupt("the limit on " + b.Limit + " was reached")
				c.stoppedChild, c.limit = opened.Child, b.Limit
			}
			// Children run side by side, so their times overlap.
			s.Usage = s.Usage.Add(b.Usage)
			s.Active, s.busyUntil = max(s.Active, c.activeAtWait+time.Duration(b.Duration)), at
		case opened.Reason != "":
			c.approval, c.verdict = opened, b
		case opened.Kind.Owed() && !opened.Held && c.answers != nil:
			c.answers[opened.Key] = AnswerOf(b)
		}
	})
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
	switch opened.Kind {
	case journal.Child:
		if answer.Limit != "" {
			return []journal.Body{&closed}
		}
		return []journal.Body{&closed, s.finish(w, opened.Call, opened.Tool, childResult(opened.Agent, answer), 0)}
	case journal.Completion:
		var reply model.Reply
		if answer.Decision != journal.Approve || json.Unmarshal(answer.Content, &reply) != nil {
			message := "the caller gave no reply (" + answer.Note + "): allow sampling in the client, or give the alias a fallback"
			if answer.Decision == journal.Expired {
				message = "the caller gave no reply in time: raise the alias's idle_timeout, or give it a fallback"
			}
			return []journal.Body{&closed, &journal.ModelFailed{Model: opened.Model, Fault: model.Permanent, Message: message}}
		}
		return []journal.Body{&closed, &journal.ModelReplied{Model: opened.Model, Reply: Tidy(reply, nil)}}
	}
	return []journal.Body{answer}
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
	return &journal.WaitOpened{ID: s.newID(prefix), Kind: kind, Question: q, Call: c.id, Tool: c.Name, Arguments: c.Arguments}
}

func questionOf(q tool.Question) journal.Question {
	return journal.Question{Key: q.Key, Message: q.Message, Role: q.Role, Options: q.Options, Schema: compactJSON(q.Schema), URL: q.URL}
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
