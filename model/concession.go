package model

import (
	"context"
	"errors"
	"slices"
)

// Concession is something that a Model can do without when its endpoint refuses it: a field,
// a tool, an attachment. The Model names it in [Error.Concessions], and gets it back in
// [Request.Conceded] for the rest of the thread.
type Concession struct {
	What string `json:"what"`           // the kind of thing, in the Model's own word
	Item string `json:"item,omitempty"` // which one, if there can be several
	// Change ends the words "trying again" for a person, as in "without temperature".
	Change string `json:"change,omitempty"`
	// Loss tells the user what they go without. It is empty if they lose nothing.
	Loss string `json:"loss,omitempty"`
}

// EarlierThinking is the What of a concession that sends a model its earlier replies as if another
// had written them, without thinking and signatures. Unlike others, it does not cover later replies.
const EarlierThinking = "earlier_thinking"

// Negotiate asks for a reply outside any run. It makes the concessions that a run would, and
// retries nothing else. The usage of the reply, or of the [Error], is that of all the attempts,
// and the reply's warnings say what was lost.
func Negotiate(ctx context.Context, m Model, req *Request) (*Reply, error) {
	var n Negotiation
	var spent Usage
	for {
		reply, err := m.Complete(ctx, n.Apply(req))
		if err == nil && n.Probing() {
			spent = spent.Add(reply.Usage)
			n.Accepted()
			continue
		}
		if err == nil {
			return n.settle(*reply, spent), nil
		}
		refusal, ok := errors.AsType[*Error](err)
		if !ok {
			return nil, err
		}
		if n.Refused(refusal.Concessions) {
			spent = spent.Add(refusal.Usage)
			continue
		}
		if spent == (Usage{}) {
			return nil, err
		}
		total := *refusal
		total.Usage = total.Usage.Add(spent)
		return nil, &total
	}
}

func (n *Negotiation) settle(reply Reply, spent Usage) *Reply {
	reply.Usage = reply.Usage.Add(spent)
	for _, c := range n.Conceded() {
		if c.Loss != "" {
			reply.Warnings = append(slices.Clip(reply.Warnings), c.Loss)
		}
	}
	return &reply
}

const (
	maxTriedAlone = 8
	maxRefusals   = 1000 // for one reply; it stops a Model that always thinks of something new
	probeTokens   = 16
)

// Negotiation finds the least that must be given up to get one reply. It does no I/O, and its
// zero value has given up nothing. Runs and [Negotiate] use it, so few programs need to.
//
// A refusal that offers one concession gets it. A refusal that offers several does not know which
// is needed, so they are suspects. The first few are left out one at a time, since a refused
// request is free. After that the list is halved by probes, which are paid for when they are accepted.
type Negotiation struct {
	needed   []Concession
	refusals int

	suspects []Concession
	alone    int  // how many suspects have been left out alone, to no avail
	several  bool // more than one thing may be at fault, so leaving out one alone is not worth trying
	// Leaving out the first tooFew suspects is refused, and leaving out the first enough is not.
	// Enough is zero until a probe has been accepted.
	tooFew, enough int
}

// Conceded returns what the next attempt goes without.
func (n *Negotiation) Conceded() []Concession { return slices.Concat(n.needed, n.onTrial()) }

// Probing reports whether the next attempt goes without more than it may need to. Such an attempt
// only asks whether the endpoint accepts it, and its reply must not be used.
func (n *Negotiation) Probing() bool { return len(n.onTrial()) > 1 }

// Apply returns the request for the next attempt. It does not change req.
func (n *Negotiation) Apply(req *Request) *Request {
	if len(n.needed)+len(n.suspects) == 0 {
		return req
	}
	next := *req
	next.Conceded = slices.Concat(req.Conceded, n.Conceded())
	if n.Probing() {
		next.Probe, next.MaxTokens, next.OnDelta = true, probeTokens, nil
	}
	return &next
}

// Refused takes the concessions that a failed attempt offered, and reports whether to try again at once.
func (n *Negotiation) Refused(offered []Concession) bool {
	conceded := n.Conceded()
	offered = slices.DeleteFunc(slices.Clone(offered), func(c Concession) bool { return slices.Contains(conceded, c) })
	if len(offered) == 0 || n.refusals == maxRefusals {
		return false
	}
	n.refusals++
	switch {
	case n.suspects != nil && !slices.Contains(n.suspects, offered[0]):
		n.Accepted() // it got past what was being searched for, and will meet this refusal again
	case len(offered) == 1:
		n.concede(offered[0])
	case n.suspects == nil:
		n.suspects = offered
	case n.triesAlone():
		n.alone++
	default:
		n.tooFew = len(n.onTrial())
		n.concludeSearch()
	}
	return true
}

// Accepted notes that the endpoint took a probe.
func (n *Negotiation) Accepted() {
	onTrial := n.onTrial()
	if len(onTrial) == 1 {
		n.concede(onTrial[0])
		return
	}
	n.enough = len(onTrial)
	n.several = true
	n.concludeSearch()
}

func (n *Negotiation) triesAlone() bool {
	return !n.several && n.alone < min(len(n.suspects), maxTriedAlone)
}

// onTrial returns the suspects that the next attempt leaves out.
func (n *Negotiation) onTrial() []Concession {
	switch {
	case n.triesAlone():
		return n.suspects[n.alone : n.alone+1]
	case n.enough == 0:
		return n.suspects
	}
	return n.suspects[:(n.tooFew+n.enough)/2]
}

// concludeSearch concedes the one suspect that makes the difference, once it is known.
func (n *Negotiation) concludeSearch() {
	if n.enough == n.tooFew+1 {
		n.concede(n.suspects[n.tooFew])
	}
}

// concede ends the search. If another suspect is at fault too, the next refusal starts a new one.
func (n *Negotiation) concede(c Concession) {
	*n = Negotiation{needed: append(slices.Clip(n.needed), c), refusals: n.refusals, several: n.several}
}
