package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
)

// shopTools is what the server s lists.
const shopTools = `[
{"name": "refund_order", "annotations": {"destructiveHint": false},
 "inputSchema": {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}},
{"name": "deploy", "annotations": {"destructiveHint": false},
 "inputSchema": {"type": "object", "properties": {"env": {"type": "string"}, "x": {"type": "boolean"}}}},
{"name": "release", "annotations": {"destructiveHint": false},
 "inputSchema": {"type": "object", "properties": {"env": {"type": "string", "default": "prod"}}}},
{"name": "open", "annotations": {"destructiveHint": false}, "inputSchema": {"type": "object"}},
{"name": "sloppy", "annotations": {"destructiveHint": false},
 "inputSchema": {"properties": {"env": {"type": "str", "required": true}, "to": {"$ref": "#/nowhere"}}}},
{"name": "wipe", "annotations": {"destructiveHint": true}, "inputSchema": {"type": "object"}},
{"name": "get", "annotations": {"readOnlyHint": true}, "inputSchema": {"type": "object"}},
{"name": "titled", "annotations": {"title": "Titled"}, "inputSchema": {"type": "object"}},
{"name": "drop_database", "inputSchema": {"type": "object"}}
]`

// withShop gives the user an agent with the given settings, whose model makes the calls, each
// "TOOL ARGUMENTS", in turn, and then repeats the last result.
func (u *user) withShop(agent string, calls ...string) *user {
	var replies []string
	for _, call := range calls {
		name, arguments, _ := strings.Cut(call, " ")
		replies = append(replies, fmt.Sprintf("{call: {tool: s__%s, arguments: %s}}", name, arguments))
	}
	if !strings.Contains(agent, "tools:") {
		agent = "tools: [s__*], " + agent
	}
	u.write("tools.json", shopTools)
	u.write("troupe.yaml", fmt.Sprintf(`name: shop
models:
  m: {provider: script, replies: [%s, "I heard: {{ last }}"]}
servers:
  s: {command: %q, args: [tools.json, calls.txt]}
agents:
  a: {%s}
`, strings.Join(replies, ", "), program(u.t, "./internal/tests/e2e/mimic"), agent))
	return u
}

// serverGot checks all the calls that have reached the server.
func (u *user) serverGot(calls ...string) {
	u.t.Helper()
	if got, want := strings.TrimSpace(u.read("calls.txt")), strings.Join(calls, "\n"); got != want {
		u.t.Errorf("the server got %q, want %q", got, want)
	}
}

// asks checks that a command, run with --json, leaves one approval open, and returns it.
func (p *process) asks(role string, cause policy.Cause) runner.Wait {
	p.t.Helper()
	waiting := p.exits(4).result().Waiting
	if len(waiting) != 1 || waiting[0].Role != role || waiting[0].Cause != cause {
		p.t.Fatalf("want an approval from %q with the cause %s, got:\n%s", role, cause, p)
	}
	return waiting[0]
}

func (u *user) renameOnServer(from, to string) {
	u.write("tools.json", strings.Replace(u.read("tools.json"), from, to, 1))
}

// fate is what becomes of a call under an agent's settings.
type fate struct {
	agent, call string
	sent        string       // the arguments that the server gets, or the approver sees
	cause       policy.Cause // if it asks
	role        string
	says        string // in the approval's reason, or in what the model hears
}

func checkFates(t *testing.T, fates []fate, flags ...string) {
	for _, f := range fates {
		t.Run(f.agent+" "+f.call, func(t *testing.T) {
			u := newUser(t).withShop(f.agent, f.call)
			run := u.start(append([]string{"run", "go", "--json"}, flags...)...)
			name, _, _ := strings.Cut(f.call, " ")
			switch {
			case f.cause != "":
				wait := run.asks(f.role, f.cause)
				contains(t, wait.Reason, f.says)
				if shown := strings.Join(strings.Fields(string(wait.Arguments)), ""); f.sent != "" && shown != f.sent {
					t.Errorf("the approver sees %s, want %s", shown, f.sent)
				}
				u.serverGot()
			case f.sent != "":
				run.exits(0)
				u.serverGot(name + " " + f.sent)
			default:
				contains(t, run.exits(0).result().Text(), "The call was not made", f.says)
				u.serverGot()
			}
		})
	}
}

