package otlp

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/internal/service/telemetry"
)

// start returns an exporter to a receiver, and what it will have warned of once it is closed.
// In endpoint, HOST stands for the receiver's address.
func start(t *testing.T, endpoint string, receiver http.HandlerFunc) (*Exporter, *[]string) {
	server := httptest.NewServer(receiver)
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", strings.Replace(endpoint, "HOST", server.Listener.Addr().String(), 1))
	warnings := new([]string)
	x, err := FromEnvironment("1.0", func(warning string) { *warnings = append(*warnings, warning) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(x.Close)
	return x, warnings
}

func someSpan() *telemetry.Span {
	return &telemetry.Span{
		Trace: trace.TraceID{1}, ID: trace.SpanID{2}, Name: "work", Start: time.Unix(10, 1000), End: time.Unix(20, 2000),
	}
}

func warnedOnce(t *testing.T, warnings []string, want string) {
	t.Helper()
	if len(warnings) != 1 || !strings.Contains(warnings[0], want) || strings.Contains(warnings[0], "the-key") {
		t.Errorf("warned %q, want one warning with %q and no key", warnings, want)
	}
}

func TestASpanKeepsItsIDsAndTimesAndTheEndpointItsKey(t *testing.T) {
	export := ptraceotlp.NewExportRequest()
	x, warnings := start(t, "http://me:the-key@HOST/in?token=t", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, password, _ := r.BasicAuth()
		if err := export.UnmarshalProto(body); err != nil || r.RequestURI != "/in?token=t" || password != "the-key" {
			t.Errorf("%s with the password %q: %v", r.RequestURI, password, err)
		}
	})
	root, child := someSpan(), someSpan()
	child.ID, child.Parent = trace.SpanID{3}, root.ID
	x.Export(root)
	x.Export(child)
	x.Close()

	spans := export.Traces().ResourceSpans().At(0).ScopeSpans().At(0).Spans()
	for i, want := range []*telemetry.Span{root, child} {
		got := spans.At(i)
		sameIDs := trace.TraceID(got.TraceID()) == want.Trace &&
			trace.SpanID(got.SpanID()) == want.ID && trace.SpanID(got.ParentSpanID()) == want.Parent
		if !sameIDs || !got.StartTimestamp().AsTime().Equal(want.Start) || !got.EndTimestamp().AsTime().Equal(want.End) {
			t.Errorf("span %d is %s under %s, from %s", i, got.SpanID(), got.ParentSpanID(), got.StartTimestamp())
		}
	}
	if len(*warnings) > 0 {
		t.Errorf("warned %q", *warnings)
	}
}

func TestSpansThatAReceiverRejectsCostAWarning(t *testing.T) {
	x, warnings := start(t, "http://HOST", func(w http.ResponseWriter, _ *http.Request) {
		answer := ptraceotlp.NewExportResponse()
		answer.PartialSuccess().SetRejectedSpans(1)
		answer.PartialSuccess().SetErrorMessage("too old")
		body, _ := answer.MarshalProto()
		w.Header().Set("Content-Type", "application/x-protobuf")
		_, _ = w.Write(body)
	})
	x.Export(someSpan())
	x.Close()
	warnedOnce(t, *warnings, "too old")
}

func TestARedirectIsNotFollowed(t *testing.T) {
	x, warnings := start(t, "http://HOST/the-key", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the redirect was followed")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	x.Export(someSpan())
	x.Close()
	warnedOnce(t, *warnings, "status 307")
}

func TestAReceiverThatIsDownIsAskedTwiceAtExit(t *testing.T) {
	var requests atomic.Int32
	x, warnings := start(t, "http://HOST", func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		http.Error(w, "no room for the-key", http.StatusServiceUnavailable)
	})
	x.Export(someSpan())
	x.Close()
	warnedOnce(t, *warnings, "status 503")
	if requests.Load() != failuresAtExit {
		t.Errorf("it was asked %d times", requests.Load())
	}
}

func TestSpansPastTheQueueAreDroppedWithAWarning(t *testing.T) {
	release := make(chan struct{})
	x, warnings := start(t, "http://HOST", func(http.ResponseWriter, *http.Request) { <-release })
	for range 2 * maxQueued {
		x.Export(someSpan())
	}
	close(release)
	x.Close()
	warnedOnce(t, *warnings, "does not keep up")
}

func TestACallersChoiceToSampleStandsUnderAParentBasedSampler(t *testing.T) {
	noCaller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}})
	caller := noCaller.WithSpanID(trace.SpanID{2}).WithRemote(true)
	for sampler, want := range map[string][3]bool{ // with no caller, with one that samples, and with one that does not
		"":                       {true, true, false},
		"parentbased_always_off": {false, true, false},
		"always_on":              {true, true, true},
		"always_off":             {false, false, false},
	} {
		t.Setenv("OTEL_TRACES_SAMPLER", sampler)
		x, _ := start(t, "http://HOST", nil)
		got := [3]bool{x.Samples(noCaller), x.Samples(caller.WithTraceFlags(trace.FlagsSampled)), x.Samples(caller)}
		if got != want {
			t.Errorf("%q samples %v, want %v", sampler, got, want)
		}
	}
}
