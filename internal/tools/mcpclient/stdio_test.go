package mcpclient

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/tool"
)

var onStdio = []way{{"lines", mcpwire.Protocol2025}, {"lines", mcpwire.Protocol2026}}

func TestLogsOnEitherStreamDoNotBreakAServer(t *testing.T) {
	on(t, onStdio, func(t *testing.T, w way) {
		r, _ := w.start(t, "noisy")
		contains(t, r.text(nil, "s__echo", `{"n":9007199254740993}`), "9007199254740993")
		last := r.failure("s__die", `{}`, false)
		if contains(t, last, "out of cheese"); len(last) > 2<<10 {
			t.Errorf("the error has %d bytes", len(last))
		}
	})
}

func TestAServerThatLogsWhatItReceivesIsNotTakenToHaveSentIt(t *testing.T) {
	r := newRig(t, fakeOnStdio("s", "echoes"))
	for range 20 {
		contains(t, r.text(nil, "s__tick", `{"n":1}`), `{"n":1}`)
		contains(t, r.text(nil, "s__request", `{"method":"ping"}`), `"result":{}`)
	}
}

func TestAnOlderServerIsReachedWhateverItDoesWithTheProbe(t *testing.T) {
	for quirk, want := range map[string]string{
		"exits": mcpwire.Protocol2025, "refuses and exits": mcpwire.Protocol2025, "wedges": mcpwire.Protocol2025, "names no request": mcpwire.Protocol2025, "slow": mcpwire.Protocol2026,
	} {
		t.Run(quirk, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, fakeOnStdio("s", quirk))
			r.pace.probe = time.Second // less than the slow one takes to start
			if h := r.Health(t.Context())[0]; h.Err != nil || h.Protocol != want {
				t.Errorf("%+v", h)
			}
		})
	}
}

func TestServersThatAreDownCostOneWarningEachAndOnlyTheirTools(t *testing.T) {
	t.Parallel()
	mute := fakeOnStdio("mute", "mute")
	mute.StartTimeout = 200 * time.Millisecond
	r := newRig(t, mute, fakeOnStdio("broken", "broken"), fakeOnStdio("good", ""),
		Server{Name: "missing", Command: "no-such-program", Env: map[string]string{"PATH": "/nowhere"}},
		Server{Name: "pinned", Command: "x", Protocol: "1999"}, Server{Name: "empty"})
	for range 2 {
		r.Health(t.Context())
		for _, name := range r.names() {
			contains(t, name, "good__")
		}
	}
	contains(t, r.warnings.String(), "did not start within 200ms", "exit status 2", "API_KEY is not set",
		`"no-such-program" is not on PATH (/nowhere)`, `"1999" is not one of`, "needs a command")
	if len(r.warnings.all()) != 5 || !r.has("good__echo") {
		t.Errorf("warnings: %s", &r.warnings)
	}
	contains(t, r.failure("broken__echo", `{}`, true), "API_KEY")
}

