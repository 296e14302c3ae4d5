package approval_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/troupe/troupe/internal/tests/builtintest"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/tool"
)

type args = builtintest.Args

const ask = "team_approval__ask_release_manager"

var (
	roles    = []approval.Role{{Name: "Release-manager", Description: "Signs off."}}
	question = args{"question": "Ship?", "options": []string{"yes", "no"}, "subjectRef": "plan.md"}
)

func TestAMemberWaitsAndGetsTheVerdict(t *testing.T) {
	c := builtintest.Client{T: t, Set: approval.Members(roles)}
	if specs, _ := c.Set.List(t.Context()); len(specs) != 1 {
		t.Errorf("a member is offered %v", specs)
	}
	q := c.Call(ask, question).Pending.Questions[0]
	if want := (tool.Question{Key: q.Key, Role: "Release-manager", Options: []string{"yes", "no"}, Message: "Ship?\nAbout: plan.md"}); !reflect.DeepEqual(q, want) {
		t.Errorf("asked %+v", q)
	}
	c.Fails(ask, args{"question": "Ship?", "options": []string{}}, "options")
	c.Fails(ask, args{"question": " ", "options": []string{"yes"}}, "non-empty")
	answer := func(a tool.Answer) { c.Base.Resume = &tool.Resume{Answers: map[string]tool.Answer{q.Key: a}} }
	const record = `{"id":"w1","approvalId":"w1","question":"Ship?","options":["yes","no"],"subjectTaskId":null,"subjectRef":"plan.md",` +
		`"targetRole":"Release-manager","taskId":null,"status":"resolved","verdict":%q,"resolvedBy":"ops"}`
	answer(tool.Answer{ID: "w1", Accepted: true, By: "ops", Content: []byte(`"no"`)})
	c.Returns(ask, question, fmt.Sprintf(record, "no"))
	answer(tool.Answer{ID: "w1", Accepted: true, By: "ops"})
	c.Returns(ask, question, fmt.Sprintf(record, "yes"))
	answer(tool.Answer{ID: "w1", Accepted: true, Content: []byte(`"maybe"`)})
	c.Fails(ask, question, "not in the option set")
	answer(tool.Answer{ID: "w1", Note: "not on a Friday"})
	c.Fails(ask, question, "not on a Friday")
}

func TestRolesWithOneSlugAreRefused(t *testing.T) {
	if _, err := approval.Members([]approval.Role{{Name: "a-b"}, {Name: "A b"}}).List(t.Context()); err == nil {
		t.Error("listed both")
	}
}
