package toolbox_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/troupe/troupe/internal/tests/builtintest"
	"github.com/troupe/troupe/internal/tools/builtin/toolbox"
)

type args = builtintest.Args

func client(t *testing.T) builtintest.Client { return builtintest.Client{T: t, Set: toolbox.New()} }

func TestCalculateFollowsSchoolRulesAndIsExactWhereItCanBe(t *testing.T) {
	c := client(t)
	for expression, want := range map[string]string{
		"2 + 3 * 4": "14", "(2 + 3) × 4": "20", "10 - 4 - 3": "3", "8 / 4 / 2": "1", "7 / 2": "3.5",
		"0.1 + 0.2": "0.3", "1/3": "0.333333333333333", "1/3*3": "1", "-2^2": "-4", "2^3^2": "512",
		"2**-2*4": "1", "2 * -3": "-6", "-7 % 3": "2", "5.5 % 2": "1.5", "010 + 09": "19", "1.5e3": "1500",
		"2^100": "1267650600228229401496703205376", "9007199254740993 + 0": "9007199254740993",
		"sqrt(144)": "12", "sqrt(2)": "1.4142135623731", "sqrt(2)^2": "2", "(-1)^1000001": "-1",
		"1.001^1000 / 1.001^1000": "1",
	} {
		c.Returns("calculate", args{"expression": expression}, want)
	}
}

func TestCalculateRefusesWhatIsNotBoundedArithmetic(t *testing.T) {
	c := client(t)
	for expression, want := range map[string]string{
		"": "ends where a number", "(1": "ends where )", "1,000": `found ","`, "len(1)": `found "len"`,
		"1/0": "zero", "1%0": "zero", "0^-1": "zero", "sqrt(-1)": "no real root", "1e": "not a number",
		"0x1p999999": "not a decimal", "9^9^9": "range", "1e99999999999999999999": "range", "2^8000*2^8000": "range",
		strings.Repeat("(", 200): "nests", strings.Repeat("-", 200): "nests", strings.Repeat("1", 5000): "longer",
	} {
		c.Fails("calculate", args{"expression": expression}, want)
	}
}

func TestCurrentTimeIsInTheZoneAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := client(t)
		c.Returns("current_time", nil, `{"time":"2000-01-01T00:00:00Z","weekday":"Saturday","timezone":"UTC"}`)
		c.Returns("current_time", args{"timezone": "America/Lima"}, `{"time":"1999-12-31T19:00:00-05:00","weekday":"Friday","timezone":"America/Lima"}`)
		c.Fails("current_time", args{"timezone": "Paris"}, "IANA")
	})
}

func TestWordCountSplitsOnAnyWhiteSpace(t *testing.T) {
	client(t).Returns("word_count", args{"text": " one\ttwo\r\nthree\u3000four "}, "4")
}

func TestSecretCodeIsTheSameThroughoutAProcess(t *testing.T) {
	code := client(t).Text("secret_code", nil)
	if len(code) != 12 {
		t.Errorf("got %q", code)
	}
	client(t).Returns("secret_code", nil, code)
}
