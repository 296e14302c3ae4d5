// Package otlp sends spans with OpenTelemetry's SDK and its exporter for OTLP over HTTP.
// It stands apart from package telemetry so that only the command links them.
package otlp

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// config is what the standard OTEL_* variables say, apart from the headers, the protocol and the
// compression, which the exporter reads for itself. The SDK passes over a value that it cannot use,
// and may log it with the key that it holds. So every value is checked here first.
type config struct {
	endpoint *url.URL
	tls      *tls.Config
	resource *resource.Resource
	sampler  sdktrace.Sampler
	timeout  time.Duration // of one export, with its retries
	delay    time.Duration // between two exports
	content  bool

	problems error
}

// readConfig returns nil if the variables ask for no tracing.
func readConfig(version string) (*config, error) {
	endpoint := os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	if base := os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"); endpoint == "" && base != "" {
		endpoint = strings.TrimSuffix(base, "/") + "/v1/traces"
	}
	if endpoint == "" || word("OTEL_SDK_DISABLED") == "true" || word("OTEL_TRACES_EXPORTER") == "none" {
		return nil, nil
	}

	c := new(config)
	c.readEndpoint(endpoint)
	c.readTLS()
	c.readSampler()
	c.checkProtocol()
	c.checkPairs(setting("HEADERS"))
	c.checkPairs("OTEL_RESOURCE_ATTRIBUTES")
	c.timeout = c.millis(setting("TIMEOUT"), 10*time.Second)
	c.delay = c.millis("OTEL_BSP_SCHEDULE_DELAY", 5*time.Second)
	capture := word("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
	c.content = slices.Contains([]string{"true", "span_only", "span_and_event"}, capture)
	if c.problems != nil {
		return nil, c.problems
	}

	defaults := resource.WithAttributes(
		attribute.String("service.name", "troupe"),
		attribute.String("service.version", version),
	)
	var err error
	c.resource, err = resource.New(context.Background(), defaults, resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must look like key=value,key=value: %w", err)
	}
	return c, nil
}

func word(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

// setting names the variable that holds an exporter's setting: the one for traces, if that is set.
func setting(suffix string) string {
	if name := "OTEL_EXPORTER_OTLP_TRACES_" + suffix; os.Getenv(name) != "" {
		return name
	}
	return "OTEL_EXPORTER_OTLP_" + suffix
}

func (c *config) refuse(name, problem string) {
	c.problems = errors.Join(c.problems, fmt.Errorf("%s %s", name, problem))
}

func (c *config) readEndpoint(endpoint string) {
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		c.refuse(setting("ENDPOINT"), "must be a URL such as http://localhost:4318")
	}
	c.endpoint = parsed
}

func (c *config) checkProtocol() {
	name := setting("PROTOCOL")
	if protocol := word(name); !slices.Contains([]string{"", "http/protobuf", "http/json"}, protocol) {
		c.refuse(name, "is "+protocol+", but troupe sends only http/protobuf or http/json: "+
			"set one, with the receiver's HTTP port, which is usually 4318")
	}
}

func (c *config) checkPairs(name string) {
	for pair := range strings.SplitSeq(os.Getenv(name), ",") {
		_, value, isPair := strings.Cut(pair, "=")
		_, err := url.PathUnescape(value)
		if strings.TrimSpace(pair) != "" && (!isPair || err != nil) {
			c.refuse(name, "must look like key=value,key=value, with each value percent-encoded")
		}
	}
}

func (c *config) millis(name string, fallback time.Duration) time.Duration {
	n, err := strconv.ParseUint(cmp.Or(word(name), "0"), 10, 32)
	if err != nil {
		c.refuse(name, "must be a number of milliseconds")
	}
	return cmp.Or(time.Duration(n)*time.Millisecond, fallback)
}

func (c *config) readSampler() {
	name, parentBased := strings.CutPrefix(cmp.Or(word("OTEL_TRACES_SAMPLER"), "parentbased_always_on"), "parentbased_")
	switch name {
	case "always_on":
		c.sampler = sdktrace.AlwaysSample()
	case "always_off":
		c.sampler = sdktrace.NeverSample()
	case "traceidratio":
		ratio, err := strconv.ParseFloat(cmp.Or(word("OTEL_TRACES_SAMPLER_ARG"), "1"), 64)
		if inRange := ratio >= 0 && ratio <= 1; err != nil || !inRange {
			c.refuse("OTEL_TRACES_SAMPLER_ARG", "must be a number from 0 to 1")
		}
		c.sampler = sdktrace.TraceIDRatioBased(ratio)
	default:
		c.refuse("OTEL_TRACES_SAMPLER", "must be always_on, always_off or traceidratio, with or without parentbased_")
	}
	if parentBased {
		c.sampler = sdktrace.ParentBased(c.sampler)
	}
}

func (c *config) readTLS() {
	c.tls = new(tls.Config)
	if name := setting("CERTIFICATE"); os.Getenv(name) != "" {
		c.tls.RootCAs = x509.NewCertPool()
		data, err := os.ReadFile(os.Getenv(name))
		if err != nil || !c.tls.RootCAs.AppendCertsFromPEM(data) {
			c.refuse(name, "must name a PEM file of certificates")
		}
	}
	if name, key := setting("CLIENT_CERTIFICATE"), setting("CLIENT_KEY"); os.Getenv(name) != "" {
		pair, err := tls.LoadX509KeyPair(os.Getenv(name), os.Getenv(key))
		if err != nil {
			c.refuse(name, "cannot be used with "+key+": "+err.Error())
		}
		c.tls.Certificates = []tls.Certificate{pair}
	}
}
