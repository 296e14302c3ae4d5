package teamserve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/internal/tools/builtin/kit"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// ledger is somewhere that approvals are kept.
type ledger interface {
	// get fails with store.ErrNotFound if the ID is not one of its own.
	get(ctx context.Context, id string) (approval.Record, error)
	// resolve stores a user's verdict. It fails with store.ErrAnswered unless the approval is still pending.
	resolve(ctx context.Context, user service.User, resolved approval.Record) error
}

// desk is approval-mcp as outside clients see it. Their asks have no run behind them, and return a pending record at once.
type desk struct {
	own   stored
	waits ledger                // what running members have asked, so that clients reach that too
	asked func(approval.Record) // hears of each new ask once it is stored
}

const (
	idProperty   = `{"type":"object","properties":{"approvalId":{"type":"string"}`
	getInput     = idProperty + `},"required":["approvalId"]}`
	resolveInput = idProperty + `,"decision":{"type":"string","description":"one of the approval's options"}},` +
		`"required":["approvalId","decision"]}`
)

func (d desk) tools(roles []approval.Role) tool.Set {
	return tool.Join(
		approval.AskTools(roles, false, d.ask),
		tool.Func(tool.Spec{
			Name:        "get_approval",
			Description: "Get an approval, with its verdict if it has one.",
			Input:       []byte(getInput),
			ReadOnly:    true,
		}, d.get),
		tool.Func(tool.Spec{
			Name:        "resolve_approval",
			Description: "Record a person's decision. The first one stands.",
			Input:       []byte(resolveInput),
			Idempotent:  true,
		}, d.resolve),
	)
}

type request struct {
	ID       string `json:"approvalId"`
	Decision string `json:"decision"`
}

func (d desk) ask(ctx context.Context, role string, ask approval.Ask) (approval.Record, error) {
	record := approval.NewRecord(kit.ID(ctx, "appr-"), role, ask)
	err := d.own.put(ctx, record, 0)
	if errors.Is(err, store.ErrExists) {
		return d.own.get(ctx, record.ID)
	}
	if err == nil {
		d.asked(record)
	}
	return record, err
}

func (d desk) find(ctx context.Context, id string) (approval.Record, ledger, error) {
	for _, kept := range []ledger{d.own, d.waits} {
		if record, err := kept.get(ctx, id); !errors.Is(err, store.ErrNotFound) {
			return record, kept, err
		}
	}
	return approval.Record{}, nil, fmt.Errorf("approval not found: %.80s", id)
}

func (d desk) get(ctx context.Context, in request) (approval.Record, error) {
	record, _, err := d.find(ctx, in.ID)
	return record, err
}

func (d desk) resolve(ctx context.Context, in request) (approval.Record, error) {
	record, kept, err := d.find(ctx, in.ID)
	if err != nil {
		return approval.Record{}, err
	}
	user, overHTTP := mcphost.Sender(ctx)
	if !overHTTP {
		user = auth.Operator()
	}
	if err := cmp.Or(user.CheckDecides(waitOf(record)), record.Allows(in.Decision)); err != nil {
		return approval.Record{}, err
	}
	record = record.Resolve(in.Decision, user.Name)
	if err := kept.resolve(ctx, user, record); !errors.Is(err, store.ErrAnswered) {
		return record, err
	}
	if first, err := kept.get(ctx, in.ID); err == nil && first.Verdict != nil {
		return approval.Record{}, fmt.Errorf("approval %s already resolved with verdict '%s'", in.ID, *first.Verdict)
	}
	return approval.Record{}, fmt.Errorf("approval %s already resolved", in.ID)
}

// waitOf returns an approval as the wait that it would be in a run.
func waitOf(record approval.Record) service.Wait {
	arguments, _ := plainjson.Marshal(record.Ask) // strings always encode
	return service.Wait{WaitOpened: journal.WaitOpened{
		ID:        record.ID,
		Kind:      journal.Approval,
		Tool:      approval.AskTool(record.TargetRole),
		Arguments: arguments,
		Question:  journal.Question{Message: record.Question, Role: record.TargetRole, Options: record.Options},
	}}
}

// stored is the ledger of outside clients' asks. Each is written once pending and once resolved.
// It must have the scope of records to itself.
type stored struct {
	records store.Records
	scope   string
}

const pendingVersion = 1

func (s stored) get(ctx context.Context, id string) (approval.Record, error) {
	var record approval.Record
	found, err := s.records.Record(ctx, s.scope, id)
	if err == nil {
		err = json.Unmarshal(found.Value, &record)
	}
	return record, err
}

func (s stored) resolve(ctx context.Context, _ service.User, resolved approval.Record) error {
	err := s.put(ctx, resolved, pendingVersion)
	if errors.Is(err, store.ErrExists) {
		return store.ErrAnswered
	}
	return err
}

func (s stored) put(ctx context.Context, record approval.Record, version int64) error {
	value, err := json.Marshal(record)
	if err == nil {
		_, err = s.records.PutRecord(ctx, store.Record{Scope: s.scope, Key: record.ID, Value: value, Version: version})
	}
	return err
}
