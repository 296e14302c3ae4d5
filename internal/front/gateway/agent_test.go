package gateway_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

var looks = script.Reply{Text: "Let me see.", Calls: []script.Call{{Tool: "look"}}}

func (r *rig) onlyRun() *service.Result {
	r.t.Helper()
	runs := must(r.runner.Runs.List(r.t.Context(), store.Filter{}, ""))
	if len(runs) != 1 {
		r.t.Fatalf("%d runs were started", len(runs))
	}
	return runs[0]
}

func TestAnAgentStreamsEachReplyAndOtherwiseGivesItsAnswer(t *testing.T) {
	for streamed, want := range map[bool]string{false: "It was found.", true: "Let me see.\n\nIt was found."} {
		r := newRig(t, loop.Agent{}, scripted(looks, script.Reply{Text: "It was {{ last }}."}))
		c := must(r.complete(streamed, chat("agent/helper")))
		equal(t, c.Choices[0].Message.Content, want)
		run := r.onlyRun()
		equal(t, fmt.Sprint(c.ID, c.Usage.PromptTokens, run.Owner), fmt.Sprint("chatcmpl-"+run.ID, run.Usage.InputTokens, "ops"))
	}
}

func TestDeltasThatWereLostAreMadeUpFromTheJournal(t *testing.T) {
	pieces := []string{"start ", strings.Repeat("x", 300<<10), " end"}
	r := newRig(t, loop.Agent{}, speaks("smart", nil, pieces...))
	if got := must(r.complete(true, chat("agent/helper"))).Choices[0].Message.Content; got != strings.Join(pieces, "") {
		t.Errorf("got %d bytes, starting %.20q", len(got), got)
	}
}

func TestEarlierMessagesBecomeAnAgentsContext(t *testing.T) {
	r := newRig(t, loop.Agent{}, scripted(script.Reply{Text: "{{ input }}"}))
	c := must(r.complete(false, chat("agent/helper",
		openai.SystemMessage("Be brief."), openai.UserMessage("Order 7?"), openai.AssistantMessage("Sent."), openai.UserMessage("When?"))))
	contains(t, c.Choices[0].Message.Content, "[system]\nBe brief.\n\n[user]\nOrder 7?\n\n[assistant]\nSent.\n\nThe user's new message:\nWhen?")
	_, err := r.complete(false, chat("agent/helper", openai.AssistantMessage("Sent.")))
	expectError(t, err, 400, "invalid_request", "from the user")
}

func TestARejectedAnswerIsNotStreamed(t *testing.T) {
	policy := loop.Agent{Output: must(contract.Compile([]byte(`{"type":"object"}`)))}
	r := newRig(t, policy, scripted(script.Reply{Text: "no JSON"}, script.Reply{Text: `{"ok":true}`}))
	equal(t, must(r.complete(true, chat("agent/helper"))).Choices[0].Message.Content, `{"ok":true}`)
}

func TestAnAgentSaysWhatItWaitsFor(t *testing.T) {
	bothWays(t, func(t *testing.T, streamed bool) {
		r := newRig(t, loop.Agent{Approve: []policy.Rule{{Tool: "look", By: "manager"}}}, scripted(looks))
		text := must(r.complete(streamed, chat("agent/helper"))).Choices[0].Message.Content
		run := r.onlyRun()
		contains(t, text, "Run "+run.ID+" is waiting", "approval "+run.Waiting[0].ID+", from manager", "look")
	})
}

func TestARunThatStopsShortIsAnErrorThatTheClientDoesNotRetry(t *testing.T) {
	bothWays(t, func(t *testing.T, streamed bool) {
		r := newRig(t, loop.Agent{Limits: journal.Limits{Turns: 1}}, scripted(looks))
		_, err := r.complete(streamed, chat("agent/helper"))
		why := r.onlyRun().ID + " stopped as limit_reached: turns"
		if streamed {
			contains(t, fmt.Sprint(err), "run_limit_reached", why)
		} else {
			expectError(t, err, 502, "run_limit_reached", why)
		}
	})
}

func TestHangingUpCancelsTheRun(t *testing.T) {
	r := newRig(t, loop.Agent{}, fake{"smart", func(ctx context.Context, req *model.Request) (*model.Reply, error) {
		req.OnDelta(model.Delta{Text: "Well"})
		<-ctx.Done()
		return nil, ctx.Err()
	}})
	stream := r.Chat.Completions.NewStreaming(t.Context(), chat("agent/helper"))
	for text := ""; text != "Well" && stream.Next(); {
		text = stream.Current().Choices[0].Delta.Content
	}
	stream.Close()
	equal(t, must(r.runner.Runs.Until(t.Context(), r.onlyRun().ID, (*service.Result).AtRest)).Status, journal.Cancelled)
}
