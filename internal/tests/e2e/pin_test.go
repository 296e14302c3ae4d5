package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/runner"
)

const pinPack = `version: 1
name: pins
servers: {mem: {builtin: mem-mcp}}
users: {ann: {token: ann-token}}
models:
  m:
    provider: script
    replies: [{call: {tool: mem__add, arguments: {text: chosen}}}, {call: {tool: mem__list_recent}}, "{{ last }}"]
agents:
  a:
    tools: [mem__add, mem__list_recent]
    pin: {mem__add: {text: '"note of " + user.name'}}
`

func TestAPinIsShownByCheckAndReplayedByASavedTest(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("troupe.yaml", pinPack)
	u.troupe(0, "check").says(`has text set to "note of " + user.name`)

	_, url := u.serve()
	status, body := request(t, "POST", url+"/run", "ann-token", `{"input": "go"}`)
	run := decode[*runner.Result](t, body)
	if status != http.StatusOK || !strings.Contains(run.Text(), "note of ann") {
		t.Fatalf("%d: %s", status, body)
	}
	_, body = request(t, "GET", url+"/v1/runs/"+run.ID+"/test", "ann-token", "")
	u.write("tests/pinned.yaml", decode[struct{ YAML string }](t, body).YAML)
	u.troupe(0, "test")

	// What the model chose was never sent.
	u.write("tests/chosen.yaml", `input: go
user: ann
turns: [{calls: [{tool: mem__add, arguments: {text: chosen}, result: ok}]}, Done.]
expect: {not_called: [{tool: mem__add, arguments: {text: chosen}}]}
`)
	u.troupe(0, "test", "tests/chosen.yaml")

	u.write("troupe.yaml", strings.Replace(pinPack, "note of ", "word of ", 1))
	u.troupe(1, "test").says("word of ann")
	u.write("troupe.yaml", strings.Replace(pinPack, "{text: '", "{txet: '", 1))
	u.troupe(2, "check").says("troupe.yaml:12", `no argument "txet"`)
	u.troupe(2, "run", "go").says("pins nothing")
	u.write("troupe.yaml", strings.Replace(pinPack, `'"note of " + user.name'`, "eu", 1))
	u.troupe(2, "check").says("troupe.yaml:12", "needs quotes")
}
