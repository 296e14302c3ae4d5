package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

const (
	defaultSpendingDays = 30
	maxSpendingDays     = 3660
)

// What spending can be summed by.
const (
	ByDay   = "day"
	ByUser  = "user"
	ByAgent = "agent"
	ByModel = "model"
)

// SpendingQuery asks for a report, in the words that people type. Any field may be empty.
type SpendingQuery struct {
	Since    string `json:"since,omitempty" jsonschema:"The first day, such as 2026-01-31, or an RFC 3339 time. By default, the last 30 days."`
	Until    string `json:"until,omitempty" jsonschema:"The last day, or an RFC 3339 time. By default, now."`
	Timezone string `json:"timezone,omitempty" jsonschema:"Where days begin, such as Europe/Lisbon. By default, the offset in since, or else UTC."`
	By       string `json:"by,omitempty" jsonschema:"What to sum by: any of day, user, agent and model, with commas. By default, day,agent."`
	User     string `json:"user,omitempty" jsonschema:"Only this user's. Anyone but an admin gets only their own."`
	Agent    string `json:"agent,omitempty" jsonschema:"Only this agent's or team's."`
}

// Spending is what model calls have used.
type Spending struct {
	Timezone string         `json:"timezone"`
	Days     []SpendingLine `json:"days" jsonschema:"One entry for each combination of what was summed by, in order."`
	Total    SpendingLine   `json:"total"`
	Budgets  []BudgetUse    `json:"budgets" jsonschema:"The budgets that the caller may see, in their present periods."`
}

// SpendingLine is a sum. It has only the names that it was summed by.
type SpendingLine struct {
	Day   string      `json:"day,omitempty"`
	User  *string     `json:"user,omitempty"`
	Agent *string     `json:"agent,omitempty" jsonschema:"Of the top-level run. It is empty for a call outside any run."`
	Model *string     `json:"model,omitempty" jsonschema:"The alias. It is empty on the line that counts runs."`
	Runs  int         `json:"runs" jsonschema:"Top-level runs begun."`
	Usage model.Usage `json:"usage"`
}

// BudgetUse says how much of a budget has been used in its present period.
type BudgetUse = runner.BudgetUse

// Spending reports on the user's own calls or, for an admin, on everyone's. It reads the ledger, so
// it covers pruned runs and calls outside any run, each on the day that it ended.
func (s *Service) Spending(ctx context.Context, user User, q SpendingQuery) (*Spending, error) {
	if err := user.CheckStaff(); err != nil {
		return nil, err
	}
	span, err := q.span(time.Now())
	if err != nil {
		return nil, err
	}
	by, err := q.Dimensions()
	if err != nil {
		return nil, err
	}
	report := &Spending{Timezone: span.zone.String(), Days: []SpendingLine{}, Budgets: []BudgetUse{}}
	account := store.Account{Pack: s.Pack()}
	account.User, err = user.spendingOf(q.User)
	if err != nil || !user.mayList() {
		return report, err
	}
	if q.Agent != "" {
		account.Agent = &q.Agent
	}

	sums := spendingSums{by: by, lines: map[[4]string]SpendingLine{}}
	for from := span.since; from.Before(span.until); {
		until := span.until
		if slices.Contains(by, ByDay) {
			until = slices.MinFunc([]time.Time{until, span.dayAfter(from)}, time.Time.Compare)
		}
		account.Since = from
		entries, err := s.config.Store.Spending(ctx, account, until)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			sums.add(from.In(span.zone).Format(time.DateOnly), entry)
		}
		from = until
	}
	report.Days, report.Total = sums.sorted(), sums.total
	report.Budgets, err = s.budgetUse(ctx, user)
	return report, err
}

// Dimensions returns what the query sums by, in the order of a report's columns.
func (q SpendingQuery) Dimensions() ([]string, error) {
	known := []string{ByDay, ByUser, ByAgent, ByModel}
	asked := strings.Fields(strings.ReplaceAll(strings.ToLower(cmp.Or(q.By, "day,agent")), ",", " "))
	for _, name := range asked {
		if !slices.Contains(known, name) {
			return nil, Refuse(Invalid, "spending cannot be summed by %.40q%s", name, suggest.Hint(name, known))
		}
	}
	return slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(asked, name) }), nil
}

// timeSpan is the time that a report covers.
type timeSpan struct {
	since, until time.Time
	zone         *time.Location
}

func (s timeSpan) startOfDay(t time.Time, daysLater int) time.Time {
	year, month, day := t.In(s.zone).Date()
	return budget.StartOfDay(year, month, day+daysLater, s.zone)
}

func (s timeSpan) dayAfter(t time.Time) time.Time { return s.startOfDay(t, 1) }