func TestNoSpellingOfAnArgumentGetsPastARule(t *testing.T) {
	rule := func(tool, when string) string { return fmt.Sprintf("approve: {tool: s__%s, when: %q}", tool, when) }
	const prod, flag = "args.env == 'prod'", "args.x == true"
	checkFates(t, []fate{
		// What has one reading is converted, for the rule, the approver and the server alike.
		{agent: rule("deploy", prod), call: `deploy {"Env": "prod"}`, cause: policy.RuleApplies, sent: `{"env":"prod"}`},
		{agent: rule("deploy", flag), call: `deploy {"x": "true"}`, cause: policy.RuleApplies, sent: `{"x":true}`},
		{agent: rule("deploy", prod), call: `deploy {"Env": "dev"}`, sent: `{"env":"dev"}`},
		{call: `refund_order {"amount": "5"}`, sent: `{"amount":5}`},
		// Anything else is the model's to mend, and troubles no person.
		{agent: rule("deploy", prod), call: `deploy {"env": ["prod"]}`, says: "env"},
		{agent: rule("deploy", prod), call: `deploy {"environment": "prod"}`, says: "environment"},
		{agent: "approve: s__refund_order", call: `refund_order {"amount": "lots"}`, says: "amount"},
		// A schema's default counts, and the approver is shown it.
		{agent: rule("release", prod), call: `release {}`, cause: policy.RuleApplies, says: `{"env":"prod"}`},
		{agent: rule("deploy", prod), call: `deploy {}`, sent: `{}`},
		// Where the schema is open or sloppy, the tool works, and a guard that cannot judge asks.
		{agent: rule("open", prod), call: `open {"Env": "prod"}`, cause: policy.RuleApplies},
		{agent: rule("open", prod), call: `open {"env": ["prod"]}`, cause: policy.CannotJudge, says: "a list"},
		{agent: rule("open", flag), call: `open {"x": 1}`, cause: policy.CannotJudge, says: "a number"},
		{agent: rule("open", flag), call: `open {"x": "yes"}`, cause: policy.CannotJudge, says: "a string"},
		{agent: rule("open", prod), call: `open {"env": "dev"}`, sent: `{"env":"dev"}`},
		{agent: rule("sloppy", prod), call: `sloppy {"env": "dev", "to": 1}`, sent: `{"env":"dev","to":1}`},
		{agent: rule("sloppy", prod), call: `sloppy {"env": ["prod"]}`, cause: policy.CannotJudge},
	})
}

func TestACallThatARuleCannotJudgeStillMeetsTheLaterRules(t *testing.T) {
	u := newUser(t).withShop(`approve: [{tool: s__open, when: args.x == true}, {tool: s__open, when: args.n > 9, by: cfo}]`,
		`open {"x": 0, "n": 10}`)
	u.start("run", "go", "--json", "--yes").asks("cfo", policy.RuleApplies)
	u.serverGot()
}

func TestAToolWithNoAnnotationsAsksUnlessItIsNamedOrMarked(t *testing.T) {
	checkFates(t, []fate{
		{call: "drop_database {}", cause: policy.Unannotated, says: "name it in full"},
		{agent: "tools: [s__drop_*]", call: "drop_database {}", cause: policy.Unannotated},
		{agent: "tools: [s__drop_database]", call: "drop_database {}", sent: "{}"},
		{agent: "tools: [drop_database]", call: "drop_database {}", sent: "{}"},
		{agent: "approve: none", call: "drop_database {}", sent: "{}"},
		{agent: "tools: [s__titled]", call: "titled {}", cause: policy.Destructive, says: "do not rule out"},
	})

	u := newUser(t).withShop("tools: []", "drop_database {}")
	u.edit("  s: {command", "  unused: {command")
	u.write("mcp.json", fmt.Sprintf(`{"mcpServers": {"s": {"command": %q, "args": ["tools.json", "calls.txt"]}}}`,
		program(t, "./internal/tests/e2e/mimic")))
	u.start("run", "go", "--json", "--mcp-config", "mcp.json").asks("", policy.Unannotated)
}

