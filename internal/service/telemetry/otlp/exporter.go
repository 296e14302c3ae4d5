package otlp

import (
	"context"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/internal/service/telemetry"
)

// Content makes spans large, and a receiver refuses a request past some megabytes.
const (
	spansPerBatch            = 512
	spansPerBatchWithContent = 32
)

// Exporter is a telemetry.Exporter that follows the process's OTEL_* variables.
type Exporter struct {
	config   *config
	delivery *delivery
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

var _ telemetry.Exporter = (*Exporter)(nil)

// FromEnvironment starts an exporter, or returns nil if the variables ask for no tracing.
// Spans that are lost cost a warning, and never fail a run.
func FromEnvironment(version string, warn func(string)) (*Exporter, error) {
	c, err := readConfig(version)
	if c == nil {
		return nil, err
	}
	delivery, err := newDelivery(c, warn)
	if err != nil {
		return nil, err
	}
	batchSize := spansPerBatch
	if c.content {
		batchSize = spansPerBatchWithContent
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithResource(c.resource),
		sdktrace.WithIDGenerator(givenIDs{}),
		sdktrace.WithSampler(sdktrace.AlwaysSample()), // Samples has decided by the time a span is made
		sdktrace.WithBatcher(delivery,
			sdktrace.WithBatchTimeout(c.delay),
			sdktrace.WithExportTimeout(c.timeout),
			sdktrace.WithMaxQueueSize(maxQueued),
			sdktrace.WithMaxExportBatchSize(batchSize),
		),
	)
	return &Exporter{config: c, delivery: delivery, provider: provider, tracer: provider.Tracer("troupe")}, nil
}

// Content implements telemetry.Exporter.
func (x *Exporter) Content() bool { return x.config.content }

// Samples implements telemetry.Exporter.
func (x *Exporter) Samples(above trace.SpanContext) bool {
	result := x.config.sampler.ShouldSample(sdktrace.SamplingParameters{
		ParentContext: trace.ContextWithSpanContext(context.Background(), above),
		TraceID:       above.TraceID(),
	})
	return result.Decision == sdktrace.RecordAndSample
}

// Export implements telemetry.Exporter.
func (x *Exporter) Export(s *telemetry.Span) {
	if !x.delivery.admit() {
		return
	}
	parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: s.Trace, SpanID: s.Parent})
	ctx := context.WithValue(trace.ContextWithSpanContext(context.Background(), parent), givenIDs{}, s.ID)
	_, span := x.tracer.Start(ctx, s.Name,
		trace.WithSpanKind(s.Kind), trace.WithTimestamp(s.Start), trace.WithAttributes(s.Attributes...))
	if s.Failed {
		span.SetStatus(codes.Error, s.Failure)
	}
	span.End(trace.WithTimestamp(s.End))
}

// Close sends the spans that are left.
func (x *Exporter) Close() {
	x.delivery.closing.Store(true)
	_ = x.provider.Shutdown(context.Background()) // delivery has warned of whatever failed
}

// givenIDs makes the SDK use the IDs that Export puts in the context, which come from the journal.
type givenIDs struct{}

func (g givenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	traceID := trace.SpanContextFromContext(ctx).TraceID()
	return traceID, g.NewSpanID(ctx, traceID)
}

func (givenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	return ctx.Value(givenIDs{}).(trace.SpanID)
}
