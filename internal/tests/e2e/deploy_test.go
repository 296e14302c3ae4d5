//go:build linux

package e2e

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/internal/tests/testenv"
)

const nobody = 65534

// operator is a user other than root, with a read-only copy of deploy/ and the portable pack,
// and a home folder that cannot be written.
type operator struct {
	*user
	state      string
	url, tools string
}

func newOperator(t *testing.T) *operator {
	testenv.Program(t, "curl", "install curl")
	o := &operator{user: newUser(t), state: t.TempDir()}
	for _, folder := range []string{"deploy", "examples/portable"} {
		if err := os.CopyFS(filepath.Join(o.dir, folder), os.DirFS(filepath.Join(checkout, folder))); err != nil {
			t.Fatal(err)
		}
	}
	// Both stations keep their own settings, and get a model that needs no key.
	for _, station := range []string{"laptop", "production"} {
		name := "examples/portable/env/" + station + ".yaml"
		o.write(name, o.read(name)+`models:
  main: {provider: script, model: null, base_url: null, fallback: [], replies: [{call: {tool: tools__search_web, arguments: {query: troupe}}}, "{{ last }}"]}
  local: {base_url: "http://`+testenv.FreeAddr(t)+`"}
`)
	}
	o.write("examples/portable/agents/prober.yaml", "model: main\ntools: [search_web]\n")
	o.startCommand(o.command("sh", "-c", `chmod -R a=rX . && chmod 755 .. && chmod 777 "$0"`, o.state)).exits(0)
	t.Cleanup(func() { _ = o.command("chmod", "-R", "u+w", ".").Run() })

	o.url, o.tools = "http://"+testenv.FreeAddr(t), "http://"+testenv.FreeAddr(t)
	port := func(url string) string { return url[strings.LastIndex(url, ":")+1:] }
	o.set("HOME="+o.dir, "TROUPE_DATA_DIR=", "XDG_STATE_HOME="+o.state, "PORT="+port(o.url), "TOOLS_PORT="+port(o.tools))
	return o
}

func (o *operator) run(code int, name string, args ...string) *process {
	o.t.Helper()
	cmd := o.command(name, args...)
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return o.startCommand(cmd).exits(code)
}

func (o *operator) up(code int, station string, args ...string) *process {
	o.t.Helper()
	o.t.Cleanup(func() { o.run(0, "deploy/up", station, "--processes", "--stop") })
	return o.run(code, "deploy/up", append([]string{station, "--processes"}, args...)...)
}

func (o *operator) isDown(urls ...string) {
	o.t.Helper()
	for _, url := range urls {
		if conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://")); err == nil {
			conn.Close()
			o.t.Errorf("%s is still up", url)
		}
	}
}

func TestDeployBringsAStationUpAndDown(t *testing.T) {
	t.Parallel()
	for station, transport := range map[string]string{"production": "http", "laptop": "stdio"} {
		t.Run(station, func(t *testing.T) {
			o := newOperator(t)
			p := o.up(0, station).says("orchestrator is healthy", "station "+station, "researcher")
			if p.prints(`(?m)^tools +(\w+) .* ok `) != transport || strings.Contains(p.String(), "tools is healthy") != (transport == "http") {
				t.Errorf("the tools should be on %s:\n%s", transport, p)
			}
			token, _ := os.ReadFile(p.prints(`the token in (\S+)`))
			if status, _ := request(t, "GET", o.url+"/v1/runs", "", ""); status != http.StatusUnauthorized {
				t.Errorf("a request with no token got %d", status)
			}
			_, body := request(t, "POST", o.url+"/run", string(token), `{"agent": "prober", "input": "go"}`)
			contains(t, body, `"status":"completed"`, "not_configured") // which is the tools server's answer

			o.up(0, station)
			_, body = request(t, "GET", o.url+"/v1/runs", string(token), "")
			contains(t, body, `"agent":"prober"`)
			o.up(0, station, "--stop")
			o.isDown(o.url, o.tools)
		})
	}
}

func TestDeployLeavesNothingUpAfterAFailure(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.up(2, "prodution").says("production", "the preflight check failed")
	o.run(2, "deploy/up", "../x", "--processes").says("--help")

	taken, err := net.Listen("tcp", strings.TrimPrefix(o.url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	o.up(2, "production").says("tools is healthy", "address already in use")
	o.isDown(o.tools)
}

func TestDeployOnAReadOnlyRootNeedsOnlyAPlaceForTheStore(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.set("XDG_STATE_HOME=", "TMPDIR="+o.dir, "TROUPE_PACK=examples/portable", "TROUPE_STATION=laptop")
	o.run(0, "troupe", "check", "--offline")
	o.run(1, "troupe", "check").says("--data-dir")
	o.run(0, "troupe", "run", "-a", "prober", "--data-dir", o.state, "go")
	o.set("TROUPE_DATABASE_URL=" + pgtest.Start(t).URL)
	o.run(0, "troupe", "check")
	o.run(0, "troupe", "run", "-a", "prober", "go")
}

func TestDeployComposeFileLocksEveryServiceDown(t *testing.T) {
	compose := testenv.Program(t, "docker-compose", "install Docker Compose")
	u := newUser(t)
	args := []string{"--file", filepath.Join(checkout, "deploy", "compose.yaml"), "--profile", "postgres", "config", "--format", "json"}
	u.startCommand(u.command(compose, args...)).exits(1).says("use deploy/up")

	u.set("TROUPE_TOKEN=one", "TOOLS_TOKEN=two")
	type volume struct {
		Type, Source string
		ReadOnly     bool `json:"read_only"`
	}
	services := decode[struct {
		Services map[string]struct {
			ReadOnly    bool `json:"read_only"`
			Healthcheck struct{ Test []string }
			Volumes     []volume
			Environment map[string]string
		}
	}](t, u.startCommand(u.command(compose, args...)).exits(0).stdout.String()).Services
	for _, name := range []string{"orchestrator", "tools", "postgres"} {
		if s := services[name]; !s.ReadOnly || len(s.Healthcheck.Test) == 0 {
			t.Errorf("%s needs a read-only root and a health check: %+v", name, s)
		}
	}
	orchestrator := services["orchestrator"]
	if !slices.Contains(orchestrator.Volumes, volume{"bind", example("portable"), true}) {
		t.Errorf("the pack is not mounted read-only: %+v", orchestrator.Volumes)
	}
	if sent := orchestrator.Environment["TOOLS_TOKEN"]; sent != services["tools"].Environment["TROUPE_TOKEN"] {
		t.Errorf("the tools server does not take the token %q", sent)
	}
}
