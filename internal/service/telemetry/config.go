package telemetry

import (
	"cmp"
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
)

// Config is what the standard OTEL_* variables say.
type Config struct {
	endpoint *url.URL
	headers  map[string]string
	resource map[string]string
	tls      *tls.Config
	gzip     bool
	timeout  time.Duration // of one export, with its retries
	delay    time.Duration // between two exports
	ratio    float64       // of the traces that are kept
	content  bool

	parentBased bool // a caller's traceparent decides whether its trace is kept
}

// ReadConfig returns nil if the variables ask for no tracing.
func ReadConfig(getenv func(string) string, version string) (*Config, error) {
	e := &environment{getenv: getenv}
	endpoint := getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	if base := getenv("OTEL_EXPORTER_OTLP_ENDPOINT"); endpoint == "" && base != "" {
		endpoint = strings.TrimSuffix(base, "/") + "/v1/traces"
	}
	if endpoint == "" || e.word("OTEL_SDK_DISABLED") == "true" || e.word("OTEL_TRACES_EXPORTER") == "none" {
		return nil, nil
	}
	if name := e.otlp("PROTOCOL"); cmp.Or(e.word(name), "http/protobuf") != "http/protobuf" {
		e.refuse(name, "is "+e.word(name)+", but troupe sends only http/protobuf: set that, with the receiver's HTTP port, which is usually 4318")
	}
	c := &Config{
		headers: e.pairs(e.otlp("HEADERS")), resource: e.pairs("OTEL_RESOURCE_ATTRIBUTES"),
		tls: e.tls(), gzip: e.word(e.otlp("COMPRESSION")) == "gzip", ratio: e.ratio(),
		timeout: e.millis(e.otlp("TIMEOUT"), 10*time.Second), delay: e.millis("OTEL_BSP_SCHEDULE_DELAY", 5*time.Second),
		content: slices.Contains([]string{"true", "span_only", "span_and_event"}, e.word("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")),
	}
	c.parentBased = strings.HasPrefix(cmp.Or(e.word("OTEL_TRACES_SAMPLER"), "parentbased_always_on"), "parentbased_")
	c.resource["service.name"] = cmp.Or(getenv("OTEL_SERVICE_NAME"), c.resource["service.name"], "troupe")
	c.resource["service.version"] = cmp.Or(c.resource["service.version"], version)
	var err error
	if c.endpoint, err = url.Parse(endpoint); err != nil || c.endpoint.Scheme != "http" && c.endpoint.Scheme != "https" {
		e.refuse(e.otlp("ENDPOINT"), "must be a URL such as http://localhost:4318")
	}
	if e.err != nil {
		return nil, e.err
	}
	return c, nil
}

// environment reads variables, and collects what is wrong with them.
type environment struct {
	getenv func(string) string
	err    error
}

func (e *environment) refuse(name, problem string) {
	e.err = errors.Join(e.err, fmt.Errorf("%s %s", name, problem))
}

func (e *environment) word(name string) string {
	return strings.ToLower(strings.TrimSpace(e.getenv(name)))
}

// otlp names the variable that holds an exporter setting: the one for traces, if that is set.
func (e *environment) otlp(setting string) string {
	if name := "OTEL_EXPORTER_OTLP_TRACES_" + setting; e.getenv(name) != "" {
		return name
	}
	return "OTEL_EXPORTER_OTLP_" + setting
}

func (e *environment) pairs(name string) map[string]string {
	pairs := map[string]string{}
	for pair := range strings.SplitSeq(e.getenv(name), ",") {
		key, escaped, ok := strings.Cut(pair, "=")
		switch value, err := url.PathUnescape(strings.TrimSpace(escaped)); {
		case ok && err == nil:
			pairs[strings.TrimSpace(key)] = value
		case strings.TrimSpace(pair) != "":
			e.refuse(name, "must look like key=value,key=value, with each value percent-encoded")
		}
	}
	return pairs
}

func (e *environment) millis(name string, fallback time.Duration) time.Duration {
	n, err := strconv.ParseUint(cmp.Or(e.word(name), "0"), 10, 32)
	if err != nil {
		e.refuse(name, "must be a number of milliseconds")
	}
	return cmp.Or(time.Duration(n)*time.Millisecond, fallback)
}

func (e *environment) ratio() float64 {
	switch strings.TrimPrefix(e.word("OTEL_TRACES_SAMPLER"), "parentbased_") {
	case "", "always_on":
		return 1
	case "always_off":
	case "traceidratio":
		if ratio, err := strconv.ParseFloat(cmp.Or(e.word("OTEL_TRACES_SAMPLER_ARG"), "1"), 64); err == nil && ratio >= 0 && ratio <= 1 {
			return ratio
		}
		e.refuse("OTEL_TRACES_SAMPLER_ARG", "must be a number from 0 to 1")
	default:
		e.refuse("OTEL_TRACES_SAMPLER", "must be always_on, always_off or traceidratio, with or without parentbased_")
	}
	return 0
}

func (e *environment) tls() *tls.Config {
	config := new(tls.Config)
	if name := e.otlp("CERTIFICATE"); e.getenv(name) != "" {
		config.RootCAs = x509.NewCertPool()
		if data, err := os.ReadFile(e.getenv(name)); err != nil || !config.RootCAs.AppendCertsFromPEM(data) {
			e.refuse(name, "must name a PEM file of certificates")
		}
	}
	if name := e.otlp("CLIENT_CERTIFICATE"); e.getenv(name) != "" {
		pair, err := tls.LoadX509KeyPair(e.getenv(name), e.getenv(e.otlp("CLIENT_KEY")))
		if err != nil {
			e.refuse(name, "cannot be used with "+e.otlp("CLIENT_KEY")+": "+err.Error())
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}
