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
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

func newApprovals(a *app.App, svc *service.Service, team *pack.Team, log func(string)) tool.Set {
	d := desk{own: stored{a.Store, "approvals/" + a.Pack.Name}, waits: waits{svc}}
	d.asked = func(record approval.Record) {
		log(fmt.Sprintf("%s asks the role %s: %.200q", record.ID, record.TargetRole, record.Question))
		if !a.Runner.Notify {
			return
		}
		if err := storeWebhookEvent(a.Store, svc, team.Name, record); err != nil {
			log(fmt.Sprintf("the webhook will not hear of %s: %v", record.ID, err))
		}
	}
	return d.tools(app.Roles(team))
}

// storeWebhookEvent has the pack's webhook told of a question that no run is behind.
func storeWebhookEvent(records store.Records, svc *service.Service, team string, asked approval.Record) error {
	wait := waitOf(asked)
	wait.Opened = time.Now().UTC()
	value, err := plainjson.Marshal(runner.WebhookEvent{
		ID:      asked.ID,
		Type:    "approval.asked",
		Time:    wait.Opened,
		Agent:   team,
		Status:  journal.Waiting,
		Waiting: []service.Wait{wait},
	})
	if err != nil {
		return err
	}
	event := store.Record{Scope: runner.WebhookScope(svc.Pack()), Key: asked.ID, Value: svc.RedactJSON(value)}
	_, err = records.PutRecord(context.Background(), event)
	return err
}

// waits is the ledger of the questions that members have asked.
type waits struct{ service *service.Service }

// get reads as the operator, since PMCP's contract lets any client that has an approval's ID read it.
func (w waits) get(ctx context.Context, id string) (approval.Record, error) {
	reader := service.User{Operator: true}
	wait, err := w.service.Wait(ctx, reader, id)
	if err != nil {
		return approval.Record{}, err
	}
	var ask approval.Ask
	isAsk := wait.Kind == journal.Approval && len(wait.Options) > 0 && strings.HasPrefix(wait.Tool, approval.AskTool(""))
	if !isAsk || json.Unmarshal(wait.Arguments, &ask) != nil {
		return approval.Record{}, store.ErrNotFound
	}
	record := approval.NewRecord(id, wait.Role, ask)
	answer, err := w.service.AnswerTo(ctx, reader, id)
	if err != nil || answer == nil {
		return record, err
	}
	record.Status = approval.Resolved
	record.ResolvedBy = answer.By
	record.Note = answer.Note
	if answer.Decision == journal.Approve { // a denial has no verdict
		err = json.Unmarshal(answer.Content, &record.Verdict)
	}
	return record, err
}

func (w waits) resolve(ctx context.Context, user service.User, resolved approval.Record) error {
	verdict, err := json.Marshal(resolved.Verdict)
	if err == nil {
		_, err = w.service.Decide(ctx, user, resolved.ID, service.Decision{Approve: true, Content: verdict})
	}
	return err
}
