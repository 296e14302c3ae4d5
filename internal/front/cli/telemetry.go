package cli

import (
	"context"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/internal/service/telemetry/otlp"
	"github.com/troupe/troupe/tool"
)

// startTracing exports spans until the session closes, if the OTEL_* variables ask for that.
// They are often set for a whole machine, so one that troupe cannot follow stops no command.
func (s *session) startTracing() {
	exporter, err := otlp.FromEnvironment(app.Version(), s.warn)
	if err != nil {
		s.warn("tracing is off: " + err.Error())
	}
	if exporter != nil {
		s.tracer = telemetry.NewTracer(exporter, s.store, s.warn)
		s.closers = append(s.closers, exporter.Close)
	}
}

func (s *session) traceRuns(r *runner.Runner, servers map[string]*pack.Server) {
	if s.tracer != nil {
		s.tracer.Watch(r, func(name string) bool {
			prefix, _, _ := policy.Split(name)
			return servers[prefix] != nil && servers[prefix].Builtin == ""
		})
	}
}

func (s *session) traceContext(ctx context.Context, call *tool.Call) map[string]any {
	if s.tracer == nil {
		return nil
	}
	return s.tracer.CallMeta(ctx, call)
}
