package notify

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// finishRun leaves an event behind, as a process does that dies right after its commit.
func finishRun(t *testing.T, s store.Store) string {
	agent := must(runner.NewAgent(loop.Agent{Name: "a"}, nil, must(script.New(model.Info{Name: "m"}, []script.Reply{{Text: "done"}}))))
	r := runner.New(runner.Config{Store: s, Pack: "shop", Notify: true, Agents: func(string) (*runner.Agent, error) { return agent, nil }})
	return must(r.Run(t.Context(), runner.Input{Agent: "a", Parts: []model.Part{model.Text("go")}})).ID
}

func TestAnEventLeftByADeadProcessIsSentOnceAndVerifies(t *testing.T) {
	for secret, verifier := range map[string]*webhooks.Webhook{
		"a plain secret": must(webhooks.NewWebhookRaw([]byte("a plain secret"))),
		"whsec_" + base64.StdEncoding.EncodeToString([]byte("some key")): must(webhooks.NewWebhookRaw([]byte("some key"))),
	} {
		var bodies []string
		hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body := must(io.ReadAll(r.Body))
			if err := verifier.Verify(body, r.Header); err != nil {
				t.Error(err)
			}
			bodies = append(bodies, string(body))
		}))
		s := memstore.New()
		id := finishRun(t, s)
		for range 2 {
			Flush(t.Context(), s, "shop", Config{URL: hook.URL, Secret: secret, ConsoleURL: "https://troupe.example/"})
		}
		hook.Close()
		if len(bodies) != 1 || !strings.Contains(bodies[0], `"output":"done","status":"completed","link":"https://troupe.example/#/runs/`+id) {
			t.Errorf("received %q", bodies)
		}
	}
}

// receiver stands in for the network, so that tests can run on a fake clock.
type receiver struct {
	answer     func(id string) (int, error)
	retryAfter string
	mu         sync.Mutex
	ids        []string
}

func receive(t *testing.T, answer func(id string) (int, error)) *receiver {
	r := &receiver{answer: answer}
	client.Transport = r
	t.Cleanup(func() { client.Transport = nil })
	return r
}

func (r *receiver) RoundTrip(req *http.Request) (*http.Response, error) {
	id := req.Header.Get("Webhook-Id")
	r.mu.Lock()
	r.ids = append(r.ids, id)
	r.mu.Unlock()
	status, err := r.answer(id)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Location": {"/elsewhere"}, "Retry-After": {r.retryAfter}}
	return &http.Response{StatusCode: status, Body: http.NoBody, Header: header}, nil
}

const hookURL = "http://127.0.0.1/hook/a-secret-path"

func leave(s store.Records, ids ...string) {
	for _, id := range ids {
		must(s.PutRecord(context.Background(), store.Record{Scope: runner.WebhookScope("shop"), Key: id, Value: fmt.Appendf(nil, `{"id":%q}`, id)}))
	}
}

func numbered(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(i))
	}
	return ids
}

// deliverFor runs several processes' senders for a time.
func deliverFor(d time.Duration, senders int, s store.Records) {
	ctx, stop := context.WithTimeout(context.Background(), d)
	defer stop()
	var wg sync.WaitGroup
	for range senders {
		wg.Go(func() { Deliver(ctx, s, "shop", Config{URL: hookURL}) })
	}
	wg.Wait()
}

func TestAFailingEventIsRetriedForDaysAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, last := time.Now(), time.Now()
		r := receive(t, func(id string) (int, error) {
			last = time.Now()
			if id == "bad" {
				return 0, errors.New("refused")
			}
			return 204, nil
		})
		s := memstore.New()
		leave(s, "bad", "good")
		var warnings []string
		for range 4 * 24 * 6 {
			Flush(t.Context(), s, "shop", Config{URL: hookURL, Warn: func(w string) { warnings = append(warnings, w) }})
			time.Sleep(10 * time.Minute)
		}
		if r.ids[1] != "good" || len(r.ids) != maxAttempts+2 || last.Sub(began) < retryDays*24*time.Hour {
			t.Errorf("tried %v over %v", r.ids, last.Sub(began))
		}
		if all := strings.Join(warnings, "\n"); !strings.Contains(warnings[len(warnings)-1], "dropped") || strings.Contains(all, "a-secret-path") {
			t.Errorf("warned:\n%s", all)
		}
	})
}

