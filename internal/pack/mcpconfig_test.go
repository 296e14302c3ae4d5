package pack

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"
)

func TestOtherHostsServerListsLoad(t *testing.T) {
	const servers = `{
	"github.com/a b": {"command": "npx", "args": ["${workspaceFolder}"], "alwaysAllow": ["x"], "timeout": 60},
	"web": {"type": "streamableHttp", "url": "http://localhost", "headers": {"Authorization": "Bearer ${input:api-key}"}, "timeout": 30000},
	"old": {"transportType": "sse", "serverUrl": "${env:GONE}"}, // note
	"off": {"command": "x", "disabled": true},
}`
	for _, shape := range []string{`{"mcpServers": %s, "theme": 1}`, `{"inputs": [], "servers": %s}`, `{"mcp": {"servers": %s}}`} {
		dir := files{".vscode/mcp.json": "\ufeff" + fmt.Sprintf(shape, servers)}.write(t)
		got, warnings, err := LoadMCPConfig(filepath.Join(dir, ".vscode", "mcp.json"), with("API_KEY=k"))
		if err != nil {
			t.Fatal(err)
		}
		local, web := got["github.com-a-b"], got["web"]
		same(t, []string{local.Args[0], web.Transport, web.Headers["Authorization"], got["old"].Transport}, []string{dir, "http", "Bearer k", "sse"})
		same(t, []time.Duration{local.Timeout, web.Timeout}, []time.Duration{time.Minute, 30 * time.Second})
		same(t, got["off"].Disabled, true)
		says(t, got["old"].Unset, "GONE is not set")
		says(t, warnings, `"alwaysAllow" is another host's setting`)
	}
	_, _, err := LoadMCPConfig(filepath.Join(files{"c.json": "{}"}.write(t), "c.json"), with())
	says(t, err, "no map of")
}

// loadHostFile returns the servers of a file in a project, and the project's folder.
func loadHostFile(t *testing.T, name, text string, environ ...string) (map[string]*Server, string) {
	t.Helper()
	dir := files{name: text}.write(t)
	servers, warnings, err := LoadMCPConfig(filepath.Join(dir, name), with(environ...))
	if err != nil || len(warnings) > 0 {
		t.Fatal(err, warnings)
	}
	return servers, dir
}

func TestOtherHostsFixedClientsAreUsed(t *testing.T) {
	for client, want := range map[string]*OAuth{
		`"oauth": {"clientId": "fixed-client", "callbackPort": 8765, "scopes": "a b"}`: {
			ClientID: "fixed-client", RedirectURI: "http://localhost:8765/callback", Scopes: []string{"a", "b"},
		},
		`"oauth": {"enabled": true, "clientId": "c", "clientSecret": "s", "redirectUri": "http://localhost:7/back"}`: {
			ClientID: "c", ClientSecret: "s", RedirectURI: "http://localhost:7/back",
		},
		`"auth": {"CLIENT_ID": "c", "scopes": ["a"]}`: {ClientID: "c", Scopes: []string{"a"}},
		`"oauth": false`: nil,
	} {
		servers, _ := loadHostFile(t, ".mcp.json", `{"mcpServers": {"s": {"url": "http://localhost:1", `+client+`}}}`)
		same(t, servers["s"].OAuth, want)
	}
}

func TestAServerInASettingsFolderStartsInTheProjectsRoot(t *testing.T) {
	for _, name := range []string{".gemini/settings.json", ".roo/mcp.json", ".kiro/settings/mcp.json", ".mcp.json"} {
		servers, dir := loadHostFile(t, name, `{"mcpServers": {"s": {"command": "python", "args": ["./tools/server.py"]}}}`)
		same(t, servers["s"].Cwd, dir)
	}
}

func TestGeminiSettingsMeanWhatTheyDoThere(t *testing.T) {
	servers, _ := loadHostFile(t, ".gemini/settings.json", `{"mcp": {"excluded": ["off"]}, "mcpServers": {
		"s": {"command": "c", "env": {"A": "$TOKEN", "B": "pa$word"}, "timeout": 3000, "excludeTools": ["drop"]},
		"off": {"command": "c"}}}`, "TOKEN=t")
	s := servers["s"]
	same(t, s.Env, map[string]string{"A": "t", "B": "pa$word"})
	same(t, []any{s.Timeout, s.DisabledTools}, []any{3 * time.Second, []string{"drop"}})
	same(t, []bool{s.Disabled, servers["off"].Disabled}, []bool{false, true})
}

func TestCodexConfigLoads(t *testing.T) {
	servers, dir := loadHostFile(t, ".codex/config.toml", "\ufeff"+`model = "any"
[mcp_servers.s]
command = "sh"
args = ["-c", 'echo ${KEPT}']
env_vars = ["TOKEN"]
startup_timeout_sec = 20.5
tool_timeout_sec = 4000
enabled_tools = ["read"]
[mcp_servers.s.env]
MODE = "fast"
[mcp_servers."web site"]
url = "http://localhost:1/mcp"
bearer_token_env_var = "TOKEN"
http_headers = { X-Region = "eu" }
env_http_headers = { X-Key = "TOKEN" }
enabled = false
`, "TOKEN=t")
	s, web := servers["s"], servers["web-site"]
	same(t, []any{s.Cwd, s.Args, s.EnabledTools}, []any{dir, []string{"-c", "echo ${KEPT}"}, []string{"read"}})
	same(t, s.Env, map[string]string{"MODE": "fast", "TOKEN": "t"})
	same(t, []time.Duration{s.StartTimeout, s.Timeout}, []time.Duration{20500 * time.Millisecond, 4000 * time.Second})
	same(t, web.Headers, map[string]string{"Authorization": "Bearer t", "X-Region": "eu", "X-Key": "t"})
	same(t, web.Disabled, true)

	for text, want := range map[string]string{
		"[mcp_servers.s]\ncommand = npx":           "config.toml:2:",
		"[mcp_servers.s]\ncommand = 'c'\nargs = 1": "config.toml: mcp_servers.s: args must be a list",
	} {
		_, _, err := LoadMCPConfig(filepath.Join(files{"config.toml": text}.write(t), "config.toml"), with())
		says(t, err, want)
	}
}
