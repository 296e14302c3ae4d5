package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe"
)

// BenchmarkWaitingRuns measures serve over a store of 100 waiting runs, and then of 100,000.
// Waking is timed from the approval until the run has ended. Run it with -benchtime 100x.
func BenchmarkWaitingRuns(b *testing.B) {
	const token = "benchmark-token"
	for _, size := range []int{100, 100_000} {
		u := newUser(b).set("TROUPE_TOKEN=" + token)
		u.write("troupe.yaml", `version: 1
models:
  m: {provider: script, replies: [{call: {tool: toolbox__secret_code}}, done]}
servers:
  toolbox: {builtin: toolbox}
agents:
  a: {tools: [toolbox__secret_code], approve: [{tool: toolbox__*, timeout: 72h}]}
`)
		waiting := u.park(size)
		server, url := u.serve()
		for _, path := range []string{"/v1/runs?status=waiting&limit=50", "/v1/approvals?limit=50"} {
			b.Run(fmt.Sprintf("%d/list%s", size, path[3:8]), func(b *testing.B) {
				for b.Loop() {
					request(b, "GET", url+path, token, "")
				}
			})
		}
		b.Run(fmt.Sprintf("%d/wake", size), func(b *testing.B) {
			for b.Loop() {
				run := <-waiting
				request(b, "POST", url+"/v1/approvals/"+run.Waiting[0].ID, token, `{"decision": "approve"}`)
				_, events := request(b, "GET", url+"/v1/runs/"+run.ID+"/events", token, "")
				contains(b, events, `"completed"`)
			}
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.cmd.Process.Pid))
			if peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); peak != nil {
				kilobytes, _ := strconv.ParseFloat(string(peak[1]), 64)
				b.ReportMetric(kilobytes/1024, "peak-MB")
			}
		})
	}
}

// park runs the user's agent n times, until each waits.
func (u *user) park(n int) <-chan *troupe.Result {
	store, err := troupe.OpenSQLite(u.t.Context(), u.dataDir)
	if err != nil {
		u.t.Fatal(err)
	}
	defer store.Close()
	runtime, err := troupe.Load(u.dir, troupe.Options{Store: store})
	if err != nil {
		u.t.Fatal(err)
	}
	defer runtime.Close()
	waiting := make(chan *troupe.Result, n)
	defer close(waiting)
	var started atomic.Int64
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() {
			for started.Add(1) <= int64(n) {
				result, err := runtime.Run(u.t.Context(), troupe.Input{Text: "go"})
				if err != nil || result.Status != troupe.Waiting {
					u.t.Error(result, err)
					return
				}
				waiting <- result
			}
		})
	}
	wg.Wait()
	return waiting
}
