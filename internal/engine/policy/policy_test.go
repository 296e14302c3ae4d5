package policy

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/tool"
)

func when(t *testing.T, source string) *Condition {
	t.Helper()
	c, err := NewCondition(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return c
}

func TestAConditionHoldsFailsOrCannotJudge(t *testing.T) {
	for _, c := range []struct{ when, arguments, want string }{
		{`args.env == 'prod'`, `{"env":"prod"}`, "true"},
		{`args.env == 'prod'`, `{"env":"dev"}`, "false"},
		{`args.env == 'prod'`, `{}`, "false"},
		{`args.env == 'prod'`, `{"env":null}`, "false"},
		{`args.env == 'prod'`, `{"env":["prod"]}`, "compares a list with a string"},
		{`args.env != 'dev'`, `{"env":"prod"}`, "true"},
		{`args.env != 'dev'`, `{"env":1}`, "compares a number"},
		{`args.env == 'prod'`, `{"ENV":"prod"}`, "may be taken for"},
		{`args.env == 'prod'`, `{"env":"dev","env":"prod"}`, "twice"},
		{`args.dry_run == false`, `{"dryRun":false}`, "may be taken for"},
		{`args.size == 1`, `{"ſize":1}`, "may be taken for"},
		{`args.n == 1`, `{"n":1.0}`, "true"},
		{`args.n == 9007199254740993`, `{"n":9007199254740992}`, "false"},
		{`args.n in 1..5`, `{"n":"3"}`, "compares a string"},
		{`args.env in ['prod', 'live']`, `{"env":"live"}`, "true"},
		{`args.env not in ['dev']`, `{"env":"dev"}`, "false"},
		{`'root' in args.users`, `{"users":["a",["root"]]}`, "compares a string with a list"},
		{`'root' in args.users`, `{}`, "false"},
		{`'force' in args`, `{"force":0}`, "true"},
		{`'force' in args`, `{"Force":0}`, "may be taken for"},
		{`get(args, 'env') == 'prod'`, `{"Env":"prod"}`, "may be taken for"},
		{`any(args.steps, .env == 'prod')`, `{"steps":[{"env":"dev"},{"Env":"prod"}]}`, "may be taken for"},
		{`args.to?.env == 'prod'`, `{}`, "false"},
		{`args.tags == ['a']`, `{"tags":["a"]}`, "true"},
		{`args.tags == ['a']`, `{"tags":[["a"]]}`, "compares a list"},
		{`args.x`, `{"x":"yes"}`, "neither true nor false"},
		{`$env.args.x == 1`, `{"x":1}`, "true"},
		{`user.name == 'ann' && 'ops' in user.roles && input.n == 2 && tool == 't'`, `{}`, "true"},
	} {
		holds, err := when(t, c.when).Holds(Call{
			Tool: "t", Arguments: []byte(c.arguments), User: User{"ann", []string{"ops"}},
			Input: func() json.RawMessage { return []byte(`{"n":2}`) },
		})
		got := map[bool]string{true: "true", false: "false"}[holds]
		if err != nil {
			got = err.Error()
		}
		if got != c.want && (err == nil || c.want == "true" || c.want == "false" || !strings.Contains(got, c.want)) {
			t.Errorf("%s on %s: got %q, want %q", c.when, c.arguments, got, c.want)
		}
	}
}

func TestAConditionThatCannotBeRightDoesNotCompile(t *testing.T) {
	for _, source := range []string{`user.role == 'x'`, `user.roles == 'x'`, `arg.x`, `now() > now()`, `tool`} {
		if _, err := NewCondition(source); err == nil {
			t.Errorf("%s compiled", source)
		}
	}
}

func TestRolesThatWereNeverRecordedCannotBeJudged(t *testing.T) {
	guest := when(t, `'guest' in user.roles`)
	if _, err := guest.Holds(Call{User: User{ID: "ann"}}); err == nil {
		t.Error("a run of the first release passed for one whose user has no roles")
	}
	for _, user := range []User{{}, {"ann", []string{}}} {
		if holds, err := guest.Holds(Call{User: user}); holds || err != nil {
			t.Errorf("%+v: got %v, %v", user, holds, err)
		}
	}
}

func TestPatternsNameTools(t *testing.T) {
	specs := []tool.Spec{{Name: "a__get"}, {Name: "b__get"}, {Name: "a__files/read"}, {Name: "a__x__y"}, {Name: "plain"}}
	for pattern, want := range map[string]string{
		"a__*": "a__get a__files/read a__x__y", "*__get": "a__get b__get", "g*": "a__get b__get",
		"get": "", "files*": "a__files/read", "x__y": "", "plain": "plain", "[": "",
	} {
		if got := strings.Join(Names(Select([]string{pattern}, specs)), " "); got != want {
			t.Errorf("%s selects %q, want %q", pattern, got, want)
		}
	}
}

func TestARuleThatMatchesNothingBearsOnTheWritesOfItsServers(t *testing.T) {
	specs := []tool.Spec{{Name: "a__put"}, {Name: "a__get", ReadOnly: true}, {Name: "b__put"}, {Name: "plain"}}
	for pattern, want := range map[string]string{
		"a__gone": "a__put", "a__go*": "a__put", "*__gone": "a__put b__put plain", "gone": "a__put b__put plain",
	} {
		// The earlier entry must not hide the flawed one, nor the flawed one the later.
		rules := Rules{Approve: []Rule{{Tool: "a__put"}, {Tool: pattern, By: "manager"}, {Tool: "b__put", By: "cfo"}}}
		bound := rules.Bind(Listing{Available: specs, Offered: specs})
		asks := func(spec tool.Spec, role string) bool {
			approvals := bound.Guard(spec).Judge(Call{}).Approvals
			return slices.ContainsFunc(approvals, func(a Approval) bool { return a.Role == role })
		}
		asked := slices.DeleteFunc(slices.Clone(specs), func(spec tool.Spec) bool { return !asks(spec, "manager") })
		if got := strings.Join(Names(asked), " "); got != want || len(bound.Faults) != 1 || !asks(specs[2], "cfo") {
			t.Errorf("%s asks before %q, want %q; the faults are %q", pattern, got, want, bound.Faults)
		}
	}
}

func TestAGlobForToolsToComeOnlyWarnsWhileNothingWrites(t *testing.T) {
	specs := []tool.Spec{{Name: "a__get", ReadOnly: true}}
	bound := Rules{Deny: []Rule{{Tool: "*delete*"}, {Tool: Writes}}}.Bind(Listing{Available: specs, Offered: specs})
	if len(bound.Faults) != 0 || len(bound.Warnings) != 1 {
		t.Errorf("the faults are %q, and the warnings %q", bound.Faults, bound.Warnings)
	}
}

func TestARuleOutlivesNoRename(t *testing.T) {
	taking := func(name, properties string) tool.Spec {
		return tool.Spec{Name: name, Input: []byte(`{"type":"object","properties":{` + properties + `}}`)}
	}
	specs := []tool.Spec{
		taking("a__stop", `"env":{}`), taking("a__deploy", `"environment":{}`), taking("a__note", `"text":{}`),
		taking("a__restart", ""), {Name: "a__salaries", ReadOnly: true}, {Name: "b__get", ReadOnly: true},
	}
	for _, c := range []struct {
		tool, when, arguments string
		refused               string
		faults                int
	}{
		{"a__*", `args.env == 'prod'`, `{}`, "a__deploy", 0},
		{"a__*", `args.env == 'prod' || args.environment == 'prod'`, `{}`, "", 0},
		{"a__*", `tool == 'a__stop' && args.env == 'prod'`, `{}`, "", 0},
		{"a__restart", `args.env == 'prod'`, `{}`, "a__restart", 0},
		{"a__restart", `args.env == 'prod'`, `{"env":"dev"}`, "", 0},
		{"b__*", `tool in ['b__fetch']`, `{}`, "b__get", 1},
		{"b__read", "", `{}`, "b__get", 1},
		{"a__read_*", "", `{}`, "a__stop a__deploy a__note a__restart a__salaries", 1},
	} {
		bound := Rules{Deny: []Rule{{Tool: c.tool, When: when(t, c.when)}}}.Bind(Listing{Available: specs, Offered: specs})
		refused := slices.DeleteFunc(slices.Clone(specs), func(spec tool.Spec) bool {
			return bound.Guard(spec).Judge(Call{Tool: spec.Name, Arguments: []byte(c.arguments)}).Refusal == ""
		})
		if got := strings.Join(Names(refused), " "); got != c.refused || len(bound.Faults) != c.faults {
			t.Errorf("%s when %s refuses %q, want %q; the faults are %q", c.tool, c.when, got, c.refused, bound.Faults)
		}
	}
}
