package telemetry

import (
	"net/http"
	"strings"
	"testing"
)

const (
	someTrace = "0123456789abcdef0123456789abcdef"
	someIDs   = "-" + someTrace + "-00000000000000aa-"
)

func TestOnlyAValidTraceparentIsKept(t *testing.T) {
	for given, want := range map[string]string{
		"00" + someIDs + "01":                                    "00" + someIDs + "01",
		"00" + someIDs + "02":                                    "00" + someIDs + "00",
		"01" + someIDs + "03-more-to-come":                       "00" + someIDs + "01",
		"00" + someIDs + "01-more":                               "",
		"ff" + someIDs + "01":                                    "",
		"00" + someIDs + "0x":                                    "",
		"00" + someIDs + "011":                                   "",
		"00" + strings.ToUpper(someIDs) + "01":                   "",
		"00-" + someTrace:                                        "",
		"00-" + someTrace + "-0000000000000000-01":               "",
		"00-" + strings.Repeat("0", 32) + "-00000000000000aa-01": "",
		"": "",
	} {
		if got := Traceparent(http.Header{"Traceparent": {given}}); got != want {
			t.Errorf("%q became %q, want %q", given, got, want)
		}
	}
}

func TestACallersChoiceToSampleStandsUnderAParentBasedSampler(t *testing.T) {
	for sampler, want := range map[string][3]bool{ // with no caller, with one that samples, and with one that does not
		"":                       {true, true, false},
		"parentbased_always_off": {false, true, false},
		"always_on":              {true, true, true},
		"always_off":             {false, false, false},
	} {
		variables := map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_TRACES_SAMPLER": sampler}
		config, err := ReadConfig(func(name string) string { return variables[name] }, "")
		if err != nil {
			t.Fatal(err)
		}
		tracer := NewTracer(config, nil, func(warning string) { t.Error(warning) })
		var got [3]bool
		for i, traceparent := range []string{"", "00" + someIDs + "01", "00" + someIDs + "00"} {
			got[i] = tracer.above("run", traceparent).sampled
		}
		if tracer.Close(); got != want {
			t.Errorf("%q samples %v, want %v", sampler, got, want)
		}
	}
}
