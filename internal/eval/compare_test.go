package eval

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// reportOf has a case for each count of passes.
func reportOf(runs int, passes ...int) *Report {
	r := &Report{Variants: []*Summary{{Name: "v"}}}
	for i, passed := range passes {
		c := &Case{Key: fmt.Sprint(i)}
		for n := range runs {
			c.Trials = append(c.Trials, &Trial{Variant: "v", Passed: n < passed})
		}
		r.Cases = append(r.Cases, c)
	}
	return r
}

func compared(before, after *Report) *Comparison {
	after.Compare(before)
	return after.Comparisons[0]
}

func times(n, passes int) []int { return slices.Repeat([]int{passes}, n) }

func TestWhatCountsAsBrokenBeyondNoise(t *testing.T) {
	for name, c := range map[string]struct {
		runs          int
		before, after []int
		broke, mended int
		beyond        bool
	}{
		"one run shows no noise":            {1, []int{1, 0, 0}, []int{0, 1, 1}, 1, 2, true},
		"nor do runs that agree":            {2, []int{2, 2}, []int{0, 2}, 1, 0, true},
		"nothing broke":                     {1, []int{1, 0}, []int{1, 1}, 0, 1, false},
		"a flaky case":                      {5, []int{5, 4, 3}, []int{5, 3, 4}, 1, 1, false},
		"a plain break among flaky cases":   {5, append(times(4, 3), 5), append(times(4, 3), 0), 1, 0, true},
		"many mended do not hide it":        {10, append(times(50, 1), 10), append(times(50, 9), 0), 1, 50, true},
		"many that each got a little worse": {5, times(30, 5), times(30, 3), 30, 0, true},
	} {
		got := compared(reportOf(c.runs, c.before...), reportOf(c.runs, c.after...))
		if len(got.Broke) != c.broke || len(got.Mended) != c.mended || got.BeyondNoise != c.beyond {
			t.Errorf("%s: %d broke, %d mended, beyond noise: %v", name, len(got.Broke), len(got.Mended), got.BeyondNoise)
		}
	}
}

// draw runs cases that each pass at their own rate.
func draw(random *rand.Rand, runs int, rates []float64) (passes []int) {
	for _, rate := range rates {
		passed := 0
		for range runs {
			if random.Float64() < rate {
				passed++
			}
		}
		passes = append(passes, passed)
	}
	return passes
}

func someRates(random *rand.Rand, n int) (rates []float64) {
	for range n {
		rates = append(rates, []float64{0, 0.5, 0.9, 1}[random.IntN(4)])
	}
	return rates
}

func TestNoiseAloneSeldomRaisesTheAlarm(t *testing.T) {
	const tries = 200
	random, alarms := rand.New(rand.NewPCG(1, 2)), 0
	for range tries {
		rates := someRates(random, 30)
		if compared(reportOf(5, draw(random, 5, rates)...), reportOf(5, draw(random, 5, rates)...)).BeyondNoise {
			alarms++
		}
	}
	if alarms > tries/20 {
		t.Errorf("%d false alarms in %d", alarms, tries)
	}
}

func TestTheIntervalHoldsTheTrueRateHoweverOftenCasesAreRepeated(t *testing.T) {
	const tries, trueRate = 1000, 0.6
	for _, runs := range []int{1, 20} {
		random, held := rand.New(rand.NewPCG(1, 2)), 0
		for range tries {
			var cases []Tally
			for _, passed := range draw(random, runs, someRates(random, 40)) {
				cases = append(cases, Tally{passed, runs})
			}
			if interval := Interval(cases); interval[0] <= trueRate && trueRate <= interval[1] {
				held++
			}
		}
		if held < 930 || held > 980 {
			t.Errorf("with %d runs of each case, %d of %d intervals held it", runs, held, tries)
		}
	}
}

func TestOneRunOfEachCaseGivesWilsonsInterval(t *testing.T) {
	for passed, want := range map[int]string{0: "[0.00 0.28]", 5: "[0.24 0.76]", 10: "[0.72 1.00]"} {
		cases := append(slices.Repeat([]Tally{{1, 1}}, passed), slices.Repeat([]Tally{{0, 1}}, 10-passed)...)
		if got := fmt.Sprintf("%.2f", Interval(cases)); got != want {
			t.Errorf("%d of 10: got %s, want %s", passed, got, want)
		}
	}
}
