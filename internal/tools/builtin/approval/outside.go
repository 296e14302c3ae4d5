package approval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/user"
	"slices"

	"github.com/troupe/troupe/internal/front/mcpserve"
	"github.com/troupe/troupe/internal/tools/builtin/kit"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Ledger is somewhere that approvals are kept.
type Ledger interface {
	// Get fails with store.ErrNotFound if the ID is not one of its own.
	Get(ctx context.Context, id string) (Record, error)
	// Resolve stores a verdict that has been checked against the options and the caller's
	// roles. It fails with store.ErrAnswered unless the approval is still pending.
	Resolve(ctx context.Context, resolved Record) error
}

// Options adjusts the tools of outside clients.
type Options struct {
	// Notify is told of each new approval once it is stored. The ask waits for it to return.
	Notify func(Record)
	// Waits holds the approvals that running members wait for, so that clients reach those too.
	Waits Ledger
}

const (
	idProperty   = `{"type":"object","properties":{"approvalId":{"type":"string"}`
	getInput     = idProperty + `},"required":["approvalId"]}`
	resolveInput = idProperty + `,"decision":{"type":"string","description":"one of the approval's options"}},"required":["approvalId","decision"]}`
)

// Outside returns the tools of MCP clients, whose asks return a pending Record at once.
// It must have the scope of records to itself.
func Outside(roles []Role, records store.Records, scope string, opts Options) tool.Set {
	d := desk{stored{records, scope}, opts}
	return tool.Join(
		askTools(roles, false, d.ask),
		tool.Func(tool.Spec{Name: "get_approval", Description: "Get an approval, with its verdict if it has one.", Input: []byte(getInput), ReadOnly: true}, d.get),
		tool.Func(tool.Spec{Name: "resolve_approval", Description: "Record a person's decision. The first one stands.", Input: []byte(resolveInput), Idempotent: true}, d.resolve),
	)
}

type desk struct {
	own stored
	Options
}

type request struct {
	ID       string `json:"approvalId"`
	Decision string `json:"decision"`
}

func (d desk) ask(ctx context.Context, role string, ask Ask) (Record, error) {
	record := NewRecord(kit.ID(ctx, "appr-"), role, ask)
	err := d.own.put(ctx, record, 0)
	if errors.Is(err, store.ErrExists) {
		return d.own.Get(ctx, record.ID)
	}
	if err == nil && d.Notify != nil {
		d.Notify(record)
	}
	return record, err
}

func (d desk) find(ctx context.Context, id string) (Record, Ledger, error) {
	for _, ledger := range []Ledger{d.own, d.Waits} {
		if ledger == nil {
			continue
		}
		if record, err := ledger.Get(ctx, id); !errors.Is(err, store.ErrNotFound) {
			return record, ledger, err
		}
	}
	return Record{}, nil, fmt.Errorf("approval not found: %.80s", id)
}

func (d desk) get(ctx context.Context, in request) (Record, error) {
	record, _, err := d.find(ctx, in.ID)
	return record, err
}

func (d desk) resolve(ctx context.Context, in request) (Record, error) {
	record, ledger, err := d.find(ctx, in.ID)
	if err != nil {
		return Record{}, err
	}
	by, err := resolver(ctx, record.TargetRole)
	if err := cmp.Or(err, record.allows(in.Decision)); err != nil {
		return Record{}, err
	}
	record = record.Resolve(in.Decision, by)
	if err := ledger.Resolve(ctx, record); !errors.Is(err, store.ErrAnswered) {
		return record, err
	}
	if first, err := ledger.Get(ctx, in.ID); err == nil && first.Verdict != nil {
		return Record{}, fmt.Errorf("approval %s already resolved with verdict '%s'", in.ID, *first.Verdict)
	}
	return Record{}, fmt.Errorf("approval %s already resolved", in.ID)
}

// resolver names who is deciding, if they may. Off HTTP that is whoever can write the store.
func resolver(ctx context.Context, role string) (string, error) {
	caller, overHTTP := mcpserve.CallerOf(ctx)
	switch {
	case tool.CallOf(ctx).Run != "":
		return "", errors.New("an agent cannot resolve an approval")
	case overHTTP && !caller.Admin && !slices.Contains(caller.Roles, role):
		return "", fmt.Errorf("resolving this approval needs a token with the role %q", role)
	case overHTTP:
		return cmp.Or(caller.Name, "token"), nil
	}
	if login, err := user.Current(); err == nil {
		return login.Username, nil
	}
	return "local", nil
}

// stored is the Ledger of outside clients' asks. Each is written once pending and once resolved.
type stored struct {
	records store.Records
	scope   string
}

const pendingVersion = 1

func (s stored) Get(ctx context.Context, id string) (Record, error) {
	var record Record
	found, err := s.records.Record(ctx, s.scope, id)
	if err == nil {
		err = json.Unmarshal(found.Value, &record)
	}
	return record, err
}

func (s stored) Resolve(ctx context.Context, resolved Record) error {
	err := s.put(ctx, resolved, pendingVersion)
	if errors.Is(err, store.ErrExists) {
		return store.ErrAnswered
	}
	return err
}

func (s stored) put(ctx context.Context, record Record, version int64) error {
	value, err := json.Marshal(record)
	if err == nil {
		_, err = s.records.PutRecord(ctx, store.Record{Scope: s.scope, Key: record.ID, Value: value, Version: version})
	}
	return err
}