func TestThePackFillsInEachHintThatAServerLeftOut(t *testing.T) {
	u := newUser(t).withShop("", "drop_database {}", "titled {}", "wipe {}")
	u.edit("calls.txt]", "calls.txt], read_only: [titled, wipe], idempotent: [drop_*]")
	if wait := u.start("run", "go", "--json").asks("", policy.Destructive); wait.Tool != "s__wipe" {
		t.Errorf("%s asks, where only the tool that its server calls destructive should", wait.Tool)
	}
	u.serverGot("drop_database {}", "titled {}")
}

func TestARuleForOtherToolsRemovesNoProtection(t *testing.T) {
	const large = `when: "(args.amount ?? 0) > 100", by: finance}`
	checkFates(t, []fate{
		{agent: "approve: {tool: writes, " + large, call: "wipe {}", cause: policy.Destructive, says: "under allow"},
		{agent: "approve: {tool: s__*, " + large, call: "wipe {}", cause: policy.Destructive},
		{agent: "approve: {tool: s__*, " + large, call: "drop_database {}", cause: policy.Unannotated},
		{agent: "approve: {tool: s__wipe, " + large, call: `wipe {"amount":5}`, sent: `{"amount":5}`},
	})
}

func TestAllowLiftsOnlyTheDefault(t *testing.T) {
	const scratch = `allow: {tool: s__wipe, when: "args.db == 'scratch'"}`
	checkFates(t, []fate{
		{agent: "allow: [s__*]", call: "drop_database {}", sent: "{}"},
		{agent: scratch, call: `wipe {"db": "scratch"}`, sent: `{"db":"scratch"}`},
		{agent: scratch, call: `wipe {"db": "main"}`, cause: policy.Destructive},
		{agent: scratch, call: `wipe {"db": ["scratch"]}`, cause: policy.Destructive},
		{agent: "allow: s__wipe, approve: {tool: writes, by: ops}", call: "wipe {}", cause: policy.RuleApplies, role: "ops"},
	})
}

func TestDenyWinsOverEverything(t *testing.T) {
	const prod = `deny: {tool: s__open, when: "args.env == 'prod'"}`
	checkFates(t, []fate{
		{agent: "deny: s__wipe, allow: s__wipe", call: "wipe {}", says: "deny s__wipe"},
		{agent: "deny: s__wipe, approve: none", call: "wipe {}", says: "deny s__wipe"},
		{agent: "deny: writes, approve: {tool: s__wipe, by: ops}", call: "wipe {}", says: "deny writes"},
		{agent: "deny: s__get", call: "get {}", says: "deny s__get"},
		{agent: prod, call: `open {"ENV": "prod"}`, says: "args.env == 'prod'"},
		{agent: prod, call: `open {"env": ["prod"]}`, says: "could not be evaluated"},
		{agent: prod, call: `open {"env": "dev"}`, sent: `{"env":"dev"}`},
	}, "--yes")

	u := newUser(t).withShop("", "wipe {}")
	u.troupe(4, "run", "go")
	u.edit("tools: [s__*],", "tools: [s__*], deny: s__wipe")
	u.troupe(0, "approvals", "approve", "last", "--resume").says("deny s__wipe")
	u.serverGot()

	u.edit("deny: s__wipe", "deny: {tool: s__wipe, by: ops}")
	u.troupe(2, "check").says("deny asks nobody")
}

