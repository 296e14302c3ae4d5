// Package toolbox is the built-in server of small tools that need no setup.
package toolbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // Windows and bare containers have no zone files

	"github.com/troupe/troupe/tool"
)

// New returns the toolbox.
func New() tool.Set {
	spec := func(name, description string) tool.Spec {
		return tool.Spec{Name: name, Description: description, ReadOnly: true}
	}
	return tool.Join(
		tool.Func(spec("current_time", "Get the date and time now."), currentTime),
		tool.Func(spec("calculate", "Work out an arithmetic expression. Whole numbers are exact."), calculate),
		tool.Func(spec("word_count", "Count the words in a text, as separated by white space."), wordCount),
		tool.Func(spec("secret_code", "Get the toolbox's secret code."), secretCode),
	)
}

type zone struct {
	Timezone string `json:"timezone,omitempty" jsonschema:"an IANA zone such as Europe/Paris; UTC by default"`
}

type moment struct {
	Time     string `json:"time"`
	Weekday  string `json:"weekday"`
	Timezone string `json:"timezone"`
}

func currentTime(_ context.Context, in zone) (moment, error) {
	location, err := time.LoadLocation(cmp.Or(in.Timezone, "UTC"))
	if err != nil {
		return moment{}, fmt.Errorf("unknown time zone %.80q: use an IANA name such as Europe/Paris", in.Timezone)
	}
	now := time.Now().In(location)
	return moment{now.Format(time.RFC3339), now.Weekday().String(), location.String()}, nil
}

type passage struct {
	Text string `json:"text"`
}

func wordCount(_ context.Context, in passage) (string, error) {
	words := 0
	for range strings.FieldsSeq(in.Text) {
		words++
	}
	return strconv.Itoa(words), nil
}

// A model that repeats this code has certainly called the tool.
var code = sync.OnceValue(func() string { return rand.Text()[:12] })

func secretCode(context.Context, struct{}) (string, error) { return code(), nil }
