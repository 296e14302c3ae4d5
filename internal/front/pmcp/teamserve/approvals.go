package teamserve

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

func newApprovals(a *app.App, team *pack.Team, log func(string)) tool.Set {
	return approval.Outside(app.Roles(team), a.Runner.Store, "approvals/"+a.Pack.Name, approval.Options{
		Waits: waits{a.Runner},
		Notify: func(asked approval.Record) {
			log(fmt.Sprintf("%s asks the role %s: %.200q", asked.ID, asked.TargetRole, asked.Question))
			if err := leaveNotice(a.Runner, team.Name, asked); err != nil {
				log(fmt.Sprintf("the webhook will not hear of %s: %v", asked.ID, err))
			}
		},
	})
}

// leaveNotice has the pack's webhook told of a question that no run is behind.
func leaveNotice(r *runner.Runner, team string, asked approval.Record) error {
	if !r.Notify {
		return nil
	}
	arguments, err := journal.Marshal(asked.Ask)
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	wait := runner.Wait{Opened: now, WaitOpened: journal.WaitOpened{
		ID: asked.ID, Kind: journal.Approval, Tool: approval.AskTool(asked.TargetRole), Arguments: arguments,
		Question: journal.Question{Message: asked.Question, Role: asked.TargetRole, Options: asked.Options},
	}}
	value, err := journal.Marshal(runner.Notice{
		ID: asked.ID, Type: "approval.asked", Time: now, Agent: team, Status: journal.Waiting, Waiting: []runner.Wait{wait},
	})
	if err == nil {
		value, _ = r.Redactor.JSON(value)
		_, err = r.Store.PutRecord(context.Background(), store.Record{Scope: runner.NoticeScope(r.Pack), Key: asked.ID, Value: value})
	}
	return err
}

// waits is the Ledger of the questions that members have asked.
type waits struct{ runner *runner.Runner }

func (w waits) Get(ctx context.Context, id string) (approval.Record, error) {
	found, err := w.runner.Store.Waits(ctx, store.WaitFilter{Pack: w.runner.Pack, IDPrefix: id, Kinds: []string{string(journal.Approval)}, Limit: 1})
	if err != nil {
		return approval.Record{}, err
	}
	var wait runner.Wait
	var ask approval.Ask
	if len(found) == 0 || found[0].ID != id || json.Unmarshal(found[0].Data, &wait) != nil || len(wait.Options) == 0 ||
		!strings.HasPrefix(wait.Tool, approval.AskTool("")) || json.Unmarshal(wait.Arguments, &ask) != nil {
		return approval.Record{}, store.ErrNotFound
	}
	record := approval.NewRecord(id, wait.Role, ask)
	answer, err := w.runner.AnswerTo(ctx, found[0])
	if err != nil || answer == nil {
		return record, err
	}
	record.Status, record.ResolvedBy, record.Note = approval.Resolved, answer.By, answer.Note
	if answer.Decision == journal.Approve { // a denial has no verdict
		err = json.Unmarshal(answer.Content, &record.Verdict)
	}
	return record, err
}

func (w waits) Resolve(ctx context.Context, resolved approval.Record) error {
	verdict, err := json.Marshal(resolved.Verdict)
	if err == nil {
		by := runner.User{Name: resolved.ResolvedBy, Roles: []string{resolved.TargetRole}}
		_, err = w.runner.Decide(ctx, resolved.ID, by, runner.Decision{Approve: true, Content: verdict})
	}
	return err
}
