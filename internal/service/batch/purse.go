package batch

import (
	"sync"

	"github.com/troupe/troupe/internal/service"
)

// purse keeps a batch within its budget. Each run gets a share as its own limit on cost, which is a
// ceiling in whichever process works on it. What the runs have spent, and what those that have not
// ended may yet spend, is committed, and that never passes the budget.
type purse struct {
	turn sync.Mutex // held by the one run that waits for room, so that cheaper ones do not pass it

	mu        sync.Mutex
	settled   *sync.Cond
	budget    float64
	committed float64
	active    int
	parallel  int
	dearest   float64 // of the runs so far

	recalled map[string]float64 // by run, what add committed for those that had not ended
}

func newPurse(budget float64, parallel int) *purse {
	p := &purse{budget: budget, parallel: parallel, recalled: map[string]float64{}}
	p.settled = sync.NewCond(&p.mu)
	return p
}

// commitment returns the most that a run, which may be nil, can come to cost unless it is given more.
func commitment(run *service.Result) float64 {
	switch {
	case run == nil:
		return 0
	case run.Ended:
		return run.Usage.CostUSD
	}
	return max(run.Usage.CostUSD, run.Limits.Cost)
}

// claim is what a run asks for, beyond what it has committed.
type claim struct {
	least float64 // with less, it could not go on
	most  float64 // its own limit leaves no use for more
}

// take commits a share, waiting while the runs under way may yet leave enough. Unless it fails, settle must follow.
func (p *purse) take(c claim) (share float64, err error) {
	p.turn.Lock()
	defer p.turn.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	// A share that is too small cuts a reply short, which is then paid for twice.
	wanted := func() float64 { return min(2*max(c.least, p.dearest), c.most) }
	for p.active > 0 && (p.left() < wanted() || p.left() <= 0) {
		p.settled.Wait()
	}
	if p.left() <= 0 || p.left() < min(c.least, c.most) {
		return 0, service.Refuse(service.BudgetExceeded, "the budget of $%g has no room for the next model call", p.budget)
	}
	even := p.left() / float64(max(p.parallel-p.active, 1))
	share = min(max(even, wanted()), p.left(), c.most)
	p.committed += share
	p.active++
	return share, nil
}

func (p *purse) left() float64 { return p.budget - p.committed }

// enter is take for a run that has its share already.
func (p *purse) enter() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active++
}

// settle replaces what was committed for a run with what it has come to.
func (p *purse) settle(was float64, run *service.Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active--
	if run != nil { // or nobody knows what it has spent
		p.committed += commitment(run) - was
		p.dearest = max(p.dearest, run.Usage.CostUSD)
	}
	p.settled.Broadcast()
}

// add commits what an earlier command has.
func (p *purse) add(run *service.Result) {
	p.enter()
	p.settle(0, run)
	if !run.Ended {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.recalled[run.ID] = commitment(run)
	}
}

// catchUp frees the rest of a run's share if a worker has finished the run since add.
func (p *purse) catchUp(run *service.Result) {
	p.mu.Lock()
	was, found := p.recalled[run.ID]
	delete(p.recalled, run.ID)
	p.mu.Unlock()
	if found && run.Status != Pruned { // whose cost is no longer known
		p.enter()
		p.settle(was, run)
	}
}

// usual returns twice what the dearest run has cost, or what one of so many rows may cost, if that is more.
func (p *purse) usual(rows int) float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(2*p.dearest, p.budget/float64(rows))
}
