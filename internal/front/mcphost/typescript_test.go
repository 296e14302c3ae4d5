package mcphost

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/tests/testenv"
)

func TestTheTypeScriptSDKsDriveTwentyFiveTurns(t *testing.T) {
	for _, script := range []string{"protocol2025.ts", "protocol2026.ts"} {
		for _, mode := range []string{"call", "task"} {
			for _, transport := range []string{"stdio", "http"} {
				t.Run(script+"/"+mode+"/"+transport, func(t *testing.T) {
					t.Parallel()
					output := json.RawMessage(`{"type":"object","required":["turns"]}`)
					r := newRig(t).define(service.Agent{Name: "agent", Output: output}, loop.Agent{}, borrowed).start()
					node := exec.CommandContext(t.Context(), "node", append(testenv.TypeScript(t, "testdata/"+script), mode)...)
					var stderr strings.Builder
					node.Stderr = &stderr
					if transport == "http" {
						node.Args = append(node.Args, r.serve())
					} else {
						in, out := must(node.StdoutPipe()), must(node.StdinPipe())
						go func() { _ = r.server.Stdio(t.Context(), in, out) }() // node reports any fault
					}
					if err := node.Run(); err != nil {
						t.Fatalf("%v\n%s", err, &stderr)
					}
					r.expectWrites(48)
				})
			}
		}
	}
}
