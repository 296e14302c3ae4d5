package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// withEcho writes a pack whose agent has the given keys, and answers with its input.
func (u *user) withEcho(keys string) *user {
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  m: {provider: script, replies: [{text: "{{ input }}", repeat: 3}]}
agents:
  a: {%s}
`, keys))
	return u
}

// withAnswer writes a pack whose agent always gives one answer.
func (u *user) withAnswer(contract, answer string) *user {
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  m: {provider: script, replies: [%q]}
agents:
  a: {output: %s}
`, answer, contract))
	return u
}

func TestAnApologyDoesNotMeetAContractThatHasOnlyProperties(t *testing.T) {
	const contract = `{properties: {answer: {type: string}}}`
	u := newUser(t)
	u.withAnswer(contract, "Sorry, no idea").troupe(1, "run", "go").says("missed its contract")
	u.withAnswer(contract, `"Sorry, no idea"`).troupe(1, "run", "go").says("must be an object")
	u.withAnswer(contract, `{"answer": "42"}`).troupe(0, "run", "go")
}

func TestAContractsFormatIsEnforced(t *testing.T) {
	const contract = `{type: string, format: date}`
	u := newUser(t)
	u.withAnswer(contract, "next Tuesday").troupe(1, "run", "go").says("must be a valid date")
	u.withAnswer(contract, "2030-02-28").troupe(0, "run", "go")
}

func TestAStringContractTakesDigits(t *testing.T) {
	u := newUser(t).withEcho(`input: {type: string}, output: {type: string}`)
	if output := u.troupe(0, "run", "--json", "1001").result().Output; string(output) != `"1001"` {
		t.Errorf("the output is %s", output)
	}
	server, url := u.serve()
	status, body := request(t, "POST", url+"/run", "", `{"input": "1001"}`)
	if status != http.StatusOK || !strings.Contains(body, `"1001"`) {
		t.Errorf("got %d %s", status, body)
	}
	server.kill() // it has the first pack, and could take a member's run of the second

	u.write("troupe.yaml", `version: 1
models:
  m: {provider: script, replies: ["{{ input }}"]}
agents:
  a: {input: {type: string}, output: {type: string}}
  b: {input: {type: string, maxLength: 4}, output: {type: string, maxLength: 4}}
teams:
  both: {steps: [a, b]}
`)
	if output := u.troupe(0, "run", "--agent", "both", "--json", "1001").result().Output; string(output) != `"1001"` {
		t.Errorf("the team's output is %s", output)
	}
}

func TestSchemasFromPydanticAndZodAreEnforcedWhole(t *testing.T) {
	const invoice = `{"id": "123e4567-e89b-42d3-a456-426614174000", "due": "2030-02-28", "code": "A1", "total": "12.50",
		"email": "ann@example.com", "payment": {"kind": "card", "last4": "0042"}, "place": ["dock", 7],
		"lines": [{"price": 0.07, "parts": [{"price": 19.99}]}]}`
	faults := []struct{ right, wrong, place string }{
		{`-426614174000`, ``, "id:"},
		{`2030-02-28`, `2030-02-30`, "due:"},
		{`"A1"`, `"TEST1"`, "code:"},
		{`"A1"`, `"AA"`, "code:"},
		{`"12.50"`, `true`, "total:"},
		{`ann@`, `ann at `, "email:"},
		{`"0042"`, `"42"`, "payment.last4:"},
		{`"dock", 7`, `"dock", 7.5`, "place[1]:"},
		{`0.07`, `0`, "lines[0].price: must be more than 0"},
		{`19.99`, `19.995`, "lines[0].parts[0].price: must be a multiple of 0.01"},
		{`"code"`, `"note": 1, "code"`, `must not have "note"`},
	}
	zod := func(draft string) func(*testing.T) []string {
		return func(t *testing.T) []string {
			node := testenv.Program(t, "node", "install Node.js")
			return append(append([]string{node}, testenv.TypeScript(t, "testdata/schemas/invoice.ts")...), draft)
		}
	}
	for name, generator := range map[string]func(*testing.T) []string{
		"pydantic":    func(t *testing.T) []string { return []string{testenv.Python(t), schemaFixture("invoice.py")} },
		"zod 2020-12": zod("draft-2020-12"),
		"zod draft 7": zod("draft-7"),
		"zod draft 4": zod("draft-4"),
	} {
		t.Run(name, func(t *testing.T) {
			u, command := newUser(t), generator(t)
			u.write("invoice.json", u.startCommand(u.command(command[0], command[1:]...)).exits(0).stdout.String())
			u.withEcho(`input: invoice.json, output: invoice.json`)
			if said := u.troupe(0, "run", invoice).String(); strings.Contains(said, "invoice.json") || strings.Contains(said, "keyword") {
				t.Errorf("the schema is warned of:\n%s", said)
			}
			for _, fault := range faults {
				u.troupe(2, "run", strings.Replace(invoice, fault.right, fault.wrong, 1)).says(fault.place)
			}
		})
	}
}

func schemaFixture(name string) string {
	return checkout + "/internal/tests/e2e/testdata/schemas/" + name
}
