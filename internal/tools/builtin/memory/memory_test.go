package memory_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/tests/builtintest"
	"github.com/troupe/troupe/internal/tools/builtin/memory"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

type args = builtintest.Args

func setup(t *testing.T, texts ...string) builtintest.Client {
	c := builtintest.Client{T: t, Set: memory.New(memstore.New(), func(u tool.User) string { return u.Name })}
	for _, text := range texts {
		c.Text("mem__add", args{"text": text})
	}
	return c
}

func expect(t *testing.T, c builtintest.Client, name string, in args, want ...string) {
	t.Helper()
	var found struct{ Memories []struct{ Text string } }
	c.Decode(name, in, &found)
	var got []string
	for _, m := range found.Memories {
		got = append(got, m.Text)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s %v: got %q, want %q", name, in, got, want)
	}
}

func TestAMemoryCanBeReadUntilItIsDeleted(t *testing.T) {
	c := setup(t, "first")
	var added struct{ ID string }
	c.Decode("mem__add", args{"text": "second", "tags": []string{"x"}}, &added)
	id := args{"id": added.ID}
	c.Returns("mem__get", id, fmt.Sprintf(`{"id":"mem-%s","text":"second","tags":["x"],"createdOrdinal":2}`, added.ID[4:]))
	expect(t, c, "mem__list_recent", nil, "second", "first")
	expect(t, c, "mem__list_recent", args{"limit": 1}, "second")
	c.Returns("mem__list_recent", args{"limit": 0}, `{"memories":[]}`)
	c.Returns("mem__delete", id, fmt.Sprintf(`{"deleted":true,"id":%q,"ok":true}`, added.ID))
	c.Returns("mem__delete", id, fmt.Sprintf(`{"deleted":false,"id":%q,"ok":true}`, added.ID))
	c.Fails("mem__get", id, "memory not found: mem-")
	expect(t, c, "mem__search", args{"query": "second"})
}

func TestSearchFindsWordsInAnyScript(t *testing.T) {
	queries := map[string]string{
		"Die Straße ist zu": "STRASSE", "un cafe\u0301 noir": "CAFÉ", "ΟΔΟΣ Αθηνάς": "οδος", "İstanbul ofisi": "istanbul",
		"部署目标是云服务": "目标", "猫はかわいい": "猫が好き", "ｻｰﾊﾞｰを再起動": "サーバー", "我们用ＰＧ１６数据库": "pg16",
		"ฉันชอบกินข้าว": "ข้าว", "서울에서 회의": "서울", "यह किताब नई है": "किताब", "الاجتماع غدا": "غدا", "hy\u00adphen": "hyphen",
	}
	c := setup(t, "กาแฟร้อน", "कातिब")
	for text := range queries {
		c.Text("mem__add", args{"text": text})
	}
	for text, query := range queries {
		expect(t, c, "mem__search", args{"query": query}, text)
	}
}

func TestSearchRanksAndTakesNoSyntax(t *testing.T) {
	c := setup(t, "deploy on friday", "deploy target chosen", "lunch")
	expect(t, c, "mem__search", args{"query": `"deploy" AND -target*`}, "deploy target chosen", "deploy on friday")
	expect(t, c, "mem__search", args{"query": "deploy"}, "deploy on friday", "deploy target chosen")
	c.Returns("mem__search", args{"query": "*%"}, `{"memories":[]}`)
}

func TestARepeatedCallAddsOnce(t *testing.T) {
	c := setup(t, "same", "same")
	c.Base.Key = "call-1"
	c.Returns("mem__add", args{"text": "once"}, c.Text("mem__add", args{"text": "once"}))
	expect(t, c, "mem__list_recent", nil, "once", "same", "same")
}

func TestLimitsAreRefusedByName(t *testing.T) {
	c := setup(t, slices.Repeat([]string{"x"}, 10_000)...)
	c.Fails("mem__add", args{"text": " "}, "text must be non-empty")
	c.Fails("mem__add", args{"text": "x", "tags": []string{strings.Repeat("x", 100_000)}}, "100000 bytes")
	c.Fails("mem__add", args{"text": "x"}, "10000 memories")
	c.Fails("mem__search", args{"query": strings.Repeat("x", 10_001)}, "10000 bytes")
	expect(t, c, "mem__list_recent", args{"limit": 5000}, slices.Repeat([]string{"x"}, 1000)...)

	c.Base.User.Name = "another"
	c.Text("mem__add", args{"text": "there is room for this"})
	expect(t, c, "mem__list_recent", nil, "there is room for this")
}

func TestAMemoryHasTheLabelsOfTheRunThatAddedIt(t *testing.T) {
	records := memstore.New()
	set := memory.New(records, func(user tool.User) string { return user.ID })
	call := func(user, name, arguments string, labels tool.Labels) tool.Labels {
		c := &tool.Call{Name: name, Arguments: []byte(arguments), User: tool.User{ID: user}, Labels: labels}
		result, err := set.Call(t.Context(), c)
		if err != nil || result.IsError {
			t.Fatal(result, err)
		}
		return result.Labels
	}
	call("clean", "mem__add", `{"text":"milk"}`, tool.Labels{})
	call("marked", "mem__add", `{"text":"milk"}`, tool.Labels{Untrusted: true, Private: true})
	if _, err := records.PutRecord(t.Context(), store.Record{Scope: "old", Key: "k", Value: []byte(`{"text":"milk"}`)}); err != nil {
		t.Fatal(err)
	}
	for user, want := range map[string]tool.Labels{
		"clean": {}, "marked": {Untrusted: true, Private: true}, "old": {Untrusted: true},
	} {
		if got := call(user, "mem__list_recent", `{}`, tool.Labels{}); got != want {
			t.Errorf("%s: %+v", user, got)
		}
	}
}
