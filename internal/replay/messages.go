package replay

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/store"
)

// A replay has no race in it. A message is sent at the last moment before the turn that read it. One that
// was sent while the run waited for a person is sent once the whole tree waits, and before that person decides.

// Message is what the run was sent.
type Message struct {
	Input     Content `json:"input" is:"required"`
	Withdraw  bool    `json:"withdraw,omitempty"`
	Untrusted bool    `json:"untrusted,omitempty"`
}

// UnmarshalNode also reads a bare text.
func (m *Message) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	d.Struct(under(n, "input"), m)
}

// takeBackTurn removes the last turn, and leaves its messages to the next.
func (t *transcript) takeBackTurn() {
	last := len(t.Turns) - 1
	t.next.Messages = slices.Concat(t.Turns[last].Messages, t.next.Messages)
	t.Turns = t.Turns[:last]
}

// dropPassingAsides leaves out the asides beside calls that asked no person. A replay
// never waits for such calls, so the next turn gets their messages.
func (r *Run) dropPassingAsides() {
	var kept []*Turn
	var moved []*Message
	asksPerson := false
	for _, turn := range r.Turns {
		if turn.Aside && !asksPerson {
			moved = append(moved, turn.Messages...)
			continue
		}
		if !turn.Aside {
			asksPerson = len(turn.decisions()) > 0
		}
		turn.Messages, moved = append(moved, turn.Messages...), nil
		kept = append(kept, turn)
	}
	r.Turns = kept
}

// decisions returns the last word on each approval and question of a turn's calls, their children's included.
func (t *Turn) decisions() (all []journal.Decision) {
	for _, c := range (&Run{Turns: []*Turn{t}}).calls() {
		if c.Approval != nil {
			all = append(all, c.Approval.last().Decision)
		}
		for _, q := range c.Questions {
			all = append(all, q.Reply.Decision)
		}
	}
	return all
}

// meanwhile reports whether a turn's messages came while earlier calls waited.
func (t *Turn) meanwhile() bool {
	return t.Aside || slices.ContainsFunc(t.Messages, func(m *Message) bool { return m.Withdraw })
}

// unsent returns the next turn whose messages have not been sent, or nil if it is not yet time for them.
// A live model's turns are not the recorded ones, so it gets them whenever it would stop.
func (s *playedRun) unsent(stopping bool) *Turn {
	for i, turn := range s.script.Turns {
		if len(turn.Messages) > 0 && !s.sent[turn] && (i <= s.replies || s.liveModel && stopping) {
			return turn
		}
	}
	return nil
}

// sendDue gives a run the messages of its next turn, if that has any.
func (pb *playback) sendDue(ctx context.Context, run string, stopping bool) error {
	var due *Turn
	pb.in(run, func(s *playedRun) { due = s.unsent(stopping) })
	if due == nil {
		return nil
	}
	return pb.send(ctx, run, due)
}

// send gives a run the messages of a turn.
func (pb *playback) send(ctx context.Context, run string, turn *Turn) error {
	pb.in(run, func(s *playedRun) { s.sent[turn] = true })
	for _, m := range turn.Messages {
		data, err := plainjson.Marshal(journal.MessageReceived{Input: m.Input, Withdraw: m.Withdraw, Untrusted: m.Untrusted})
		if err == nil {
			_, err = pb.store.Send(ctx, run, store.Message{ID: runner.NewID(), Data: data})
		}
		if err != nil && !errors.Is(err, store.ErrEnded) {
			return err
		}
	}
	return nil
}

// interjections returns, by run, the turns whose messages are to be sent as soon as the tree waits.
// The caller holds the lock.
func (pb *playback) interjections() map[string]*Turn {
	due := map[string]*Turn{}
	for run, s := range pb.runs {
		if turn := s.unsent(true); turn != nil && turn.meanwhile() {
			due[run] = turn
		}
	}
	return due
}

// putOff keeps a decision for later if the tree would otherwise never wait for a message that is due.
func (pb *playback) putOff(w *journal.WaitOpened, decide func()) bool {
	pb.mu.Lock()
	defer pb.mu.Unlock()
	for run, due := range pb.interjections() {
		turns := pb.runs[run].script.Turns
		waiting := slices.Index(turns, due) - 1
		for waiting > 0 && turns[waiting].Aside {
			waiting--
		}
		if !w.Held && waiting >= 0 && !slices.Contains(turns[waiting].decisions(), undecided) {
			pb.putOffs = append(pb.putOffs, decide)
			return true
		}
	}
	return false
}

// interject moves a waiting tree on with the messages that are due or, after the last of them,
// with the decisions that were put off. It reports whether there were any.
func (pb *playback) interject(ctx context.Context) (moved bool, err error) {
	pb.mu.Lock()
	due := pb.interjections()
	pb.mu.Unlock()
	for run, turn := range due {
		err = errors.Join(err, pb.send(ctx, run, turn))
	}
	if len(due) > 0 {
		return true, err
	}
	decisions := pb.putOffs
	pb.putOffs = nil
	for _, decide := range decisions {
		decide()
	}
	return len(decisions) > 0, nil
}

// messenger is a playback's store. It sends a run its messages just as that asks whether it has any.
type messenger struct {
	store.Store
	playback *playback
}

func (m messenger) Create(ctx context.Context, run store.Run, first store.Change, wake func()) (store.Writer, error) {
	w, err := m.Store.Create(ctx, run, first, wake)
	if err == nil {
		err = m.playback.sendDue(ctx, run.ID, false)
	}
	if w == nil {
		return nil, err
	}
	return messengerWriter{w, m.playback}, err
}

func (m messenger) Claim(ctx context.Context, id string, wake func()) (store.Writer, error) {
	w, err := m.Store.Claim(ctx, id, wake)
	if err != nil {
		return nil, err
	}
	return messengerWriter{w, m.playback}, nil
}

type messengerWriter struct {
	store.Writer
	playback *playback
}

func (w messengerWriter) Append(ctx context.Context, c store.Change) error {
	if ending := c.State == store.Ended; c.CaughtUp || ending {
		if err := w.playback.sendDue(ctx, w.Run().ID, ending); err != nil {
			return err
		}
	}
	return w.Writer.Append(ctx, c)
}
