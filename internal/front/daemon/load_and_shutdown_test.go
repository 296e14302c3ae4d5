package daemon

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/service"
)

// later makes a request in the background.
func (r *rig) later(route, body string) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- r.do("", route, body) }()
	return done
}

func TestRequestsBeyondThoseInFlightAreToldToComeBack(t *testing.T) {
	r := newRig(t, setup{Options: Options{Load: service.Load{MaxRunning: 1}}})
	first := r.later("POST /run", task("slow"))
	<-r.entered
	if a := r.do("", "POST /run", task("echo")).expect(429, "too_many_runs"); a.header.Get("Retry-After") != "1" {
		t.Errorf("Retry-After is %q", a.header.Get("Retry-After"))
	}
	r.queue("echo")
	close(r.release)
	(<-first).expect(200, "at last")
}

func TestAFullQueueRefusesNewRunsButNotRepeats(t *testing.T) {
	r := newRig(t, setup{Options: Options{Role: RoleAPI, Load: service.Load{MaxQueued: 2}}})
	r.do("", "POST /v1/runs", task("echo"), idempotencyKey, "k").expect(202)
	id := r.queue("echo")
	r.do("", "POST /v1/runs", task("echo")).expect(429, "queue_full")
	r.do("", "POST /v1/runs", task("echo"), idempotencyKey, "k").expect(202, `"status":"queued"`)
	r.do("", "POST /v1/runs/"+id+"/cancel", "").expect(200)
	time.Sleep(60 * time.Millisecond) // for which a count that found the queue full is trusted
	r.queue("echo")
}

func TestAQueueThatKeepsEmptyingIsNeverFull(t *testing.T) {
	r := newRig(t, setup{Options: Options{Load: service.Load{MaxQueued: 1}}})
	for range 10 {
		r.run("", "echo")
	}
}

func TestAStoreThatIsDownIsA503ThatNamesNoHost(t *testing.T) {
	r := newRig(t, setup{})
	run := "GET /v1/runs/" + r.run("", "echo").ID
	r.store.down.Store(true)
	r.do("", run, "").expect(503, "store_unavailable").lacks("db.internal")
	r.do("", "GET /health", "").expect(503, "store_unavailable").lacks("db.internal")
	r.store.down.Store(false)
	r.do("", run, "").expect(200)
}

func TestAWorkerServesOnlyHealthAndMetrics(t *testing.T) {
	r := newRig(t, mounted(setup{Options: Options{Role: RoleWorker}}))
	r.do("", "GET /health", "").expect(200, `"role":"worker"`)
	r.do("", "GET /metrics", "").expect(200)
	for _, route := range []string{"POST /run", "GET /v1/runs", "POST /mcp", "GET /"} {
		r.do("", route, "").expect(404)
	}
}

func TestShutdownTurnsUnreadyFinishesCallsInFlightAndEndsStreams(t *testing.T) {
	r := newRig(t, setup{})
	stream := r.open("", "GET /v1/runs/"+r.run("", "refund").ID+"/events", "")
	defer stream.Body.Close()
	held := r.later("POST /run", task("slow"))
	<-r.entered
	r.cancel()
	for !r.service.Draining() {
		runtime.Gosched()
	}
	r.do("", "GET /health", "").expect(503, "draining")
	r.do("", "POST /v1/runs", task("echo")).expect(503, "draining")
	close(r.release)
	(<-held).expect(200, "at last")
	if all := frames(stream.Body); all[len(all)-1].event != "wait.opened" {
		t.Errorf("the stream ended with %+v", all[len(all)-1])
	}
}

func TestARunThatOutlastsTheDrainIsAnsweredAsAccepted(t *testing.T) {
	r := newRig(t, setup{Options: Options{DrainTimeout: time.Millisecond}})
	held := r.later("POST /run", task("slow"))
	<-r.entered
	r.stop()
	if a := (<-held).expect(202); !strings.HasPrefix(a.header.Get("Location"), "/v1/runs/") {
		t.Errorf("no Location in %v", a.header)
	}
}

func TestServeSendsWebhookEventsThatLinkToItsConsole(t *testing.T) {
	bodies := make(chan string, 2)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { bodies <- string(must(io.ReadAll(r.Body))) }))
	defer hook.Close()
	var c setup
	c.Service.Webhook.URL = hook.URL
	r := newRig(t, c)
	wait := r.run("", "refund").Waiting[0].ID
	contains(t, <-bodies, `"link":"`+r.url+"/#/inbox/"+wait+`"`)
	r.stop()
}

func TestServeSpeaksTLSWithTheGivenFiles(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // of a certificate, and of a client that trusts it
	defer donor.Close()
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	pair := donor.TLS.Certificates[0]
	r := newRig(t, setup{Options: Options{
		TLSCert: write("CERTIFICATE", pair.Certificate[0]),
		TLSKey:  write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))),
	}})
	r.client = donor.Client()
	contains(t, r.url, "https://")
	r.run("", "echo")
}
