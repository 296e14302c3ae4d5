package simulation

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

const said = "said: "

// letter is a message, and what its sender was told.
type letter struct {
	run      string
	accepted bool
	read     bool // a model was sent it
}

func TestMessagesSurviveAStormOfFaults(t *testing.T) {
	const seeds = 150
	met, played := map[string]int{}, 0
	eachSeed(t, seeds, func(t *testing.T, seed int) {
		played++
		for what, n := range expectSound(t, trial{seed: seed, storm: true, chatty: true}).met {
			met[what] += n
		}
	})
	for _, what := range []string{
		"message.received", "aside.opened", "withdrawal", "message refused", "message after an answer", "message unanswered",
	} {
		if played >= seeds && met[what] == 0 {
			t.Errorf("no story had %q, so the simulation proves nothing about it", what)
		}
	}
}

func TestMessagesSurviveAKillAtEveryStep(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, seed int) {
		for step := range expectSound(t, trial{seed: seed, chatty: true}).steps {
			expectSound(t, trial{seed: seed, chatty: true, killAt: step + 1})
		}
	})
}

func TestPlantedBugsInMessagesAreCaught(t *testing.T) {
	for want, planted := range map[string]bug{
		"was journaled 0 times": rewrite("message.received", "pack.changed", `{}`),
		"was sent to a model twice": {change: func(c *store.Change) {
			if len(c.Events) > 0 && c.Events[0].Seq%2 == 0 && !c.CaughtUp && c.State == store.Running {
				c.Taken = nil
			}
		}},
	} {
		caught := false
		for seed := 0; seed < 200 && !caught; seed++ {
			caught = strings.Contains(strings.Join(play(t, trial{seed: seed, chatty: true, bug: planted}).violations, "\n"), want)
		}
		if !caught {
			t.Errorf("no seed showed that a message %s", want)
		}
	}
}

// write has the owner send a run a few messages, some of them twice, as a client that lost the answer would.
func (w *world) write(id string) {
	d := w.dice("messages", id)
	front := service.New(service.Config{Runner: w.desk, Store: w.store})
	for i := range 1 + d.IntN(4) {
		if ctxtime.Sleep(w.ctx, d.upTo(2*time.Second)) != nil {
			return
		}
		text := fmt.Sprint(said, id, "/", i)
		m := service.Steering{Parts: []model.Part{model.Text(text)}, Withdraw: d.oneIn(6), IdempotencyKey: text}
		l := &letter{run: id}
		w.mu.Lock()
		w.letters[text] = l
		w.mu.Unlock()
		_, err := front.Send(w.ctx, owner, id, m)
		if err != nil && service.CodeOf(err) != service.RunEnded {
			w.violate("%q got %v", text, err)
		}
		l.accepted = err == nil
		if l.accepted && d.oneIn(3) && ctxtime.Sleep(w.ctx, d.upTo(time.Second)) == nil {
			if again, err := front.Send(w.ctx, owner, id, m); !again.Repeat {
				w.violate("%q was not taken for a repeat: %v", text, err)
			}
		}
	}
}

// readLetters notes the messages in a request.
func (w *world) readLetters(req *model.Request) {
	seen := map[string]bool{}
	for _, m := range req.Messages {
		text := model.TextOf(m.Parts)
		if m.Role != model.User || !strings.HasPrefix(text, said) {
			continue
		}
		if seen[text] {
			w.violate("%q was sent to a model twice", text)
		}
		seen[text] = true
		w.mu.Lock()
		if l := w.letters[text]; l != nil { // or else it is a member's task, which quotes one
			l.read = true
		}
		w.mu.Unlock()
	}
}

// judgeLetters checks that each message was answered, or refused, or is counted as unanswered.
func (w *world) judgeLetters() {
	for text, l := range w.letters {
		journaled, replied := 0, false
		var before journal.Body
		_ = w.desk.Runs.Events(context.Background(), l.run, 0, func(e journal.Event) error { // judgeJournal reports an error
			switch b := e.Body.(type) {
			case *journal.ModelReplied:
				replied = journaled > 0
			case *journal.MessageReceived:
				if model.TextOf(b.Input) == text {
					journaled++
				}
				if reply, ok := before.(*journal.ModelReplied); ok && model.TextOf(reply.Parts) != "" {
					w.met["message after an answer"]++
				}
				if b.Withdraw {
					w.met["withdrawal"]++
				}
			}
			before = e.Body
			return nil
		})
		switch result := must(w.desk.Runs.Result(context.Background(), l.run)); {
		case !l.accepted && journaled == 0 && !l.read:
			w.met["message refused"]++
		case !l.accepted || journaled != 1:
			w.violate("%q was journaled %d times, and accepted is %v", text, journaled, l.accepted)
		case l.read && replied:
		case result.Status == journal.Completed || result.Unanswered == 0:
			w.violate("%q was lost: its run is %s", text, result.Status)
		default:
			w.met["message unanswered"]++
		}
	}
}
