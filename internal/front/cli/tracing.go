package cli

import (
	"context"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/internal/service/telemetry/otlp"
	"github.com/troupe/troupe/internal/version"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// tracing exports spans, if the OTEL_* variables ask for that.
type tracing struct {
	warn   func(string)
	tracer *telemetry.Tracer // nil unless spans are exported
}

// start exports spans until stop is called. The variables are often set for a whole machine,
// so one that troupe cannot follow stops no command.
func (t *tracing) start(runs store.Store) (stop func()) {
	exporter, err := otlp.FromEnvironment(version.String(), t.warn)
	if err != nil {
		t.warn("tracing is off: " + err.Error())
	}
	if exporter == nil {
		return func() {}
	}
	t.tracer = telemetry.NewTracer(exporter, runs, t.warn)
	return exporter.Close
}

func (t *tracing) watch(r *runner.Runner, servers map[string]*pack.Server) {
	if t.tracer == nil {
		return
	}
	t.tracer.Watch(r, func(name string) bool {
		prefix, _, _ := policy.Split(name)
		return servers[prefix] != nil && servers[prefix].Builtin == ""
	})
}

func (t *tracing) callMeta(ctx context.Context, call *tool.Call) map[string]any {
	if t.tracer == nil {
		return nil
	}
	return t.tracer.CallMeta(ctx, call)
}