func TestARuleThatGuardsNothingStopsANewRun(t *testing.T) {
	for rules, says := range map[string]string{
		"approve: {tool: s__refund, by: manager}":                   `did you mean "s__refund_order"?`,
		"approve: refund":                                           "correct it, or remove it",
		"approve: s__repay_*":                                       `matches "s__repay_*"`,
		"approve: {tool: s__refund_order, when: args.amuont == 1}":  `did you mean "amount"?`,
		"approve: [writes, {tool: s__refund_order, by: manager}]":   "manager is never asked",
		"deny: s__drop_db":                                          "deny: no server has a tool",
		"deny: {tool: s__deploy, when: args.environment == 'prod'}": `no field "environment"`,
		"deny: {tool: s__wipe, when: input.teir == 1}, input: {type: object, properties: {tier: {}}}": `did you mean "tier"?`,
	} {
		u := newUser(t).withShop(rules, `refund_order {"amount": 9999}`)
		u.troupe(2, "run", "{}", "--yes").says("troupe.yaml:7:", says)
		u.troupe(2, "check").says(says, "1 error")
		u.serverGot()
	}

	u := newUser(t).withShop("approve: s__refund", `refund_order {"amount": 9999}`)
	_, url := u.serve()
	status, body := request(t, "POST", url+"/run", "", `{"input": "go"}`)
	if _, runs := request(t, "GET", url+"/v1/runs", "", ""); status != http.StatusBadRequest || strings.Contains(runs, `"id"`) {
		t.Errorf("got %d %s, and the runs %s", status, body, runs)
	}
	contains(t, body, "guards nothing")
}

func TestAMembersRuleThatGuardsNothingStopsItsTeam(t *testing.T) {
	u := newUser(t).withShop("approve: s__refund", "get {}")
	u.write("troupe.yaml", u.read("troupe.yaml")+"  lead: {model: fixed}\nteams: {desk: {entry: lead, members: [lead, a]}}")
	u.troupe(2, "run", "-a", "desk", "go").says("guards nothing")

	// A rule for a team's tool is at rest outside the team, and is checked inside it.
	u.edit("approve: s__refund", "approve: {tool: fs__write, when: args.pth == 'x'}")
	u.edit("members:", "builtins: [team-fs], members:")
	u.troupe(0, "run", "-a", "a", "go")
	u.troupe(2, "run", "-a", "desk", "go").says(`did you mean "path"?`)
	u.troupe(2, "check").says(`did you mean "path"?`)
}

func TestInARunUnderWayARuleThatGuardsNothingAsksItsRole(t *testing.T) {
	const large = "{tool: s__refund_order, when: args.amount == 9999, by: manager}"
	for name, change := range map[string]struct{ from, to, call string }{
		"the tool is renamed":     {`"refund_order"`, `"refund"`, `refund {"amount": 9999}`},
		"the argument is renamed": {`{"amount": {"type": "number"}}, "required": ["amount"]`, `{"sum": {}}`, `refund_order {"sum": 9999}`},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).withShop("approve: ["+large+"]", "wipe {}", "get {}", change.call)
			u.troupe(4, "run", "go")
			u.troupe(0, "approvals", "deny", "last")
			u.renameOnServer(change.from, change.to)
			u.start("runs", "resume", "last", "--yes", "--json").asks("manager", policy.BrokenRule)
			u.serverGot("get {}")
		})
	}
}

func TestInARunUnderWayADenyThatGuardsNothingRefusesItsServersCalls(t *testing.T) {
	u := newUser(t).withShop("deny: s__drop_database, approve: s__get", "get {}", "drop {}")
	u.troupe(4, "run", "go")
	u.renameOnServer(`"drop_database"`, `"drop"`)
	u.troupe(0, "approvals", "approve", "last")
	u.troupe(0, "runs", "resume", "last", "--yes").says("deny may have meant it")
	u.serverGot()
}

func TestAServerThatIsDownIsNotARenamedTool(t *testing.T) {
	u := newUser(t).withShop("tools: [s__*, far__*], approve: [far__pay, pay], deny: [far__burn, off__burn]", "deploy {}")
	u.edit("servers:\n", "servers:\n  far: {command: ./absent}\n  off: {command: ./absent, disabled: true}\n")
	u.troupe(0, "check")
	u.troupe(0, "run", "go")
	u.serverGot("deploy {}")
}

