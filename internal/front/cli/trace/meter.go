package trace

import (
	"fmt"
	"strconv"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/model"
)

// Meter is what a run has used.
type Meter struct {
	Turns int
	Usage model.Usage
}

// meterOf returns the meter of a result.
func meterOf(r *runner.Result) Meter { return Meter{r.Turns, r.Usage} }

func (m Meter) String() string {
	u, cached := m.Usage, 0
	if u.InputTokens > 0 {
		cached = 100 * u.CachedInputTokens / u.InputTokens
	}
	return fmt.Sprintf("%s · %s tokens in (%d%% cached) · %s out · %s",
		Count(m.Turns, "turn"), tokens(u.InputTokens), cached, tokens(u.OutputTokens), CostOf(u))
}

// Count returns "1 turn" or "2 turns".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// tokens abbreviates a number of tokens.
func tokens(n int) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.2fM", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return strconv.Itoa(n)
}

// CostOf formats the cost of a usage. It marks an estimate with ~, and never shows an unknown cost as nothing.
func CostOf(u model.Usage) string {
	switch {
	case u.Unpriced && u.CostUSD == 0:
		return "unknown cost"
	case u.Unpriced:
		return Cost(u.CostUSD) + " + unknown"
	case u.Estimated && u.CostUSD > 0:
		return "~" + Cost(u.CostUSD)
	}
	return Cost(u.CostUSD)
}

// Cost formats US dollars, finely enough to show a cheap run.
func Cost(usd float64) string {
	if usd == 0 || usd >= 1 {
		return fmt.Sprintf("$%.2f", usd)
	}
	if usd < 0.00005 {
		return "<$0.0001"
	}
	return fmt.Sprintf("$%.4f", usd)
}

// Duration rounds to what a person cares about.
func Duration(m journal.Millis) string {
	switch d := time.Duration(m); {
	case d < time.Millisecond:
		return "<1ms"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}
