package loop

import (
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// The life of a message:
//
//  1. The store takes it into the run's inbox, unless the run has ended. From then on the store lets
//     the run neither end nor begin a turn before it has journaled the message (runner/message.go).
//  2. message.received is never recorded during a turn, so it follows every reply that knew nothing of it.
//  3. It joins the conversation once: at once or, if calls or a reply are owed, after those.
//     A reply that was to be the run's answer is then only one more turn.
//  4. If the calls wait for someone, it does not wait with them: see aside.go.
//  5. Each message allows the run one more turn. If the run stops at another limit, fails or is cancelled,
//     the message counts as unanswered, and is there when the run is resumed or its thread goes on.

// steering is what a run has been told since it started.
type steering struct {
	messages   []*journal.MessageReceived // that the model has not replied to
	delivered  int                        // how many of them are in the conversation
	extraTurns int

	held       *round // the calls that an aside has put by
	stirred    bool   // something has happened to one of them since
	asideTurns int    // since the latest message
	reply      string // the aside's answer to that message
	gaveUp     bool   // an aside has failed to answer it
}

// Unanswered returns how many messages the model has not replied to.
func (s *State) Unanswered() int { return len(s.steering.messages) }

// ExtraTurns returns how many turns the run's messages have added to its limit.
func (s *State) ExtraTurns() int { return s.steering.extraTurns }

// Received returns the events for a message found in the run's inbox. They must be stored together.
func (s *State) Received(b *journal.MessageReceived) []journal.Body {
	source := journal.Mark{Source: journal.FromMessage, Run: s.ID}
	return append(s.marking(source.For(tool.Labels{Untrusted: b.Untrusted})...), b)
}

func (s *State) received(b *journal.MessageReceived) {
	st := &s.steering
	st.messages = append(st.messages, b)
	st.extraTurns++
	st.asideTurns, st.reply, st.gaveUp = 0, "", false
	if b.Withdraw {
		s.withdraw()
	}
	s.deliverIfDue()
}

func (s *State) deliverIfDue() {
	if s.round == nil && !s.AwaitsCaller() {
		s.deliver()
	}
}

func (s *State) deliver() {
	st := &s.steering
	for _, m := range st.messages[st.delivered:] {
		s.window.AddUserMessage(m.Input)
		s.answer = nil
	}
	st.delivered = len(st.messages)
}

// heard follows a reply. In an aside, only an answer settles the messages that the model has read.
func (s *State) heard(b *journal.ModelReplied) {
	st := &s.steering
	answered := s.answer != nil && b.Stop == model.StopEnd
	if st.held != nil {
		s.asideReplied(b, answered)
	}
	if answered || st.held == nil && s.round != nil {
		st.messages = slices.Clone(st.messages[st.delivered:])
		st.delivered = 0
	}
	s.deliverIfDue()
}

// closeCalls gives a result to every call of a run that stopped short, and then adds the messages that were behind them.
func (s *State) closeCalls() {
	for s.calls() != nil {
		if s.round == nil {
			s.asideClosed(&journal.AsideClosed{})
			continue
		}
		c := s.round.firstUnfinished()
		s.callFinished(c, c.abandon())
	}
	s.deliver()
}

// RetractEnd undoes the RunEnded that has just been applied, because a message reached the store first.
func (s *State) RetractEnd() {
	s.Ended = nil
	s.Seq--
}
