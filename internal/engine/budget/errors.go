package budget

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/troupe/troupe/model"
)

// ExceededError refuses work that a budget over time has no room for.
type ExceededError struct {
	Budget Budget
	Renews time.Time
}

func (e *ExceededError) Error() string {
	return fmt.Sprintf("the budget of %v has no room for this until %s: wait, or raise it under budgets in the pack",
		e.Budget, e.Renews.Format(time.RFC3339))
}

// ShortfallError is how a model that replays a run says where the recording stopped for lack of room.
// The run stops there too, unless its limit has been raised to Needed.
type ShortfallError struct {
	Limit  string
	Needed float64
}

func (*ShortfallError) Error() string { return "the test has no more replies" }

// CheckPrice refuses a model whose cost the limits could not bound.
func CheckPrice(m model.Info, limits []Limit) error {
	for _, l := range limits {
		if l.Max.CostUSD > 0 && m.Price == nil {
			return fmt.Errorf("a cost limit or budget applies, but the price of model %s is not known: "+
				"run `troupe models update`, or set the model's price", m.Name)
		}
	}
	return nil
}

// RefusesCap reports whether an endpoint has refused the cap of a grant as more than its model can write.
// The call is then made again with Call.RefusedCap.
func (g Grant) RefusesCap(err error) bool {
	const leastRefusedCap = 1024 // every model takes this much, so the refusal has another cause
	refusal, ok := errors.AsType[*model.Error](err)
	const badRequest, unprocessable = 400, 422 // spelled out, so that this package links no HTTP
	if !ok || g.Cap <= leastRefusedCap || refusal.Status != badRequest && refusal.Status != unprocessable {
		return false
	}
	namesCap := regexp.MustCompile(`(?i)max_?(output_?|completion_|new_)?tokens|in the (completion|output)\b`)
	namesField := regexp.MustCompile(`(?i)unsupported parameter|not supported|unrecognized|unknown (field|parameter)`)
	return namesCap.MatchString(refusal.Message) && !namesField.MatchString(refusal.Message)
}
