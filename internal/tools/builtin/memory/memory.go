// Package memory is the built-in mem-mcp server: notes that outlive a run, with ranked search.
package memory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/search"
	"github.com/troupe/troupe/internal/tools/builtin/kit"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

const (
	maxMemories  = 10_000
	maxText      = 100_000 // bytes, with the tags
	maxQuery     = 10_000
	maxResults   = 1000
	defaultLimit = 10
)

// The input schemas are those of PMCP's contract.
const (
	limitProperty = `"limit":{"type":"integer","minimum":0,"description":"10 by default"}`
	idInput       = `{"type":"object","properties":{"id":{"type":"string"}},"required":["id"]}`
	addInput      = `{"type":"object","properties":{"text":{"type":"string"},` +
		`"tags":{"type":"array","items":{"type":"string"}}},"required":["text"]}`
	searchInput = `{"type":"object","properties":{"query":{"type":"string","description":"plain words"},` +
		limitProperty + `},"required":["query"]}`
	recentInput = `{"type":"object","properties":{` + limitProperty + `}}`
)

// New returns the server's tools. scopeOf names the scope of records that holds a user's memories,
// which the server must have to itself. A call reaches no other, and each has its own limit.
func New(records store.Records, scopeOf func(tool.User) string) tool.Set {
	b := bank{records, scopeOf}
	return tool.Join(
		tool.Func(tool.Spec{
			Name: "mem__add", Description: "Save something for the team to remember.",
			Input: []byte(addInput), Idempotent: true,
		}, b.add),
		tool.Func(tool.Spec{
			Name: "mem__get", Description: "Get one memory by its id.",
			Input: []byte(idInput), ReadOnly: true, Private: true,
		}, labelled(b.get)),
		tool.Func(tool.Spec{
			Name: "mem__search", Description: "Find memories by their words, best first.",
			Input: []byte(searchInput), ReadOnly: true, Private: true,
		}, labelled(b.search)),
		tool.Func(tool.Spec{
			Name: "mem__list_recent", Description: "List memories, newest first.",
			Input: []byte(recentInput), ReadOnly: true, Private: true,
		}, labelled(b.recent)),
		tool.Func(tool.Spec{
			Name: "mem__delete", Description: "Forget one memory.",
			Input: []byte(idInput), Idempotent: true,
		}, b.forget),
	)
}

type bank struct {
	records store.Records
	scopeOf func(tool.User) string
}

// scope is where the memories of the current call's user are.
func (b bank) scope(ctx context.Context) string { return b.scopeOf(tool.CallOf(ctx).User) }

// note is what a memory says.
type note struct {
	Text string   `json:"text"`
	Tags []string `json:"tags,omitempty"`
}

// stored is a memory's record.
type stored struct {
	note
	// Labels are those of the run that added it. The first release stored none, so a stranger may be behind its memories.
	Labels *tool.Labels `json:"labels"`
}

type memory struct {
	ID string `json:"id"`
	note
	Ordinal int64 `json:"createdOrdinal"`

	written tool.Labels
}

func (m memory) labels() tool.Labels { return m.written }

func (f found) labels() (all tool.Labels) {
	for _, m := range f.Memories {
		all = all.Or(m.written)
	}
	return all
}

// labelled gives a result the labels of the memories in it.
func labelled[In any, Out interface{ labels() tool.Labels }](
	read func(context.Context, In) (Out, error),
) func(context.Context, In) (*tool.Result, error) {
	return func(ctx context.Context, in In) (*tool.Result, error) {
		out, err := read(ctx, in)
		if err != nil {
			return nil, err
		}
		data, err := plainjson.Marshal(out)
		result := tool.Text(string(data))
		result.Structured, result.Labels = data, out.labels()
		return result, err
	}
}

type reference struct {
	ID string `json:"id"`
}

func decode(r store.Record) (memory, error) {
	var s stored
	if err := json.Unmarshal(r.Value, &s); err != nil {
		return memory{}, fmt.Errorf("memory %s is damaged: %w", r.Key, err)
	}
	m := memory{ID: r.Key, note: s.note, Ordinal: r.Ordinal, written: tool.Labels{Untrusted: true}}
	if s.Labels != nil {
		m.written = *s.Labels
	}
	return m, nil
}

func (n note) check() error {
	size := len(n.Text)
	for _, tag := range n.Tags {
		size += len(tag) + 1
	}
	if size > maxText {
		return fmt.Errorf("limit exceeded: a memory and its tags hold at most %d bytes", maxText)
	}
	if strings.TrimSpace(n.Text) == "" {
		return errors.New("invalid arguments: text must be non-empty")
	}
	return nil
}

func (b bank) add(ctx context.Context, n note) (memory, error) {
	if err := n.check(); err != nil {
		return memory{}, err
	}
	id := kit.ID(ctx, "mem-")
	if earlier, err := b.records.Record(ctx, b.scope(ctx), id); err == nil {
		return decode(earlier)
	}
	count, err := b.records.CountRecords(ctx, b.scope(ctx))
	if err != nil {
		return memory{}, err
	}
	if count >= maxMemories {
		return memory{}, fmt.Errorf("limit exceeded: there are %d memories: delete some with mem__delete", maxMemories)
	}
	value, err := json.Marshal(stored{n, &tool.CallOf(ctx).Labels})
	if err != nil {
		return memory{}, err
	}
	record := store.Record{Scope: b.scope(ctx), Key: id, Value: value, Terms: search.Terms(n.Text)}
	record, err = b.records.PutRecord(ctx, record)
	if errors.Is(err, store.ErrExists) {
		return b.get(ctx, reference{id})
	}
	return memory{ID: id, note: n, Ordinal: record.Ordinal}, err
}

func (b bank) get(ctx context.Context, in reference) (memory, error) {
	record, err := b.records.Record(ctx, b.scope(ctx), in.ID)
	if errors.Is(err, store.ErrNotFound) {
		return memory{}, fmt.Errorf("memory not found: %.80s", in.ID)
	}
	if err != nil {
		return memory{}, err
	}
	return decode(record)
}

func (b bank) forget(ctx context.Context, in reference) (map[string]any, error) {
	err := b.records.DeleteRecord(ctx, b.scope(ctx), in.ID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	return map[string]any{"ok": true, "id": in.ID, "deleted": err == nil}, nil
}

type query struct {
	Text  string `json:"query"`
	Limit *int   `json:"limit"`
}

type found struct {
	Memories []memory `json:"memories"`
}

func (b bank) search(ctx context.Context, q query) (found, error) {
	if len(q.Text) > maxQuery {
		return found{}, fmt.Errorf("limit exceeded: a query holds at most %d bytes", maxQuery)
	}
	terms := search.QueryTerms(q.Text)
	if len(terms) == 0 { // which the store would take as "everything"
		return found{[]memory{}}, nil
	}
	return b.find(ctx, terms, q.Limit)
}

func (b bank) recent(ctx context.Context, q query) (found, error) { return b.find(ctx, nil, q.Limit) }

func (b bank) find(ctx context.Context, terms []string, limit *int) (found, error) {
	q := store.RecordQuery{Scope: b.scope(ctx), Terms: terms, Limit: defaultLimit}
	if limit != nil {
		q.Limit = min(*limit, maxResults)
	}
	if q.Limit == 0 { // which the store would take as "no limit"
		return found{[]memory{}}, nil
	}
	records, err := b.records.FindRecords(ctx, q)
	memories := make([]memory, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		memories[i], err = decode(records[i])
	}
	return found{memories}, err
}
