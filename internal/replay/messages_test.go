package replay

import (
	"context"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func (r *rig) send(id, text string, withdraw bool) {
	row, err := r.store.Get(r.Context(), id)
	r.must(err)
	m := journal.MessageReceived{ID: runner.NewID(), Input: []model.Part{model.Text(text)}, Withdraw: withdraw}
	_, err = r.runner().Send(r.Context(), row, m)
	r.must(err)
}

func (r *rig) drive(id string) *runner.Result {
	result, err := r.runner().Drive(r.Context(), id)
	r.must(err)
	return result
}

func TestAMessageIsReplayedBeforeTheTurnThatReadIt(t *testing.T) {
	r := newRig(t, scripted(`[{call: {tool: orders__get}}, "Noted: {{ input }}"]`))
	r.orders.on("orders__get", func(_ context.Context, call *tool.Call) (*tool.Result, error) {
		r.send(call.Run, "Be quick.", false)
		return tool.Text("found"), nil
	})
	r.save(r.run(runner.Input{}))
	contains(t, r.saved(), "Be quick.", "messages:")

	// Written by hand, a message is what makes the first answer one more turn.
	r.write("tests/saved.yaml", "input: Hi\nturns: [Hello, {messages: [In French], text: Bonjour}]\nexpect: {output: Bonjour}\n")
	r.passes(Options{})
	r.edit("tests/saved.yaml", "messages: [In French], ", "")
	r.fails(Options{})
}

func TestAsidesAndWithdrawalsAreReplayed(t *testing.T) {
	const replies = `[{call: {tool: orders__refund}}, {when: 'waiting && input == "news?"', repeat: 9, text: Not yet.},
    {when: waiting, call: {tool: troupe__withdraw}}, Done.]`
	const rule = "    approve: [{tool: orders__refund, by: manager}]\n"
	alone := scripted(replies) + rule
	team := strings.Replace(alone, "models: {", "models: {\n  l: {provider: script, replies: "+
		strings.Replace(replies, "call: {tool: orders__refund}", "call: {tool: team_mcp__support, arguments: {message: go}}", 1)+"},\n  ", 1) +
		"  lead: {model: l}\nteams: {crew: {entry: lead, members: [lead, support]}}\n"
	for agent, pack := range map[string]string{"support": alone, "crew": team} {
		for _, story := range []string{
			"news?", "news? news? approve", "withdraw", "news? withdraw", "news? nevermind",
		} {
			t.Run(agent+" "+story, func(t *testing.T) {
				r := newRig(t, pack)
				run := r.run(runner.Input{Agent: agent})
				for step := range strings.FieldsSeq(story) {
					if step == "approve" {
						r.must(r.runner().Decide(t.Context(), run.Waiting[0], "ops", approve))
					} else {
						r.send(run.ID, step, step == "withdraw")
					}
					run = r.drive(run.ID)
				}
				r.save(run)
				if got, want := strings.Count(r.saved(), "text: Not yet."), strings.Count(story, "news?"); got != want {
					t.Errorf("the test has %d answers, want %d:\n%s", got, want, r.saved())
				}
			})
		}
	}
}