func TestARedirectIsNotFollowedAndTheEventBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var times []time.Duration
		receive(t, func(string) (int, error) {
			times = append(times, time.Since(began))
			return http.StatusTemporaryRedirect, nil
		})
		s := memstore.New()
		leave(s, "moved")
		deliverFor(time.Minute, 1, s)
		if want := []time.Duration{0, 5 * time.Second, 35 * time.Second}; !slices.Equal(times, want) {
			t.Errorf("sent at %v, want %v", times, want)
		}
	})
}

func TestAReceiverThatAsksForAPauseGetsIt(t *testing.T) {
	for retryAfter, want := range map[string]time.Duration{
		"1": 5 * time.Second, "100": 2 * time.Minute, "7200": 2 * time.Hour, "99999999999": longestPause,
		"Sat, 01 Jan 2000 01:30:00 GMT": 90 * time.Minute, "soon": 5 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) { // whose clock starts with the year 2000
			r := receive(t, func(string) (int, error) { return http.StatusTooManyRequests, nil })
			r.retryAfter = retryAfter
			s := memstore.New()
			leave(s, "a")
			for i, pause := range []time.Duration{0, want - time.Second, time.Second} {
				time.Sleep(pause)
				Flush(t.Context(), s, "shop", Config{URL: hookURL})
				if len(r.ids) != max(i, 1) {
					t.Errorf("Retry-After %s: %d attempts after pause %d", retryAfter, len(r.ids), i)
				}
			}
		})
	}
}

func TestAReceiverThatIsGoneIsNotAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := receive(t, func(string) (int, error) { return http.StatusGone, nil })
		s := memstore.New()
		leave(s, "a")
		deliverFor(time.Minute, 1, s)
		if len(r.ids) != 1 {
			t.Errorf("sent %v", r.ids)
		}
	})
}

func TestSeveralProcessesSendEachEventOnceAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := receive(t, func(string) (int, error) {
			time.Sleep(3 * time.Second) // in all, far longer than a lease
			return 200, nil
		})
		s := memstore.New()
		leave(s, numbered(100)...)
		deliverFor(10*time.Minute, 3, s)
		if !slices.Equal(r.ids, numbered(100)) {
			t.Errorf("sent %v", r.ids)
		}
	})
}

func TestADeadSendersLeaseRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := receive(t, func(string) (int, error) { return 200, nil })
		s := memstore.New()
		leave(s, "left")
		if err := newSender(s, "shop", Config{}).lease.Hold(t.Context()); err != nil {
			t.Fatal(err)
		}
		Flush(t.Context(), s, "shop", Config{URL: hookURL})
		if len(r.ids) != 0 {
			t.Fatal("sent under another's lease")
		}
		deliverFor(leaseTime, 1, s)
		if len(r.ids) != 1 {
			t.Errorf("sent %v", r.ids)
		}
	})
}

func TestADamagedEventIsDroppedWithAWarning(t *testing.T) {
	r := receive(t, func(string) (int, error) { return 200, nil })
	s := memstore.New()
	must(s.PutRecord(t.Context(), store.Record{Scope: runner.WebhookScope("shop"), Key: "torn", Value: []byte("{")}))
	leave(s, "whole")
	var warning string
	Flush(t.Context(), s, "shop", Config{URL: hookURL, Warn: func(w string) { warning = w }})
	if !slices.Equal(r.ids, []string{"whole"}) || !strings.Contains(warning, "torn is damaged") {
		t.Errorf("sent %v, and warned %q", r.ids, warning)
	}
}

type counting struct {
	store.Records
	read int
}

func (c *counting) FindRecords(ctx context.Context, q store.RecordQuery) ([]store.Record, error) {
	found, err := c.Records.FindRecords(ctx, q)
	c.read += len(found)
	return found, err
}

func TestAFailingBacklogIsReadInProportionToItsLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := receive(t, func(string) (int, error) { return 500, nil })
		s := &counting{Records: memstore.New()}
		leave(s, numbered(1000)...)
		deliverFor(time.Minute, 1, s)
		if len(r.ids) != 3000 || s.read > 3*len(r.ids) {
			t.Errorf("read %d records for %d attempts", s.read, len(r.ids))
		}
	})
}