func TestARuleReadsTheUserAndTheInput(t *testing.T) {
	u := newUser(t).withShop(`input: {type: object}, approve: [
    {tool: s__deploy, when: "'staff' not in user.roles || user.name == 'bob' || input.urgent == false", by: boss}]`, "deploy {}")
	u.edit("models:\n", `models:
  lead: {provider: script, replies: [{call: {tool: team_mcp__a, arguments: {message: "{{ input }} "}}}, done]}
`)
	u.edit("a: {tools", "lead: {model: lead}\n  a: {model: m, tools")
	u.write("troupe.yaml", u.read("troupe.yaml")+`teams: {desk: {entry: lead, members: [lead, a]}}
users:
  ann: {token: ann-token-0123456789, roles: [staff]}
  bob: {token: bob-token-0123456789, roles: [staff, boss]}
  eve: {token: eve-token-0123456789}
`)
	_, url := u.serve()
	for _, agent := range []string{"a", "desk"} {
		for _, c := range []struct{ user, urgent, status string }{
			{"ann", "true", "completed"}, {"ann", "false", "waiting"}, {"bob", "true", "waiting"}, {"eve", "true", "waiting"},
		} {
			start := fmt.Sprintf(`{"agent": %q, "input": {"urgent": %s}}`, agent, c.urgent)
			_, body := request(t, "POST", url+"/run", c.user+"-token-0123456789", start)
			if string(decode[runner.Result](t, body).Status) != c.status || strings.Contains(body, "cannot_judge") {
				t.Errorf("%s, with %s: want %s, got %s", c.user, start, c.status, body)
			}
		}
	}
	u.serverGot("deploy {}", "deploy {}")

	u.edit("user.name", "user.email")
	u.troupe(2, "check").says("does not compile", "email")
}

func TestCheckShowsWhichToolsRunAskOrAreRefused(t *testing.T) {
	u := newUser(t).withShop(`approve: {tool: s__refund_order, when: args.amount > 100, by: manager},
      deny: s__wipe, allow: [s__titled, s__gone]`, "get {}")
	check := u.troupe(0, "check").says(`allow: no server has a tool that matches "s__gone"`)
	contains(t, strings.Join(strings.Fields(check.stdout.String()), " "),
		"a s__refund_order asks manager if args.amount > 100 approve: s__refund_order a s__refund_order runs otherwise",
		"a s__wipe is refused deny: s__wipe",
		"a s__titled runs allow: s__titled",
		"a s__get runs it is read-only",
		"a s__drop_database asks the tool has no annotations")
	u.troupe(0, "check", "--json").says(`"guards"`, `"refused"`)
}

func TestCheckReportsEveryMistypedRule(t *testing.T) {
	u := newUser(t)
	u.write("troupe.yaml", `version: 1
servers: {box: {builtin: toolbox}, other: {builtin: toolbox}}
agents:
  a:
    model: fixed
    tools: [box__*]
    approve:
      - {tool: box__calculate, when: args.expresion == "1"}
      - box__word_cuont
      - other__calculate
`)
	hints := []string{`args has no field "expresion"; did you mean "expression"?`, `did you mean "box__word_count"?`}
	u.troupe(2, "check").says(hints...).says("2 errors")
	if run := u.troupe(2, "run", "hi").says(hints...); strings.Contains(run.String(), `matches "other__calculate"`) {
		t.Errorf("a rule for a server that the agent does not use is no fault:\n%s", run)
	}
}

func TestARuleWhoseRoleIsNeverAskedFailsCheck(t *testing.T) {
	const pay, large = "{tool: l__pay, by: manager, when: args.linger > 100}", "{tool: l__pay, by: owner, when: args.linger > 1000}"
	for rules, code := range map[string]int{
		"writes, " + pay: 2, "l__*, " + pay: 2, pay + ", " + large: 2,
		pay + ", writes": 0, large + ", " + pay: 0, "l__pay, {tool: writes, by: manager}": 0,
		"{tool: l__pay, by: manager}, {tool: l__pay*, by: owner}": 0, "l__*, {tool: l__pay*, by: owner}": 2,
	} {
		u := newUser(t).withLedger("[done]")
		u.edit("[l__*]", "[l__*], approve: ["+rules+"]")
		if check := u.troupe(code, "check"); code != 0 {
			check.says("is never asked")
		}
	}
}
