package modelcall

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
)

// meter works out what one attempt has used.
type meter struct {
	info     model.Info
	req      *model.Request
	reserved model.Usage
	began    time.Time
	streamed int // an estimate of the tokens so far, in case the attempt breaks off
}

func (m *meter) hear(d model.Delta) { m.streamed += budget.TextTokens(d.Text) }

// replied returns the usage of a reply, priced, with estimates for what the provider left out.
func (m *meter) replied(reply *model.Reply) model.Usage {
	used := m.fill(reply.Usage, func() int { return budget.PartTokens(reply.Parts) })
	if reply.Usage.CostUSD == 0 { // a cost that the provider states is the whole of it
		used.CostUSD += float64(reply.Searches) * model.SearchPrice
	}
	return used
}

// failed returns the usage of an attempt that gave no reply. One that was refused, or never
// arrived, has used nothing. One that was under way is paid for as far as it got.
func (m *meter) failed(ctx context.Context, err error) model.Usage {
	var stated model.Usage
	known, ok := errors.AsType[*model.Error](err)
	if ok {
		stated = known.Usage
	}
	givenUp := !ok && ctx.Err() != nil
	if stated == (model.Usage{}) && m.streamed == 0 && !givenUp {
		return stated
	}
	if stated.Estimated {
		stated.OutputTokens = m.capped(stated.OutputTokens)
	}
	// A count of output that comes early in a stream is out of date by the time that it breaks.
	if seen := m.capped(m.streamed); seen > stated.OutputTokens && stated.CostUSD == 0 {
		stated.OutputTokens = 0
	}
	return m.fill(stated, func() int { return m.streamed })
}

func (m *meter) fill(u model.Usage, output func() int) model.Usage {
	if !m.info.Offline {
		u = budget.Fill(u, m.input, func() int { return m.capped(output()) })
	}
	return loop.Priced(u, m.info.Price)
}

// input and capped keep an estimate within what was reserved.
func (m *meter) input() int {
	if m.reserved.InputTokens > 0 {
		return m.reserved.InputTokens
	}
	return budget.RequestTokens(m.req)
}

func (m *meter) capped(tokens int) int {
	for _, most := range []int{m.req.MaxTokens, m.reserved.OutputTokens} {
		if most > 0 {
			tokens = min(tokens, most)
		}
	}
	return tokens
}

// withUsage makes an error carry what its attempt used.
func withUsage(err error, used model.Usage) error {
	if used == (model.Usage{}) {
		return err
	}
	failure := model.Error{Fault: model.Permanent, Message: err.Error()}
	if known, ok := errors.AsType[*model.Error](err); ok {
		failure = *known
	}
	failure.Usage = used
	return &failure
}

// Used returns what an Attempt has used, given what it returned.
func Used(reply *model.Reply, err error) model.Usage {
	if known, ok := errors.AsType[*model.Error](err); ok {
		return known.Usage
	}
	if err != nil {
		return model.Usage{}
	}
	return reply.Usage
}
