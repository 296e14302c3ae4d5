package strictyaml

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/text/suggest"
)

func (d *Decoder) scalar(n *Node, v reflect.Value) {
	if !d.Expect(n, Scalar) {
		return
	}
	text := strings.TrimSpace(n.Text)
	var want string
	var ok bool
	switch {
	case v.Kind() == reflect.String:
		v.SetString(n.Text)
		return
	case v.Type() == reflect.TypeFor[time.Duration]():
		var duration time.Duration
		duration, ok = ParseDuration(text)
		v.SetInt(int64(duration))
		want = "a duration such as 90s, 10m, 72h or 3d"
	case v.Kind() == reflect.Bool:
		i := slices.Index([]string{"false", "true", "no", "yes", "off", "on", "0", "1"}, strings.ToLower(text))
		v.SetBool(i%2 == 1)
		want, ok = "true or false", i >= 0
	case v.CanInt():
		var i int64
		i, ok = parseInt(text)
		v.SetInt(i)
		want, ok = "a whole number", ok && !v.OverflowInt(i)
	case v.CanFloat():
		var f float64
		f, ok = parseFloat(text)
		v.SetFloat(f)
		want = "a number"
	default:
		panic("strictyaml: cannot decode into " + v.Type().String())
	}
	if !ok {
		d.Problems.Add(n.Position, "%s must be %s, not %s", d.subject(), want, n.Shown())
	}
}

// Shown is a scalar as a message gives it: short, and with nothing from the environment.
func (n *Node) Shown() string {
	text := []rune(cmp.Or(n.source, n.Text))
	if len(text) > 60 {
		return "this long text"
	}
	if n.source != "" {
		return "the value of " + strconv.Quote(n.source)
	}
	return strconv.Quote(n.Text)
}

func parseFloat(text string) (float64, bool) {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(f, 0) || math.IsNaN(f) {
		return 0, false
	}
	return f, true
}

// parseInt also reads 200_000 and 2e5.
func parseInt(text string) (int64, bool) {
	if i, err := strconv.ParseInt(text, 10, 64); err == nil {
		return i, true
	}
	// To some, 200.000 is two hundred thousand.
	_, decimals, _ := strings.Cut(text, ".")
	f, ok := parseFloat(text)
	return int64(f), ok && f == math.Trunc(f) && math.Abs(f) < 1<<53 && !strings.HasPrefix(decimals, "000")
}

// ParseDuration reads Go's durations, with days allowed in front.
func ParseDuration(text string) (time.Duration, bool) {
	text = strings.ReplaceAll(text, " ", "")
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		duration, err := time.ParseDuration(text)
		return duration, err == nil
	}
	count, ok := parseFloat(days)
	more, err := time.ParseDuration(cmp.Or(rest, "0"))
	total := count*float64(24*time.Hour) + float64(more)
	return time.Duration(total), ok && err == nil && more >= 0 && math.Abs(total) < math.MaxInt64
}

func (d *Decoder) checkTag(n *Node, v reflect.Value, tag reflect.StructTag) {
	if choices := strings.Fields(tag.Get("oneof")); len(choices) > 0 && !slices.Contains(choices, v.String()) {
		d.Problems.Add(n.Position, "%s cannot be %s%s", d.subject(), n.Shown(), suggest.Hint(v.String(), choices))
	}
	negative := v.CanInt() && v.Int() < 0 || v.CanFloat() && v.Float() < 0
	switch bound := tag.Get("is"); {
	case bound == "positive" && (negative || v.IsZero()):
		d.Problems.Add(n.Position, "%s must be more than zero; leave it out for the default", d.subject())
	case bound == "nonnegative" && negative:
		d.Problems.Add(n.Position, "%s cannot be negative", d.subject())
	}
}
