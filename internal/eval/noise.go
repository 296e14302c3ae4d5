package eval

import (
	"math"
	"math/rand/v2"
	"slices"
)

// If nothing has changed, the passes of a case could as well have fallen on any of its runs, on either
// side. Two tests ask how often that would look as bad as what was seen. Both look only at drops,
// so cases that were mended hide none that broke. Together they give at most 5 false alarms in 100.
const (
	worstCaseLevel = 0.04 // for one case that plainly broke
	allCasesLevel  = 0.01 // for many that each got somewhat worse
	shuffles       = 2000
)

func beyondChance(changes []Change) bool {
	var cases []shuffled
	for _, c := range changes {
		if c.Before.add(c.After).mixed() { // any other falls the same way each time
			cases = append(cases, shuffledOf(c))
		}
	}
	return chanceOfWorstCase(cases) <= worstCaseLevel || chanceOfAllDrops(cases) <= allCasesLevel
}

// shuffled is a case whose passes fall on its runs at random.
type shuffled struct {
	Change
	atMost []float64 // by a number of passes, the chance that the later side gets no more
}

func shuffledOf(c Change) shuffled {
	s, all, sum := shuffled{Change: c}, c.Before.add(c.After), 0.0
	for k := range min(all.Passed, c.After.Runs) + 1 {
		if all.Passed-k <= c.Before.Runs { // the hypergeometric distribution
			ways := logChoose(c.After.Runs, k) + logChoose(c.Before.Runs, all.Passed-k)
			sum += math.Exp(ways - logChoose(all.Runs, all.Passed))
		}
		s.atMost = append(s.atMost, sum)
	}
	return s
}

func logChoose(n, k int) float64 {
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n + 1))
		return value
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}

// rounding is allowed for where two sums of the same terms are compared.
const rounding = 1e-9

// chanceOfWorstCase is Fisher's exact test of the worst case, corrected for how many could have been as bad.
func chanceOfWorstCase(cases []shuffled) float64 {
	worst := 1.0
	for _, c := range cases {
		worst = min(worst, c.atMost[c.After.Passed])
	}
	none := 1.0
	for _, c := range cases {
		if asBad, _ := slices.BinarySearch(c.atMost, worst*(1+rounding)); asBad > 0 {
			none *= 1 - c.atMost[asBad-1]
		}
	}
	return 1 - none
}

// chanceOfAllDrops is a permutation test of the sum of the squared drops. It is seeded, so one result has one verdict.
func chanceOfAllDrops(cases []shuffled) float64 {
	seen := 0.0
	for _, c := range cases {
		seen += c.squaredDrop(c.After.Passed)
	}
	random, asBad := rand.New(rand.NewPCG(1, 1)), 0
	for range shuffles {
		sum := 0.0
		for _, c := range cases {
			passes, _ := slices.BinarySearch(c.atMost, random.Float64())
			sum += c.squaredDrop(min(passes, len(c.atMost)-1))
		}
		if sum >= seen-rounding {
			asBad++
		}
	}
	return float64(asBad+1) / (shuffles + 1)
}

// squaredDrop is how much the rate has fallen if the later side has so many of the passes.
func (s shuffled) squaredDrop(passes int) float64 {
	before := Tally{s.Before.Passed + s.After.Passed - passes, s.Before.Runs}
	drop := max(before.rate()-Tally{passes, s.After.Runs}.rate(), 0)
	return drop * drop
}