func TestServersStartAFewAtATimeAndAllGetTheirTurn(t *testing.T) {
	dir, servers := t.TempDir(), make([]Server, 10)
	for i := range servers {
		servers[i] = fakeOnStdio(fmt.Sprint("s", i), "gated")
		servers[i].Dir, servers[i].Required = dir, true
	}
	r := newRig(t, servers...)
	for _, s := range r.servers {
		s.operator.refresh()
	}
	started := func() int { files, _ := os.ReadDir(dir); return len(files) }
	eventually(t, "the first few have started", func() bool { return started() >= parallelStarts })
	newRig(t, fakeOnStdio("s", "")).names() // as long as the others would have needed
	if n := started(); n != parallelStarts {
		t.Errorf("%d started at once", n)
	}
	if err := os.WriteFile(filepath.Join(dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r.names()
}

func TestAServerThatFailedToStartIsTriedAgain(t *testing.T) {
	config := fakeOnStdio("s", "")
	config.Dir = filepath.Join(t.TempDir(), "later")
	r := newRig(t, config)
	contains(t, r.failure("s__echo", `{}`, true), "does not exist")
	if err := os.Mkdir(config.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	eventually(t, "its tools appear", func() bool { return r.has("s__echo") })
}

func TestARequiredServerFailsTheList(t *testing.T) {
	broken := fakeOnStdio("s", "broken")
	broken.Required = true
	_, err := newRig(t, broken).List(t.Context())
	contains(t, fmt.Sprint(err), `required server "s"`, "API_KEY is not set")
}

func TestADeathFailsTheCallAsUnknownAndTheServerIsRestartedAndRelisted(t *testing.T) {
	on(t, onStdio, func(t *testing.T, w way) {
		r, _ := w.start(t, "")
		for range 3 {
			r.text(nil, "s__grow", `{}`)
			if !r.has("s__extra") {
				t.Fatal("an announced change was not in the very next list")
			}
			contains(t, r.failure("s__die", `{}`, false), "exit status 3", "out of cheese")
			contains(t, r.text(nil, "s__echo", `{"a":1}`), `{"a":1}`)
			if r.has("s__extra") {
				t.Fatal("the list of the dead process was kept")
			}
		}
	})
}

func TestADeathIsNoticedThoughADescendantHoldsThePipes(t *testing.T) {
	t.Parallel()
	sh := testenv.Program(t, "sh", "install a shell")
	r := newRig(t, Server{Name: "s", Timeout: time.Hour, Command: sh, Args: []string{"-c", `trap '' TERM; sleep 3600 & exec "$0" fake ""`, os.Args[0]}})
	contains(t, r.failure("s__die", `{}`, false), "exit status 3")
}

func TestAProcessInheritsOnlyASafeEnvironment(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "secret")
	config := fakeOnStdio("s", "")
	config.Env = map[string]string{"OWN": "yes"}
	env := newRig(t, config).text(nil, "s__env", `{}`)
	contains(t, env, "OWN=yes", "PATH=")
	if strings.Contains(env, "OPENAI_API_KEY") {
		t.Error("a key was inherited")
	}
}

const elicit = `"method":"elicitation/create","params":{"message":"Sure?","requestedSchema":{"type":"object"}}`

func TestAQuestionThatCouldBeEitherRunsIsAskedOfNeitherAndNeverAgainInDoubt(t *testing.T) {
	r := newRig(t, fakeOnStdio("s", ""))
	ctx, stop := context.WithCancel(t.Context())
	bystander := &host{run: "bystander", answer: `{}`}
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = bystander.finish(ctx, r, &tool.Call{Name: "s__tick", Arguments: []byte(`{"n":9000}`)}) })
	eventually(t, "the first call is open", func() bool { return bystander.progress.String() != "" })

	asker := &host{run: "asker", answer: `{}`}
	contains(t, r.text(asker, "s__request", "{"+elicit+"}"), "decline")
	contains(t, r.warnings.String(), "one call at a time")
	stop()
	wg.Wait()
	// The server may not have noticed the cancel, so the question could still be the bystander's.
	contains(t, r.text(asker, "s__request", "{"+elicit+"}"), "decline")
	if asked := bystander.asked.String() + asker.asked.String(); asked != "" {
		t.Errorf("asked %q", asked)
	}

	clear(r.session().gone)
	for i := range 8 {
		wg.Go(func() {
			h := &host{run: fmt.Sprint(i), answer: fmt.Sprintf(`{"run":%d}`, i), delay: 5 * time.Millisecond}
			contains(t, r.text(h, "s__request", "{"+elicit+"}"), h.answer)
		})
	}
	wg.Wait()
}

func TestOrdinaryCallsOfManyRunsAreOpenAtOnce(t *testing.T) {
	r := newRig(t, fakeOnStdio("s", ""))
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			contains(t, r.text(&host{run: fmt.Sprint(i)}, "s__request", `{"n":20,"method":"ping","params":{}}`), "result")
		})
	}
	wg.Wait()
}

func TestACallIsMadeAgainOnlyAfterAPersonHasVisitedThePageItNeeds(t *testing.T) {
	const refusal = `{"object":{"code":-32042,"message":"visit","data":{"elicitations":[{"mode":"url","url":"http://127.0.0.1/link"}]}}}`
	for answer, want := range map[string]string{"{}": "second try", "": "they declined"} {
		h := &host{answer: answer}
		contains(t, newRig(t, fakeOnStdio("s", "")).text(h, "s__refuse", refusal), want)
		contains(t, h.asked.String(), "http://127.0.0.1/link")
	}
}
