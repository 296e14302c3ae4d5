//go:build unix

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/wiretest"
)

const soakToken = "soak-token"

// TestSoak kills serve at random moments, while its model and its server have outages, a trigger
// fires and old runs are pruned. People decide approvals, but nobody resumes a run.
// TROUPE_SOAK_KILLS=2000 is its long form.
func TestSoak(t *testing.T) {
	kills, _ := strconv.Atoi(os.Getenv("TROUPE_SOAK_KILLS"))
	kills = cmp.Or(kills, 14)
	s := newSoak(t)
	random := rand.New(rand.NewPCG(1, 2))
	began := time.Now()
	for life := range kills {
		modelDown, serverDown := life%50 >= 3 && life%50 < 6, life%50 >= 8 && life%50 < 11
		s.modelDown.Store(modelDown)
		s.setServerDown(serverDown)
		server, url := s.serve()
		written := s.ledgerSize()
		decideAll(t, url)
		s.submit(url)
		s.submit(url)
		latest := s.submit(url)
		switch {
		case modelDown || serverDown:
			awaitStatus(t, url, soakToken, latest, journal.RetryRequired)
		case random.IntN(4) > 0: // on a slow machine every kill would otherwise come before the first call
			eventually(t, server, func() bool { return s.ledgerSize() > written })
		}
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		server.kill()
	}
	perKill := time.Since(began) / time.Duration(kills)

	s.modelDown.Store(false)
	s.setServerDown(false)
	_, url := s.serve()
	s.awaitAll(url)
	cutOff := s.judge()
	t.Logf("%d kills of %s each, %d runs from callers and %d from the trigger, %d writes cut off",
		kills, perKill.Round(time.Millisecond), len(s.accepted), len(s.finished)-len(s.accepted), cutOff)
}

// soak judges runs by what the model and the ledger saw, since pruning takes their journals.
type soak struct {
	*user
	accepted  []string // run i has the input "job i"
	modelDown atomic.Bool

	// The input of a triggered run names its due time, so two runs for one time show as a repeated write.
	mu       sync.Mutex
	finished map[string]int // by input, how many of the run's writes the model was told had been cut off
}

func newSoak(t *testing.T) *soak {
	s := &soak{user: newUser(t).set("TROUPE_TOKEN=" + soakToken), finished: map[string]int{}}
	endpoint := wiretest.NewServer(t, wiretest.Chat, s.reply)
	s.write("troupe.yaml", fmt.Sprintf(`version: 1
name: soak
models: {m: {provider: openai-compat, model: test, base_url: %q}}
servers: {l: {command: %q, args: [ledger.txt], required: true}}
agents: {a: {tools: [l__*], limits: {turns: 20}}}
triggers: {tick: {agent: a, every: 1s, input: tick}}
retention: 2s
`, endpoint.URL, program(t, "./internal/tests/e2e/ledger")))
	return s
}

// reply writes, reads, pays and answers. Like a real model, it tries a write again that was cut off.
func (s *soak) reply(request []byte) wiretest.Answer {
	if s.modelDown.Load() {
		return overloaded
	}
	input := strings.Join(strings.Fields(gjson.GetBytes(request, `messages.#(role=="user").content`).String()), " ")
	results := gjson.GetBytes(request, `messages.#(role=="tool")#.content`).Array()
	call := func(name, text string) wiretest.Answer {
		arguments, _ := json.Marshal(map[string]any{"text": text, "linger": 15})
		id := strconv.Itoa(len(results))
		return wiretest.Answer{Calls: []wiretest.Call{{ID: id, Name: name, Arguments: string(arguments)}}}
	}
	unknown := func(result gjson.Result) bool { return strings.Contains(result.Raw, "outcome is unknown") }

	steps := []wiretest.Answer{call("l__write", input+" a"), call("l__getenv", "HOME"), call("l__pay", input+" b")}
	if len(results) > 0 && unknown(results[0]) {
		steps = append([]wiretest.Answer{steps[0]}, steps...)
	}
	if len(results) < len(steps) {
		return steps[len(results)]
	}
	cutOff := 0
	for _, result := range results {
		if unknown(result) {
			cutOff++
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished[input] = cutOff
	return wiretest.Answer{Text: "done"}
}

func (s *soak) ledgerSize() int64 {
	info, err := os.Stat(filepath.Join(s.dir, "ledger.txt"))
	if err != nil {
		return 0
	}
	return info.Size()
}

func (s *soak) submit(url string) string {
	id := submitRun(s.t, url, soakToken, fmt.Sprint("job ", len(s.accepted)))
	s.accepted = append(s.accepted, id)
	return id
}

// awaitAll returns once every accepted run has ended and been pruned, and one of the trigger's has ended too.
func (s *soak) awaitAll(url string) {
	for _, id := range s.accepted {
		var body string
		eventually(s.t, &body, func() bool {
			var status int
			status, body = request(s.t, "GET", url+"/v1/runs/"+id, soakToken, "")
			if status == http.StatusNotFound {
				return true
			}
			decideAll(s.t, url)
			return false
		})
	}
	eventually(s.t, "no run of the trigger has come to its end", func() bool {
		decideAll(s.t, url)
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.finished) > len(s.accepted)
	})
}

// judge checks that no run was lost, and that each write was made once or was reported as cut off.
func (s *soak) judge() (cutOff int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes := map[string]int{}
	for line := range strings.Lines(s.read("ledger.txt")) {
		line = strings.TrimSpace(line)
		writes[line]++
		if writes[line] > 1 {
			s.t.Errorf("%q was written again", line)
		}
	}
	for job, id := range s.accepted {
		if _, ok := s.finished[fmt.Sprint("job ", job)]; !ok {
			s.t.Errorf("job %d, which is run %s, never came to its end", job, id)
		}
	}
	for input, unknown := range s.finished {
		cutOff += unknown
		if made := writes[input+" a"] + writes[input+" b"]; made+unknown < 2 {
			s.t.Errorf("%q made %d writes, and heard of %d that were cut off", input, made, unknown)
		}
	}
	return cutOff
}

// decideAll approves each payment, and denies each wish to repeat a write.
func decideAll(t testing.TB, url string) {
	_, body := request(t, "GET", url+"/v1/approvals", soakToken, "")
	for _, w := range decode[struct{ Approvals []runner.Wait }](t, body).Approvals {
		decision := map[bool]string{true: "approve", false: "deny"}[w.Tool == "l__pay"]
		request(t, "POST", url+"/v1/approvals/"+w.ID, soakToken, `{"decision": "`+decision+`"}`)
	}
}
