package pack

import (
	"path/filepath"
	"testing"
)

func TestWhatIsLegalButHardlyMeantWarns(t *testing.T) {
	for text, want := range map[string]string{
		"users: {u: {token: $OPS_TOKEN}}":                                    "a variable needs braces",
		"servers: {s: {url: 'http://localhost', headers: {A: Bearer $low}}}": "a variable needs braces",
		"servers: {s: {url: 'http://localhost', env: {KEY: k}}}":             "env goes only to a command",
		"servers: {s: {command: c, headers: {Key: k}}}":                      "headers go only to a url",
		"agents: {a: {model: fixed, prompt: empty.md}}":                      "is empty",
	} {
		says(t, files{"troupe.yaml": text, "a.md": "Be kind.", "empty.md": "\n"}.load(t, with("low=x")).Warnings, want)
	}
	meant := "agents: {a: {model: fixed, instructions: $5, examples: [$word, '${A}', echo $A]}, b: {model: fixed, prompt: a b.txt}}"
	same(t, files{"troupe.yaml": meant, "a b.txt": "Be kind."}.load(t, with("A=$B")).Warnings, nil)
}

func TestWhatWouldGiveAWrongResultIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"models: {m: {provider: fixed, price: {input: 3}}}":                 "price has no output",
		"agents: {a: {model: fixed, instructions: a.md}}":                   "a path goes under prompt",
		"agents: {a: {model: fixed, output: {type: object, requird: [a]}}}": `did you mean "required"?`,
		"agents: {a: {model: fixed, output: {answer: string}}}":             "a field goes under properties",
	} {
		_, err := Load(files{"troupe.yaml": text, "a.md": "Be kind."}.write(t), with())
		says(t, err, want)
	}
}

func TestAStationThatMissesANameIsRefused(t *testing.T) {
	dir := files{
		"troupe.yaml":   "models: {m: {provider: fixed}}\nagents: {support: {instructions: Help.}}",
		"env/typo.yaml": "agents: {supprot: {approve: writes}}",
		"env/new.yaml":  "agents: {support2: {instructions: Help more.}, other: {model: m}}",
	}.write(t)
	_, err := Load(dir, Options{Station: "typo"})
	says(t, err, `env/typo.yaml:1:10: the pack has no "supprot" under agents to change; did you mean "support"? A new one needs instructions or prompt`)
	_, err = Load(dir, Options{Station: "new"})
	same(t, err, nil)
}

func TestAnAgentsFileIsNotTakenForAPack(t *testing.T) {
	fs := files{"agents/a.yaml": "model: fixed", "b.md": "---\nmodel: fixed\n---\nHelp."}
	for name := range fs {
		_, err := Load(filepath.Join(fs.write(t), name), with())
		says(t, err, "this is one agent, and not a pack")
	}
}

func TestATildeIsTheHomeFolder(t *testing.T) {
	home := files{"p.md": "Be kind."}.write(t)
	p := files{"troupe.yaml": "servers: {s: {command: ~/bin/s, cwd: ~s}}\nagents: {a: {model: fixed, prompt: ~/p.md}}"}.load(t, with("HOME="+home))
	same(t, []string{p.Servers["s"].Command, p.Servers["s"].Cwd, p.Agents["a"].Instructions},
		[]string{filepath.Join(home, "bin", "s"), filepath.Join(p.Dir, "~s"), "Be kind."})
}

func TestOtherHostsEnvFileAndEnabledAreHonoured(t *testing.T) {
	dir := files{
		"keys.env": "A=file\nB=${not expanded}",
		".cursor/mcp.json": `{"mcpServers": {
			"on": {"command": "x", "enabled": true, "envFile": "${workspaceFolder}/keys.env", "env": {"A": "own"}},
			"off": {"command": "x", "enabled": false, "envFile": "gone.env"}}}`,
		"gone.json":  `{"mcpServers": {"s": {"command": "x", "envFile": "gone.env"}}}`,
		"slash.json": `{"mcpServers": {"s": {"command": "C:\Users"}}}`,
	}.write(t)
	servers, warnings, err := LoadMCPConfig(filepath.Join(dir, ".cursor", "mcp.json"), with())
	if err != nil || warnings != nil {
		t.Fatal(err, warnings)
	}
	same(t, servers["on"].Env, map[string]string{"A": "own", "B": "${not expanded}"})
	same(t, []bool{servers["on"].Disabled, servers["off"].Disabled}, []bool{false, true})
	for name, want := range map[string]string{"gone.json": "gone.env: ", "slash.json": `for each`} {
		_, _, err = LoadMCPConfig(filepath.Join(dir, name), with())
		says(t, err, want)
	}
}
