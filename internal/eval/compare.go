package eval

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/runner"
)

// Comparison is what a variant does otherwise than a baseline does, or than the first variant.
type Comparison struct {
	Variant string `json:"variant"`
	Against string `json:"against"` // a variant
	// Baseline says that Against is of an earlier result.
	Baseline bool `json:"baseline"`

	// Before and After count the runs of the cases that both have.
	Before Tally `json:"before"`
	After  Tally `json:"after"`
	// Broke and Mended are the cases that now pass less often, and more often.
	Broke  []Change `json:"broke"`
	Mended []Change `json:"mended"`
	// Added and Removed count the cases that only one side has.
	Added   int `json:"added"`
	Removed int `json:"removed"`

	// Noisy says that some case both passed and failed on one side.
	Noisy bool `json:"noisy"`
	// BeyondNoise says that chance does not account for the cases that broke.
	BeyondNoise bool `json:"beyond_noise"`
}

// Change is how often a case passed on each side.
type Change struct {
	Name   string `json:"name"`
	Key    string `json:"key"`
	Before Tally  `json:"before"`
	After  Tally  `json:"after"`
}

// CheckBaseline says why a result cannot be the baseline of an evaluation that has been loaded.
func (e *Evaluation) CheckBaseline(baseline *Report) error {
	for _, v := range e.Variants {
		if baseline.counterpart(v.Name) == "" {
			var names []string
			for _, other := range baseline.Variants {
				names = append(names, other.Name)
			}
			return runner.Invalid("the baseline has the variants %s, so it is not clear which to compare %s with: "+
				"use one of those, or a baseline that has only one", strings.Join(names, ", "), v.Name)
		}
	}
	known := baseline.ByKey()
	if !slices.ContainsFunc(e.cases, func(c *testCase) bool { return known[c.key] != nil }) {
		return runner.Invalid("the baseline has none of the cases of %s: a case is known by its id, or else by its input", e.File.Name)
	}
	return nil
}

// counterpart returns the variant of the same name, or else the only one.
func (r *Report) counterpart(name string) string {
	if slices.ContainsFunc(r.Variants, func(v *Summary) bool { return v.Name == name }) {
		return name
	}
	if len(r.Variants) == 1 {
		return r.Variants[0].Name
	}
	return ""
}

// ByKey returns the cases by their keys.
func (r *Report) ByKey() map[string]*Case {
	cases := map[string]*Case{}
	for _, c := range r.Cases {
		cases[c.Key] = c
	}
	return cases
}

// Compare fills in the Comparisons: of each variant with a baseline or, if that is nil, with the first variant.
func (r *Report) Compare(baseline *Report) {
	for i, v := range r.Variants {
		switch {
		case baseline != nil:
			c := r.compare(v.Name, baseline, baseline.counterpart(v.Name))
			c.Baseline = true
			r.Comparisons = append(r.Comparisons, c)
		case i > 0:
			r.Comparisons = append(r.Comparisons, r.compare(v.Name, r, r.Variants[0].Name))
		}
	}
}

func (r *Report) compare(variant string, other *Report, against string) *Comparison {
	c := &Comparison{Variant: variant, Against: against, Broke: []Change{}, Mended: []Change{}}
	earlier := other.ByKey()
	var all []Change
	for _, now := range r.Cases {
		was := earlier[now.Key]
		if was == nil {
			c.Added++
			continue
		}
		change := Change{now.Name, now.Key, was.Tally(against), now.Tally(variant)}
		all = append(all, change)
		c.Before, c.After = c.Before.add(change.Before), c.After.add(change.After)
		c.Noisy = c.Noisy || change.Before.mixed() || change.After.mixed()
		switch {
		case change.After.rate() < change.Before.rate():
			c.Broke = append(c.Broke, change)
		case change.After.rate() > change.Before.rate():
			c.Mended = append(c.Mended, change)
		}
	}
	c.Removed = len(earlier) - len(all)
	// Where no noise was seen, as with one run of each case, none is assumed.
	c.BeyondNoise = len(c.Broke) > 0 && (!c.Noisy || beyondChance(all))
	return c
}

func (t Tally) add(other Tally) Tally { return Tally{t.Passed + other.Passed, t.Runs + other.Runs} }

func (t Tally) mixed() bool { return t.Passed > 0 && t.Passed < t.Runs }
