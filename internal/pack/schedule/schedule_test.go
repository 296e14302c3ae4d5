package schedule

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/tests/testenv"
)

const nextInNode = `
const {CronExpressionParser} = require(process.argv[1]);
const cases = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(cases.map(({Cron, Zone, From, Count}) =>
  CronExpressionParser.parse(Cron, {tz: Zone, currentDate: From}).take(Count).map(t => t.toISOString()))));`

type series struct {
	Cron, Zone string
	From       time.Time
	Count      int
}

// aroundClockChanges returns series that begin a day and a half before each of a year's changes, in each zone.
func aroundClockChanges(t *testing.T, zones []string, crons ...string) (all []series) {
	for _, name := range zones {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		change := time.Date(2026, 1, 1, 0, 0, 0, 0, zone)
		for range 2 {
			if _, next := change.ZoneBounds(); !next.IsZero() {
				change = next
			}
			for _, cron := range crons {
				all = append(all, series{cron, name, change.Add(-36*time.Hour + 7*time.Second), 40})
			}
		}
	}
	return all
}

func (s series) schedule(t *testing.T) Schedule {
	zone, _ := time.LoadLocation(s.Zone)
	schedule, err := Cron(s.Cron, zone)
	if err != nil {
		t.Fatalf("%s: %v", s.Cron, err)
	}
	return schedule
}

var crons = []string{
	"0 2 * * *", "30 2 * * *", "30 1 * * *", "0 3 * * *", "15 * * * *", "0 */6 * * *", "0 9-17/2 * * MON-FRI",
	"0 12 13 * 5", "0 12 * * 7", "0 12 L * *", "0 12 * * 1#2", "5,35 4 1,15 jan,jul *", "@daily", "@weekly", "@hourly",
}

func TestDueTimesAreThoseOfCronParser(t *testing.T) {
	library := filepath.Join(testenv.NodeModules(t), "cron-parser")
	zones := []string{"UTC", "Asia/Kolkata", "America/New_York", "Europe/Lisbon", "Europe/Berlin", "Australia/Sydney"}
	all := aroundClockChanges(t, zones, crons...)
	input, _ := json.Marshal(all)
	node := exec.Command("node", "--input-type=commonjs", "-e", nextInNode, library)
	node.Stdin = bytes.NewReader(input)
	out, err := node.CombinedOutput()
	var wants [][]time.Time
	if err != nil || json.Unmarshal(out, &wants) != nil || len(wants) != len(all) {
		t.Fatalf("%v\n%.2000s", err, out)
	}
	for i, s := range all {
		schedule, at := s.schedule(t), s.From
		for _, want := range wants[i] {
			at = schedule.Next(at)
			if !at.Equal(want) {
				t.Errorf("%s: got %v, want %v", schedule, at, want.In(at.Location()))
				break
			}
		}
	}
}

// The zones here change their clocks at midnight, by half an hour, and by two hours.
func TestLatestAgreesWithNext(t *testing.T) {
	zones := []string{"America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Antarctica/Troll"}
	for _, s := range aroundClockChanges(t, zones, append(crons, "*/20 0-3 * * *", "30 23 * * *")...) {
		schedule := s.schedule(t)
		due := schedule.Next(s.From)
		for range s.Count {
			next := schedule.Next(due)
			for _, at := range []time.Time{due, due.Add(next.Sub(due) / 2), next.Add(-time.Nanosecond)} {
				if got := schedule.Latest(at); !got.Equal(due) {
					t.Fatalf("%s at %v: got %v, want %v", schedule, at, got, due)
				}
			}
			due = next
		}
	}
}

func TestAPeriodIsCountedInUTC(t *testing.T) {
	now := time.Date(2026, 3, 4, 10, 7, 0, 0, time.FixedZone("", 19800))
	for period, want := range map[time.Duration]string{
		90 * time.Second:   "every 1m30s 03-04 04:37",
		10 * time.Minute:   "every 10m 03-04 04:40",
		24 * time.Hour:     "every 24h 03-05 00:00",
		7 * 24 * time.Hour: "every 168h 03-09 00:00", // a Monday
	} {
		schedule, err := Every(period)
		if got := schedule.String() + schedule.Next(now).Format(" 01-02 15:04"); err != nil || got != want {
			t.Errorf("got %s, want %s (%v)", got, want, err)
		}
	}
}
