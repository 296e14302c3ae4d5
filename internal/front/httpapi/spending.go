package httpapi

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

const (
	day = 24 * time.Hour

	defaultSpendingDays = 30
	maxSpendingRuns     = 100_000
	spendingPageSize    = 1000
)

type spendingQuery struct {
	Since string `json:"since,omitempty" jsonschema:"An RFC 3339 time, whose offset also says where days begin. By default, the last 30 days in UTC."`
}

type spending struct {
	Days      []daySpending `json:"days" jsonschema:"One entry for each day and agent that had a run, the earliest first."`
	Truncated bool          `json:"truncated,omitempty" jsonschema:"Only the latest 100,000 runs were counted."`
}

type dayAndAgent struct {
	Day   string `json:"day"`
	Agent string `json:"agent"`
}

type daySpending struct {
	dayAndAgent
	Runs  int         `json:"runs"`
	Usage model.Usage `json:"usage"`
}

func (s *Server) spendingRoutes() []route {
	return []route{handle(route{
		id: "getSpending", pattern: "GET /v1/spending",
		summary: "What the caller's runs have used, or for an admin all runs, by the day they began and their agent.",
	}, s.spending)}
}

func (s *Server) spending(x *exchange, q spendingQuery) (report spending, err error) {
	since := time.Now().UTC().Truncate(day).Add((1 - defaultSpendingDays) * day)
	if q.Since != "" {
		if since, err = time.Parse(time.RFC3339, q.Since); err != nil {
			return report, web.Invalid("since must be a time such as 2026-01-31T00:00:00Z, with any + written as %%2B")
		}
	}
	filter := store.Filter{Pack: s.runner.Pack, TopLevel: true}
	if !x.caller.Admin {
		filter.Owner = &x.caller.Name
	}
	return sumSpending(x.Context(), s.runner.Store, filter, since, maxSpendingRuns)
}

// sumSpending reads index rows a page at a time, from the latest back. A row's usage includes its descendants'.
func sumSpending(ctx context.Context, runs store.Store, filter store.Filter, since time.Time, most int) (report spending, err error) {
	_, offset := since.Zone()
	zone, sums, counted := time.FixedZone("", offset), map[dayAndAgent]daySpending{}, 0
	filter.Limit = spendingPageSize
	for more := true; more; {
		page, err := runs.List(ctx, filter)
		if err != nil {
			return report, err
		}
		for _, run := range page {
			if filter.Before = run.ID; run.Created.Before(since) {
				continue // and not break: the clocks of two processes may differ
			}
			if report.Truncated = counted == most; report.Truncated {
				break
			}
			key := dayAndAgent{run.Created.In(zone).Format(time.DateOnly), run.Agent}
			sums[key] = daySpending{key, sums[key].Runs + 1, sums[key].Usage.Add(run.Usage)}
			counted++
		}
		more = len(page) == filter.Limit && !report.Truncated && !page[len(page)-1].Created.Before(since)
	}
	report.Days = slices.AppendSeq([]daySpending{}, maps.Values(sums))
	slices.SortFunc(report.Days, func(a, b daySpending) int { return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(a.Agent, b.Agent)) })
	return report, nil
}