func (q SpendingQuery) span(now time.Time) (span timeSpan, err error) {
	span.zone, err = time.LoadLocation(q.Timezone)
	if err != nil {
		return span, Refuse(Invalid, "there is no time zone %.60q: give a name such as Europe/Lisbon", q.Timezone)
	}
	if since, err := time.Parse(time.RFC3339, q.Since); err == nil && q.Timezone == "" {
		_, offset := since.Zone()
		span.zone = time.FixedZone(since.Format("UTC-07:00"), offset)
	}
	span.until = span.dayAfter(now)
	if q.Until != "" {
		span.until, err = span.parse("until", q.Until, 1)
		if err != nil {
			return span, err
		}
	}
	span.since = span.startOfDay(span.until.Add(-time.Second), 1-defaultSpendingDays)
	if q.Since != "" {
		span.since, err = span.parse("since", q.Since, 0)
		if err != nil {
			return span, err
		}
	}
	if q.Since != "" && q.Until != "" && !span.since.Before(span.until) {
		return span, Refuse(Invalid, "since (%s) must come before until (%s)", q.Since, q.Until)
	}
	// Nothing has been spent before the ledger could exist, or in the future.
	span.since = slices.MaxFunc([]time.Time{span.since, span.startOfDay(now, -maxSpendingDays)}, time.Time.Compare)
	span.until = slices.MinFunc([]time.Time{span.until, span.dayAfter(now)}, time.Time.Compare)
	return span, nil
}

// parse reads a time, or a day. A day stands for its start, so many days later.
func (s timeSpan) parse(name, text string, daysLater int) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return budget.StartOfDay(day.Year(), day.Month(), day.Day()+daysLater, s.zone), nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, Refuse(Invalid, "%s must be a day such as 2026-01-31, or a time such as 2026-01-31T00:00:00Z "+
			"(in a URL, write any + as %%2B)", name)
	}
	return t, nil
}

// spendingSums adds up entries by some of their names.
type spendingSums struct {
	by    []string
	lines map[[4]string]SpendingLine
	total SpendingLine
}

func (s *spendingSums) add(day string, e store.Entry) {
	var key [4]string
	var line SpendingLine
	for i, name := range s.by {
		switch name {
		case ByDay:
			key[i], line.Day = day, day
		case ByUser:
			key[i], line.User = e.User, &e.User
		case ByAgent:
			key[i], line.Agent = e.Agent, &e.Agent
		case ByModel:
			key[i], line.Model = e.Model, &e.Model
		}
	}
	line.Runs = s.lines[key].Runs + e.Runs
	line.Usage = s.lines[key].Usage.Add(e.Usage)
	s.lines[key] = line
	s.total.Runs += e.Runs
	s.total.Usage = s.total.Usage.Add(e.Usage)
}

func (s *spendingSums) sorted() []SpendingLine {
	lines := []SpendingLine{}
	byNames := func(a, b [4]string) int { return slices.Compare(a[:], b[:]) }
	for _, key := range slices.SortedFunc(maps.Keys(s.lines), byNames) {
		lines = append(lines, s.lines[key])
	}
	return lines
}

// budgetUse returns where the budgets stand. A user sees their own. An admin sees those of
// the whole pack, and of each user and agent that has spent in the period. If none has, the entry names nobody.
func (s *Service) budgetUse(ctx context.Context, user User) ([]BudgetUse, error) {
	uses, now := []BudgetUse{}, time.Now()
	for _, b := range s.runner.Calls.Ledger.Budgets {
		whole := b.Limit(store.Payer{Pack: s.Pack()}, now)
		account := store.Account{Pack: s.Pack(), Since: whole.Since}
		spent := map[string]store.Amount{}
		switch {
		case !user.Admin() && b.Each != budget.EachUser:
			continue
		case !user.Admin():
			account.User = &user.Name
			spent[user.Name] = store.Amount{}
		case b.Each == "":
			spent[""] = store.Amount{}
		}
		entries, err := s.config.Store.Spending(ctx, account, whole.Renews)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			whose := map[budget.Each]string{budget.EachUser: e.User, budget.EachAgent: e.Agent}[b.Each]
			if whose != "" || b.Each != budget.EachAgent {
				spent[whose] = spent[whose].Add(store.AmountOf(e.Usage))
			}
		}
		if len(spent) == 0 {
			unused := runner.UseOf(whole, store.Amount{})
			unused.User, unused.Agent = nil, nil
			uses = append(uses, unused)
		}
		for _, whose := range slices.Sorted(maps.Keys(spent)) {
			limit := b.Limit(store.Payer{Pack: s.Pack(), User: whose, Agent: whose}, now)
			uses = append(uses, runner.UseOf(limit, spent[whose]))
		}
	}
	return uses, nil
}
