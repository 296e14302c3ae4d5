package pack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

type files map[string]string

func (fs files) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range fs {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func with(environ ...string) Options { return Options{Environ: append([]string{}, environ...)} }

func (fs files) load(t *testing.T, opts Options) *Pack {
	t.Helper()
	p, err := Load(fs.write(t), opts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(filepath.ToSlash(err.Error()), want) {
		t.Errorf("\n got %v\nwant %s", err, want)
	}
}

const shop = `
version: 1
x-common: &common {model: smart, limits: {turns: 4, time: 3d}}
models:
  smart: {provider: anthropic, model: big, fallback: [demo, openrouter/a/b], price: {input: 3, output: 0}}
  demo:
    provider: script
    replies: [{call: {tool: orders__get, arguments: {id: 7}}, delay: 1s}, Done.]
servers:
  orders: {command: ./bin/orders, cwd: data}
  npm: {command: npx}
agents:
  support:
    <<: *common
    prompt: prompts/support.md
    tools: [orders__*, fs__read]
    approve: [{tool: orders__refund, when: args.amount > 100, by: manager, timeout: 72h}, writes]
    output: answer.yaml
teams:
  report:
    humans: [manager, {role: legal, description: Contracts.}]
    steps: [[support, checker], {agent: writer, review: {by: checker, until: output.approved}}]
`

func shopFiles() files {
	return files{
		"troupe.yaml":         shop,
		"prompts/support.md":  "\ufeffCosts ${5}.\r\n",
		"answer.yaml":         "type: object\nrequired: [answer]",
		"agents/writer.md":    "---\r\nname: writer\r\nmodel: fixed\r\napprove: none\r\n---\r\nWrite ${it}.\r\n---\r\nWell.\r\n",
		"agents/checker.yaml": "model: ollama/small",
		"agents/README.md":    "Not an agent.",
	}
}

func TestAFolderLoadsAsPlainData(t *testing.T) {
	p := shopFiles().load(t, with())
	support, writer, report := p.Agents["support"], p.Agents["writer"], p.Teams["report"]
	same(t, InOrder(p.Agents), []*Agent{support, p.Agents["checker"], writer})
	same(t, support.Instructions, "Costs ${5}.\n")
	same(t, support.Limits, Limits{Turns: 4, Time: 72 * time.Hour})
	same(t, string(support.Output), `{"type":"object","required":["answer"]}`)
	same(t, support.Tools[1], Text{Value: "fs__read", Position: Position{File: p.Path, Line: 16, Column: 24}})
	same(t, []string{support.Approve.Rules[0].By, support.Approve.Rules[1].Tool}, []string{"manager", "writes"})
	same(t, writer.Instructions, "Write ${it}.\n---\nWell.")
	same(t, writer.Approve, Approve{None: true})

	replies := p.Models["demo"].Replies
	same(t, []string{string(replies[0].Calls[0].Arguments), replies[1].Text}, []string{`{"id":7}`, "Done."})
	orders, npm := p.Servers["orders"], p.Servers["npm"]
	same(t, []string{orders.Command, orders.Cwd, npm.Command, npm.Cwd},
		[]string{filepath.Join(p.Dir, "bin", "orders"), filepath.Join(p.Dir, "data"), "npx", p.Dir})

	same(t, memberIDs(report), []string{"support", "checker", "writer"})
	same(t, report.Steps[0].Parallel[1].Agent, "checker")
	same(t, *report.Steps[1].Review, Review{By: "checker", Until: "output.approved", Rounds: 3})
	same(t, report.Humans[1].Description, "Contracts.")
}

func memberIDs(t *Team) (ids []string) {
	for _, m := range t.Members {
		ids = append(ids, m.ID)
	}
	return ids
}

func TestTheDigestFollowsFilesAndTheNameFollowsTheFolder(t *testing.T) {
	fs := shopFiles()
	first := fs.load(t, with())
	fs[".env"] = "API_KEY=something-new"
	moved := fs.load(t, with())
	fs["prompts/support.md"] += "More."
	if edited := fs.load(t, with()); first.Digest != moved.Digest || first.Digest == edited.Digest {
		t.Errorf("digests %s, %s, %s", first.Digest, moved.Digest, edited.Digest)
	}
	t.Chdir(first.Dir)
	if again, err := Load("troupe.yaml", with()); err != nil || again.Name != first.Name || moved.Name == first.Name {
		t.Errorf("names %s and %s; again %+v, %v", first.Name, moved.Name, again, err)
	}
}

func TestLayersApplyInOrder(t *testing.T) {
	fs := files{
		"troupe.yaml":    `servers: {s: {command: c, args: [a, b], env: {A: base, B: base}}, gone: {command: c}}`,
		"agents/a.md":    "---\nmodel: fixed\n---\nHello.",
		"env/prod.yaml":  `{servers: {s: {args: ["${X}", "${Y}"], env: {B: prod}}, gone: null}, agents: {a: {model: sampling}}}`,
		"env/laptop.yml": "",
		".env":           "X=file\nY=file",
	}
	p := fs.load(t, Options{Station: "prod", Environ: []string{"X=real"}})
	same(t, names(p.Servers), []string{"s"})
	same(t, p.Servers["s"].Args, []string{"real", "file"})
	same(t, p.Servers["s"].Env, map[string]string{"A": "base", "B": "prod"})
	same(t, p.Agents["a"].Model+" "+p.Agents["a"].Instructions, "sampling Hello.")
	same(t, p.Environ(), []string{"X=real", "Y=file"})
	for _, station := range []string{"prdo", "../troupe"} {
		_, err := Load(p.Dir, Options{Station: station})
		says(t, err, fmt.Sprintf("unknown station %q; the pack has laptop, prod", station))
	}
}

func TestAnUnsetVariableMarksOnlyTheEntryThatNeedsIt(t *testing.T) {
	fs := files{"troupe.yaml": `
models: {m: {provider: openai, model: x, api_key: "${KEY}"}}
servers:
  both: {builtin: tools, url: "${URL}", transport: "${VIA:stdio}"}
  off: {url: "${URL}", disabled: true}
agents: {a: {model: "${MODEL}", limits: {turns: "${TURNS}"}}, b: {}}`}
	p := fs.load(t, with())
	same(t, []int{len(p.Models["m"].Unset), len(p.Models["m"].UnsetKey), len(p.Servers["both"].Unset), len(p.Servers["off"].Unset),
		len(p.Agents["a"].Unset), len(p.Agents["b"].Unset)}, []int{0, 1, 0, 0, 2, 0})
	same(t, p.Agents["b"].Model, "m")
	both := fs.load(t, with("VIA=http")).Servers["both"]
	says(t, both.Unset, "troupe.yaml:4:31: URL is not set")
	same(t, both.Builtin, "")
}

func TestAnEmptyDefaultLeavesItsItemOut(t *testing.T) {
	p := files{"troupe.yaml": `{models: {m: {provider: fixed, fallback: ["${A:}"]}}, agents: {a: {tools: ["${A:}"], approve: ["${A:}"]}}}`}.load(t, with())
	same(t, len(p.Models["m"].Fallback)+len(p.Agents["a"].Tools)+len(p.Agents["a"].Approve.Rules), 0)
}

func TestEachMistakeGivesOneProblemThatNamesTheFix(t *testing.T) {
	const agent = "agents: {a: {model: fixed, %s}}\nservers: {orders: {command: c}}"
	const team = "agents: {a: {model: fixed}, A: {model: fixed}}\nteams: {t: {%s}}"
	for _, c := range [][3]string{
		{"%s", "", "the pack is empty"},
		{"%s", "[a]", `must hold lines of "key: value"`},
		{"%s", "version: 2", "packs of version 1"},
		{"%s", "name: ${GONE}", "GONE is not set"},
		{"%s", "mcpServers: {}", `did you mean "servers"?`},
		{"%s", "agents: {a b: {model: fixed}}", "not a legal name"},
		{"%s", "agents: {a: }", `"a" needs model`},
		{"%s", "agents: {a: text}", "a must be a map"},
		{"%s", "agents: {a: {mdoel: fixed}}", `troupe.yaml:1:14: unknown key "mdoel"; did you mean "model"?`},
		{"%s", "agents: {a: {model: fixd}}", `unknown model "fixd"; did you mean "fixed"?`},
		{"%s", "agents: {a: {model: opnai/x}}", `did you mean "openai"?`},
		{"%s", "agents: {a: {model: 'openai:gpt-4o'}}", `did you mean "openai/gpt-4o"?`},
		{"%s", "agents: {a: {model: claude-x}}", "as in anthropic/claude-x"},
		{"%s", "agents: {a: {model: ollama}}", "write ollama/MODEL"},
		{"%s", "agents: {a: {model: fixed, output: {properties: {done: {}}}}}\nteams: {t: {steps: [{agent: a, review: {by: a, until: output.doen}}]}}", `output has no field "doen"; did you mean "done"?`},
		{"%s", "agents: {a: {model: fixed}}\nteams: {a: {entry: a}}", "both an agent and a team"},
		{"%s", "users: {a: {token: same-token}, b: {token: same-token}}", "have the same token"},
		{"%s", "users: {a: {token: ' '}}", "not blank"},
		{"%s", "notify: {secret: x}", "needs url"},
		{"models: {m: {%s}}", "provider: antropic, model: x", `did you mean "anthropic"?`},
		{"models: {m: {%s}}", "provider: openai", `"m" needs model`},
		{"models: {m: {%s}}", "provider: ollama, model: x, base_url: 'localhost:1'", "starts with http://"},
		{"models: {m: {%s}}", "provider: fixed, extra_body: [1]", "must be a map"},
		{"models: {m: {%s}}", "provider: fixed, fallback: [n]}, n: {provider: fixed, fallback: [m]", "go in a circle"},
		{"models: {m: {%s}}", "provider: script", "at least one entry"},
		{"models: {m: {%s}}", "provider: script, replies: [{text: a, stop: never}]", `stop "never"`},
		{"servers: {s: {%s}}", "", "needs command, url or builtin"},
		{"servers: {s: {%s}}", "command: c, url: 'http://localhost'", "needs transport"},
		{"servers: {s: {%s}}", "command: c, transport: http", "needs url"},
		{"servers: {s: {%s}}", `url: 'http://localhost', headers: {A: "b\nc"}`, "line break"},
		{"servers: {s: {%s}}", "command: c, read_only: ['[']", "not a glob"},
		{"servers: {%s: {command: c}}", "a__b", "cannot hold __"},
		{agent, "max_iterations: 3", `did you mean "limits.turns"?`},
		{agent, "limits: {max_iterations: 3}", `did you mean "turns"?`},
		{agent, "system_prompt: x", `did you mean "instructions"?`},
		{agent, "limits: {cost: -1}", "cost must be more than zero"},
		{agent, "prompt: gone.md", `cannot read the file "gone.md"`},
		{agent, "prompt: You are kind.", "text goes under instructions"},
		{agent, "output: json", "a JSON Schema such as {type: object}"},
		{agent, "tools: [*]", "quote a value that starts with *"},
		{"servers: {s: {%s}}", "command: npx, args: [@scope/name]", "quote a value that starts with *, @"},
		{"servers: {s: {%s}}", `command: "C:\Users\me"`, "single quotes"},
		{agent, "prompt: [troupe.yaml, gone.md]", `cannot read the file "gone.md"`},
		{agent, "skills: [gone]", `there is no folder "gone"`},
		{agent, "skills: troupe.yaml", `there is no folder "troupe.yaml"`},
		{agent, "tools: [order__*]", `unknown server "order" in "order__*"; did you mean "orders"?`},
		{agent, "approve: [ordres__refund]", `did you mean "orders"?`},
		{agent, "approve: all", `"*" is every tool`},
		{agent, "approve: [{tool: x, when: amount > 1}]", "unknown name amount"},
		{agent, "approve: [{tool: x, whne: 'true'}]", `did you mean "when"?`},
		{agent, "approve: [{by: manager}]", "tool is missing"},
		{agent, "output: {type: text}", "not a usable JSON Schema"},
		{team, "members: [a]", "needs entry or steps"},
		{team, "entry: a, steps: [a]", "not both"},
		{team, "entry: nobody", `unknown agent "nobody"; choose from A, a`},
		{team, "entry: a, members: [a, A]", `both "a" in a tool's name`},
		{team, "entry: a, humans: [b-c, b_c]", `both "b_c" in a tool's name`},
		{team, "entry: a, builtins: [teamfs]", `did you mean "team-fs"?`},
		{team, "steps: [{agent: a, parallel: [a]}]", "a step is an agent"},
		{team, "steps: [{agent: a, review: {by: a, until: 'output.'}}]", "does not compile"},
	} {
		text := fmt.Sprintf(c[0], c[1])
		_, err := Load(files{"troupe.yaml": text}.write(t), with())
		if problems, _ := errors.AsType[Problems](err); len(problems) != 1 {
			t.Errorf("%s: want one problem, got %v", text, err)
		}
		says(t, err, c[2])
	}
}

func TestProblemsOfEveryFileComeAtOnce(t *testing.T) {
	_, err := Load(files{
		"troupe.yaml":   "agents:\n  a: {model: nope}\n  b: {model: fixed}",
		"agents/b.yaml": "model: fixed",
		"agents/c.md":   "\n---\nmodel: fixed\ntool: []\n---\nHello.",
		".env":          "A=1\nsk-a-pasted-key",
	}.write(t), with())
	for _, want := range []string{"/.env:2:1: a line must be", `agents/b.yaml:1:1: the agent "b" is also defined`, "agents/c.md:4:1: unknown key", "troupe.yaml:2:14: unknown model"} {
		says(t, err, want)
	}
}

func TestOnlyAFolderWithNoPackIsErrNoPack(t *testing.T) {
	dir := t.TempDir()
	if _, err := Load(dir, with()); !errors.Is(err, ErrNoPack) {
		t.Errorf("empty folder: %v", err)
	}
	if _, err := Load(filepath.Join(dir, "typo.yaml"), with()); err == nil || errors.Is(err, ErrNoPack) {
		t.Errorf("missing file: %v", err)
	}
}

func TestLargeFilesAreRefused(t *testing.T) {
	_, err := Load(files{"troupe.yaml": strings.Repeat("#", maxFileBytes+1)}.write(t), with())
	says(t, err, "larger than the limit")
	text := "agents:\n"
	for i := range maxEntries + 1 {
		text += fmt.Sprintf("  a%d: {model: fixed}\n", i)
	}
	_, err = Load(files{"troupe.yaml": text}.write(t), with())
	says(t, err, "limit of 1000 entries")
	text = "agents:\n"
	for i := range maxPackBytes/maxFileBytes + 1 {
		text += fmt.Sprintf("  a%d: {model: fixed, prompt: big}\n", i)
	}
	_, err = Load(files{"troupe.yaml": text, "big": strings.Repeat("a", maxFileBytes)}.write(t), with())
	says(t, err, "bytes in all")
}

func TestARoleThatNoUserHasOnlyWarns(t *testing.T) {
	p := files{"troupe.yaml": "agents: {a: {model: fixed, approve: {tool: writes, by: boss}}}\nusers: {u: {token: long-enough}}"}.load(t, with())
	says(t, p.Warnings, `no user has the role "boss"`)
}

func TestDotenvAsPeopleWriteIt(t *testing.T) {
	p := files{
		"troupe.yaml": "version: 1",
		".env":        "\ufeff# note\r\nexport A=v\r\nB=\"v\" # note\r\nC=a#b\nD = 'p$x\\n' \nE=\"two\nlines\\n\\\"\"\nF= # none\nG=a=$B",
	}.load(t, with())
	same(t, p.Environ(), []string{"A=v", "B=v", "C=a#b", `D=p$x\n`, "E=two\nlines\n\"", "F=", "G=a=$B"})
}

func TestSecretsAreFoundWhereverTheyAreNamed(t *testing.T) {
	p := files{".env": "A_TOKEN=secret-01\nSHORT_KEY=tiny\nREGION=not-secret\nUNUSED_TOKEN=not-secret", "troupe.yaml": `
secrets: [NAMED]
models: {m: {provider: openai, model: not-secret, api_key: secret-02, extra_body: {auth: {token: secret-03}}}}
servers:
  a: {url: "https://me:secret-04@localhost/?key=secret-05&q=not-secret", headers: {Authorization: Bearer secret-06, Accept: not-secret}}
  b: {command: c, env: {ORDERS_KEY: secret-07, MAX_TOKENS: not-secret}, args: ["${A_TOKEN}", "${SHORT_KEY}", "${REGION}", "${DB}", --token, secret-08, not-secret, --api-key=secret-09, "X-Key: secret-10"]}
users: {u: {token: secret-11}}
notify: {url: "http://localhost", secret: secret-12}`}.load(t, with("A_TOKEN=secret-13", "DB=postgres://u:secret-14@localhost/db",
		"NAMED=secret-15", "TROUPE_TOKEN=secret-16", "UNUSED_DB=postgres://u:not-secret@localhost/db"))
	want := []string{"Bearer secret-06"}
	for i := range 16 {
		want = append(want, fmt.Sprintf("secret-%02d", i+1))
	}
	same(t, p.Secrets(), want)
	same(t, Empty(with("OPENAI_API_KEY=secret-01", "API_KEY=not-secret", "HOME=/home/someone")).Secrets(), []string{"secret-01"})
}

func TestAProblemNeverShowsASecret(t *testing.T) {
	_, err := Load(files{".env": "B=\"sk-unclosed", "troupe.yaml": `
agents: {a: {model: "${API_KEY}", temperature: "${API_KEY}", prompt: "${API_KEY}", tools: ["${API_KEY}__x"]}}
servers: {s: {url: "sk-in-a-url", headers: "Authorization: sk-header"}}`}.write(t), with("API_KEY=sk-"+strings.Repeat("0123456789", 30)))
	if problems, _ := errors.AsType[Problems](err); len(problems) != 7 || strings.Contains(err.Error(), "sk-") {
		t.Errorf("got %v", err)
	}
}

func TestParseLimit(t *testing.T) {
	limits := Limits{Cost: 1}
	same(t, ParseLimit(&limits, "turns=20,time=3d"), nil)
	for setting, want := range map[string]string{"turns": "NAME=VALUE", "turn=1": `"turns"`, "turns=0": "more than zero", "cost=NaN": "a number", "time=": "a duration"} {
		says(t, ParseLimit(&limits, setting), want)
	}
	same(t, limits, Limits{Turns: 20, Cost: 1, Time: 72 * time.Hour})
}

func FuzzLoad(f *testing.F) {
	kinds := []string{"troupe.yaml", "agents/a.md", "env/s.yaml", ".env", "agent.package.json", "editor.json", "mcp.json"}
	for kind, seed := range []string{shop, shopFiles()["agents/writer.md"], shop, "export A=\"b\" # c\nD='e'", desk, editor,
		`{"mcpServers": {"a": {"type": "http", "url": "${input:u}", "timeout": 1}}}`} {
		f.Add(uint8(kind), seed)
	}
	f.Fuzz(func(t *testing.T, kind uint8, text string) {
		name, opts := kinds[int(kind)%len(kinds)], with("A=b")
		fs := files{"troupe.yaml": "version: 1", "editor.json": editor}
		if strings.HasSuffix(name, ".json") {
			fs = files{"agent.package.json": desk, "editor.json": editor}
		} else if name == "env/s.yaml" {
			fs["troupe.yaml"], opts.Station = shop, "s"
		}
		fs[name] = text
		dir := fs.write(t)
		_, err := Load(dir, opts)
		if name == "mcp.json" {
			_, _, err = LoadMCPConfig(filepath.Join(dir, name), opts)
		}
		problems, _ := errors.AsType[Problems](err)
		if err != nil && (problems == nil || slices.ContainsFunc(problems, func(p Problem) bool { return p.Position.File == "" })) {
			t.Errorf("an error with no position: %v", err)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	dir := shopFiles().write(b)
	for b.Loop() {
		if _, err := Load(dir, with()); err != nil {
			b.Fatal(err)
		}
	}
}
