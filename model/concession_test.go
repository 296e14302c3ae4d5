package model_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe/troupe/model"
)

// picky refuses any request that has one of its bad items, and never says which.
type picky struct {
	items    []model.Concession
	bad      map[model.Concession]bool
	hopeless bool // it refuses whatever is left out

	refused, accepted int
}

func (*picky) Info() model.Info { return model.Info{} }

func (p *picky) Complete(_ context.Context, req *model.Request) (*model.Reply, error) {
	sent := slices.DeleteFunc(slices.Clone(p.items), func(c model.Concession) bool { return slices.Contains(req.Conceded, c) })
	if p.hopeless || slices.ContainsFunc(sent, func(c model.Concession) bool { return p.bad[c] }) {
		p.refused++
		return nil, &model.Error{Fault: model.Permanent, Message: "no", Concessions: sent}
	}
	p.accepted++
	return &model.Reply{Parts: []model.Part{model.Text(fmt.Sprint(len(sent)))}, Usage: model.Usage{InputTokens: 1}}, nil
}

func newPicky(items int, bad ...int) *picky {
	p := &picky{bad: map[model.Concession]bool{}}
	for i := range items {
		p.items = append(p.items, model.Concession{What: "item", Item: fmt.Sprint(i), Loss: fmt.Sprint("lost ", i)})
	}
	for _, i := range bad {
		p.bad[p.items[i]] = true
	}
	return p
}

func TestNegotiateGivesUpExactlyTheBadItems(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		items := 1 + random.IntN(40)
		bad := random.Perm(items)[:random.IntN(min(items, 12)+1)]
		p := newPicky(items, bad...)
		reply, err := model.Negotiate(t.Context(), p, &model.Request{})
		if err != nil {
			t.Fatalf("%v of %d: %v", bad, items, err)
		}
		if model.TextOf(reply.Parts) != fmt.Sprint(items-len(bad)) || len(reply.Warnings) != len(bad) {
			t.Errorf("%v of %d: the reply saw %s, and warns of %v", bad, items, model.TextOf(reply.Parts), reply.Warnings)
		}
		if reply.Usage.InputTokens != p.accepted {
			t.Errorf("%d of %d accepted requests are counted", reply.Usage.InputTokens, p.accepted)
		}
	}
}

func TestOneBadItemAmongTheFirstFewCostsNoProbe(t *testing.T) {
	for bad := range 8 {
		p := newPicky(100, bad)
		if _, err := model.Negotiate(t.Context(), p, &model.Request{}); err != nil || p.accepted != 1 {
			t.Errorf("item %d took %d accepted requests: %v", bad, p.accepted, err)
		}
	}
}

func TestNegotiateSoonGivesUpWhenNoItemIsAtFault(t *testing.T) {
	p := newPicky(100)
	p.hopeless = true
	if _, err := model.Negotiate(t.Context(), p, &model.Request{}); err == nil || p.refused != 10 {
		t.Errorf("after %d refusals: %v", p.refused, err)
	}
}

func TestAModelThatAlwaysOffersSomethingNewIsStopped(t *testing.T) {
	var n model.Negotiation
	for i := 0; n.Refused([]model.Concession{{What: fmt.Sprint(i)}}); i++ {
		if i > 1000 {
			t.Fatal("it goes on")
		}
	}
}
