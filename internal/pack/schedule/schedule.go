// Package schedule works out when a trigger is due. It reads no clock, so every process gets the same times.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// Schedule is a series of due times, each a whole second.
type Schedule interface {
	// Next returns the first due time after t.
	Next(t time.Time) time.Time
	// Latest returns the last due time that is not after t.
	Latest(t time.Time) time.Time
	// String tells schedules apart.
	String() string
}

// Every returns the multiples of a period, counted in UTC, so that a restart does not shift them.
func Every(period time.Duration) (Schedule, error) {
	if period < time.Second || period%time.Second != 0 {
		return nil, errors.New("it must be a whole number of seconds, from 1s up")
	}
	return every(period), nil
}

type every time.Duration

func (e every) Latest(t time.Time) time.Time { return t.Truncate(time.Duration(e)).UTC() }
func (e every) Next(t time.Time) time.Time   { return e.Latest(t).Add(time.Duration(e)) }

func (e every) String() string {
	text := strings.Replace(time.Duration(e).String(), "m0s", "m", 1)
	return "every " + strings.Replace(text, "h0m", "h", 1)
}

const (
	fields   = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow
	syntax   = fields | cron.Descriptor | cron.DowOrDom | cron.DomL | cron.DowNth | cron.StrictDays
	allHours = 1<<24 - 1
	// searchYears reaches the rarest date, which is a fifth weekday of February.
	searchYears = 41
)

// Cron returns the times that five cron fields, or a name such as @daily, select in a zone.
func Cron(expression string, zone *time.Location) (Schedule, error) {
	words := strings.Fields(expression)
	expression = strings.Join(words, " ")
	switch {
	case strings.Contains(expression, "TZ="):
		return nil, errors.New("give the zone under the key timezone")
	case strings.HasPrefix(expression, "@every"):
		return nil, errors.New("give a period under the key every")
	case len(words) != 5 && !strings.HasPrefix(expression, "@"):
		return nil, fmt.Errorf("it has %d fields and needs 5: minute, hour, day of the month, month and weekday", len(words))
	}
	parsed, err := cron.MustNewParser(syntax).WithMaxSearchYears(searchYears).Parse(expression)
	if err != nil {
		return nil, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New("it names no times")
	}
	spec.Location = zone
	if spec.Next(time.Unix(0, 0)).IsZero() {
		return nil, errors.New("no date matches it")
	}
	return calendar{spec, expression}, nil
}

type calendar struct {
	spec       *cron.SpecSchedule
	expression string
}

func (c calendar) String() string { return c.expression + " " + c.spec.Location.String() }

func (c calendar) Next(t time.Time) time.Time {
	t = c.spec.Next(t.In(c.spec.Location))
	for c.isRepeat(t) {
		t = c.spec.Next(t)
	}
	return t
}

func (c calendar) Latest(t time.Time) time.Time {
	t = c.spec.Prev(t.Truncate(time.Second).Add(time.Second).In(c.spec.Location))
	for c.isRepeat(t) {
		t = c.spec.Prev(t)
	}
	return t
}

// isRepeat reports whether the zone's clocks have just gone back, and show t for the second time.
// A schedule for every hour keeps its pace through that hour, as it does under cron.
func (c calendar) isRepeat(t time.Time) bool {
	changed, _ := t.ZoneBounds()
	if changed.IsZero() || c.spec.Hour&allHours == allHours {
		return false
	}
	_, before := changed.Add(-time.Second).Zone()
	_, after := t.Zone()
	return t.Sub(changed) < time.Duration(before-after)*time.Second
}
