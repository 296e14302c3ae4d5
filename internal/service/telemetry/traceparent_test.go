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
		"00" + someIDs + "02":                                    "00" + someIDs + "02",
		"01" + someIDs + "01-more-to-come":                       "00" + someIDs + "01",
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
