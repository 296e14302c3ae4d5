package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/VictoriaMetrics/metrics"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/model"
)

const (
	// other stands for the values of a label beyond its first mostValues.
	other        = "_OTHER"
	mostValues   = 200
	longestLabel = 128

	mostWaits = 10000 // counted at one scrape
)

var durationBuckets = []float64{0.01, 0.04, 0.16, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92, 327.68}

// Metrics counts what one runner does, and serves the counts in Prometheus's text format.
type Metrics struct {
	runner *runner.Runner
	set    *metrics.Set

	mu   sync.Mutex
	seen map[string]map[string]bool // the values of each label
}

// NewMetrics starts counting.
func NewMetrics(r *runner.Runner) *Metrics {
	metrics.ExposeMetadata(true)
	m := &Metrics{runner: r, set: metrics.NewSet(), seen: map[string]map[string]bool{}}
	r.Observe("", runner.Observer{Event: m.count})
	r.Calls.Observe(m.countCall)
	return m
}

func (m *Metrics) count(e journal.Event) {
	if journal.ByProgram(e.Body) {
		return
	}
	switch b := e.Body.(type) {
	case *journal.RunStarted:
		m.add(1, "troupe_runs_started_total", m.label("agent", b.Agent))
	case *journal.RunEnded:
		agent := other
		if run, err := m.runner.Runs.Get(context.Background(), e.Run); err == nil {
			agent = run.Agent
		}
		m.add(1, "troupe_runs_ended_total", m.label("agent", agent), m.label("status", string(b.Status)))
	case *journal.ModelReplied:
		m.turn(m.label("model", b.Model), b.Usage, b.Duration)
	case *journal.ModelLent:
		m.turn(m.label("model", b.Model), b.Usage, b.Duration)
	case *journal.ModelSummarised:
		m.spend(m.label("model", b.Model), b.Usage)
	case *journal.ModelFailed:
		m.failure(b.Model, b.Fault)
		m.spend(m.label("model", b.Model), b.Usage)
	case *journal.ModelInterrupted:
		if b.Call == "" || b.Cause == journal.Crashed { // a failed sampling request is counted from its report
			m.spend(m.label("model", b.Model), b.Usage)
		}
	case *journal.ToolFinished:
		tool := m.label("tool", toolLabel(b))
		m.add(1, "troupe_tool_calls_total", tool, m.label("outcome", toolOutcome(b)))
		if b.Outcome == journal.Returned {
			m.time(b.Duration, "troupe_tool_call_duration_seconds", tool)
		}
	}
}

func (m *Metrics) turn(label string, used model.Usage, took journal.Millis) {
	m.add(1, "troupe_turns_total", label)
	m.time(took, "troupe_model_call_duration_seconds", label)
	m.spend(label, used)
}

// spend counts what an attempt used, which may be something even if it failed.
func (m *Metrics) spend(label string, used model.Usage) {
	m.add(float64(used.InputTokens), "troupe_input_tokens_total", label)
	m.add(float64(used.CachedInputTokens), "troupe_cached_input_tokens_total", label)
	m.add(float64(used.OutputTokens), "troupe_output_tokens_total", label)
	m.add(used.CostUSD, "troupe_cost_usd_total", label)
}

func (m *Metrics) failure(name string, fault model.Fault) {
	if fault == journal.Probed || fault == modelcall.Cancelled {
		return // the model did nothing wrong
	}
	m.add(1, "troupe_model_failures_total", m.label("model", name), m.label("fault", string(fault)))
}

func (m *Metrics) add(n float64, name string, labels ...string) {
	m.set.GetOrCreateFloatCounter(name + "{" + strings.Join(labels, ",") + "}").Add(n)
}

func (m *Metrics) time(took journal.Millis, name, label string) {
	m.set.GetOrCreatePrometheusHistogramExt(name+"{"+label+"}", durationBuckets).Update(time.Duration(took).Seconds())
}

// label returns name="value". Servers name their own tools, so values are cleaned and their number is bounded.
func (m *Metrics) label(name, value string) string {
	value = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || strings.ContainsRune(`"\{},`, r) {
			return '_'
		}
		return r
	}, clip.Bytes(value, longestLabel))

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.seen[name] == nil {
		m.seen[name] = map[string]bool{other: true}
	}
	if !m.seen[name][value] && len(m.seen[name]) > mostValues {
		value = other
	}
	m.seen[name][value] = true
	return name + `="` + value + `"`
}

func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	m.set.WritePrometheus(w)
	m.openWaits(r.Context()).WritePrometheus(w)
	metrics.WriteProcessMetrics(w)
}

// openWaits reads the store, so it covers every process. While the store is away, it is empty.
func (m *Metrics) openWaits(ctx context.Context) *metrics.Set {
	set := metrics.NewSet()
	for _, kind := range []journal.WaitKind{journal.Approval, journal.Input} {
		if open, err := m.runner.Runs.CountPending(ctx, kind, mostWaits); err == nil {
			set.NewGauge(fmt.Sprintf("troupe_open_waits{kind=%q}", kind), nil).Set(float64(open))
		}
	}
	return set
}
