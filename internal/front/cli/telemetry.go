package cli

import (
	"context"
	"os"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service/telemetry"
	"github.com/troupe/troupe/tool"
)

// startTracing exports spans until the session closes, if the OTEL_* variables ask for that.
// They are often set for a whole machine, so one that troupe cannot follow stops no command.
func (s *session) startTracing() {
	config, err := telemetry.ReadConfig(os.Getenv, app.Version())
	if err != nil {
		s.warn("tracing is off: " + err.Error())
	}
	if config != nil {
		s.tracer = telemetry.NewTracer(config, s.store, s.warn)
		s.closers = append(s.closers, s.tracer.Close)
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
