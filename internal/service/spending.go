package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

const (
	maxSpendingRuns  = 100_000
	spendingPageSize = 1000
)

// Spending is what runs have used.
type Spending struct {
	Days      []DaySpending `json:"days" jsonschema:"One entry for each day and agent that had a run, the earliest first."`
	Truncated bool          `json:"truncated,omitempty" jsonschema:"Only the latest 100,000 runs were counted."`
}

// DaySpending covers the runs of one agent that began on one day.
type DaySpending struct {
	Day   string      `json:"day"`
	Agent string      `json:"agent"`
	Runs  int         `json:"runs"`
	Usage model.Usage `json:"usage"`
}

// Spending sums the user's runs, or for an admin all runs, that began since a time. Days begin at that time's offset.
func (s *Service) Spending(ctx context.Context, user User, since time.Time) (Spending, error) {
	if !user.mayList() {
		return Spending{Days: []DaySpending{}}, nil
	}
	filter := store.Filter{Pack: s.Pack(), TopLevel: true}
	if !user.Admin() {
		filter.Owner = &user.Name
	}
	return sumSpending(ctx, s.config.Store, filter, since, maxSpendingRuns)
}

// sumSpending reads index rows a page at a time, from the latest back. A row's usage includes its descendants'.
func sumSpending(ctx context.Context, runs store.Store, filter store.Filter, since time.Time, most int) (Spending, error) {
	_, offset := since.Zone()
	zone := time.FixedZone("", offset)
	sums := map[[2]string]DaySpending{}
	counted, truncated := 0, false
	filter.Limit = spendingPageSize
	for more := true; more; {
		page, err := runs.List(ctx, filter)
		if err != nil {
			return Spending{}, err
		}
		for _, run := range page {
			filter.Before = run.ID
			if run.Created.Before(since) {
				continue // and not break: the clocks of two processes may differ
			}
			if counted == most {
				truncated = true
				break
			}
			day := run.Created.In(zone).Format(time.DateOnly)
			key := [2]string{day, run.Agent}
			sums[key] = DaySpending{day, run.Agent, sums[key].Runs + 1, sums[key].Usage.Add(run.Usage)}
			counted++
		}
		more = len(page) == filter.Limit && !truncated && !page[len(page)-1].Created.Before(since)
	}
	days := slices.AppendSeq([]DaySpending{}, maps.Values(sums))
	slices.SortFunc(days, func(a, b DaySpending) int {
		return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(a.Agent, b.Agent))
	})
	return Spending{Days: days, Truncated: truncated}, nil
}
