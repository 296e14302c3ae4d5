package pack

import "time"

// Budget bounds spending over an hour, a day or a month.
type Budget struct {
	Per      string  `json:"per" is:"required" oneof:"hour day month"` // How often it starts afresh, by the calendar.
	Each     string  `json:"each" oneof:"user agent"`                  // Gives each their own. By default the whole pack shares one.
	Cost     float64 `json:"cost" is:"positive"`                       // US dollars.
	Tokens   int     `json:"tokens" is:"positive"`                     // Input and output tokens in all.
	Timezone string  `json:"timezone"`                                 // Where its days begin, such as Europe/Lisbon. By default, UTC.

	Zone *time.Location
}

const maxBudgets = 16

func (l *loader) checkBudgets(list *node) {
	if list == nil {
		return
	}
	// A budget that lacked its amount would bound nothing, so no command may go on without it.
	l.problems = append(l.problems, list.AllUnset()...)
	if len(l.Budgets) > maxBudgets {
		l.problems.Add(list.Position, "a pack may have up to %d budgets", maxBudgets)
	}
	for i := range l.Budgets {
		b, at := &l.Budgets[i], list
		if i < len(list.Items) {
			at = list.Items[i]
		}
		if b.Cost == 0 && b.Tokens == 0 && at.Get("cost").Absent() && at.Get("tokens").Absent() {
			l.problems.Add(at.Position, "a budget needs a cost, a number of tokens, or both")
		}
		zone, err := time.LoadLocation(b.Timezone)
		if err != nil || zone == time.Local {
			l.problems.Add(at.Get("timezone").Position, "there is no time zone %q: give a name such as Europe/Lisbon", b.Timezone)
		}
		b.Zone = zone
	}
}
