package service

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/store"
)

// A reply's text travels between processes only while someone reads it. A process with a Feed asks for
// the run, and goes on asking. Whichever process is writing a reply of that run sends it in pieces, from
// its start. Any message may be lost: a piece says where it belongs, and a reader who sees a gap asks again.
// The deltas have been redacted before they come here.
const (
	sendEvery = 50 * time.Millisecond
	askEvery  = 5 * time.Second
	askLasts  = 3 * askEvery

	maxPieceBytes    = 4000 // in base64, and with its other fields, a piece fits a message
	maxBatchBytes    = 1 << 20
	maxWantedRuns    = 100_000
	maxUnsentReports = 16 // of the tools' progress, for one run
)

// piece is a part of a reply, a tool's report of progress, or with Ask a request for both.
// A message is a JSON array of them.
type piece struct {
	Run   string `json:"run"`
	Ask   bool   `json:"ask,omitempty"`
	After int64  `json:"after,omitempty"`
	// Offset is how many bytes of the reply come before Text or, with Ask, how many the reader has.
	Offset   int    `json:"offset,omitempty"`
	Text     []byte `json:"text,omitempty"` // not a string, whose length JSON could change
	Thinking bool   `json:"thinking,omitempty"`
	Call     string `json:"call,omitempty"`
}

// relay is what a process owes the others, and wants of them. The lock of replies guards it.
type relay struct {
	wanted map[string]*want // by run
	unsent map[string]bool  // the wanted runs that may have news
	asking map[string]bool  // the runs to ask for in the next batch
	due    chan struct{}
}

// want is other processes' interest in a run.
type want struct {
	until   time.Time
	after   int64 // names the reply that sent is of
	sent    int
	reports []piece
}

func newRelay() *relay {
	return &relay{
		wanted: map[string]*want{}, unsent: map[string]bool{}, asking: map[string]bool{},
		due: make(chan struct{}, 1),
	}
}

func (r *relay) wake() {
	select {
	case r.due <- struct{}{}:
	default:
	}
}

func (r *relay) ask(run string) {
	r.asking[run] = true
	r.wake()
}

// offer notes a delta of this process's, if another wants it.
func (r *relay) offer(d Delta) {
	w := r.wanted[d.Run]
	if w == nil {
		return
	}
	if d.Call != "" && len(w.reports) < maxUnsentReports {
		text := []byte(clip.Bytes(d.Text, maxPieceBytes))
		w.reports = append(w.reports, piece{Run: d.Run, After: d.After, Call: d.Call, Text: text})
	}
	r.unsent[d.Run] = true
	r.wake()
}

// exchange trades pieces with other processes until ctx is done. No run waits for it.
func (all *replies) exchange(ctx context.Context, others store.Broadcaster) {
	defer others.Listen(all.receive)()
	renewal := time.NewTicker(askEvery)
	defer renewal.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-renewal.C:
			all.renew(time.Now())
		case <-all.relay.due:
		}
		if batch := all.nextBatch(); len(batch) > 0 {
			sending, stop := context.WithTimeout(ctx, storeTimeout)
			_ = others.Broadcast(sending, messagesOf(batch)) // readers ask again for what they miss
			stop()
			time.Sleep(sendEvery)
		}
	}
}

// renew asks again for every run that has a reader here, and forgets what others have stopped asking for.
func (all *replies) renew(now time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for run := range all.feeds {
		all.relay.asking[run] = true
	}
	for run, w := range all.relay.wanted {
		if now.After(w.until) {
			delete(all.relay.wanted, run)
			delete(all.relay.unsent, run)
		}
	}
}

// nextBatch takes what there is to send.
func (all *replies) nextBatch() (batch []piece) {
	all.mu.Lock()
	defer all.mu.Unlock()
	r := all.relay
	for run := range r.asking {
		ask := piece{Run: run, Ask: true}
		if reply := all.drafts[run]; reply != nil {
			ask.After, ask.Offset = reply.after, reply.length
		}
		batch = append(batch, ask)
	}
	clear(r.asking)

	size := 0
	for run := range r.unsent {
		if size >= maxBatchBytes {
			r.wake()
			break
		}
		delete(r.unsent, run)
		for _, p := range r.wanted[run].take(run, all.drafts[run]) {
			batch = append(batch, p)
			size += len(p.Text) + deltaOverhead
		}
	}
	return batch
}

// take returns what has not been sent of a run. The reply may be nil.
func (w *want) take(run string, reply *draft) []piece {
	pieces := w.reports
	w.reports = nil
	if reply == nil || reply.relayed {
		return pieces
	}
	if w.after != reply.after {
		w.after, w.sent = reply.after, 0
	}
	end := 0
	for _, p := range reply.passages {
		text := p.text.String()
		end += len(text)
		for w.sent < end {
			rest := text[len(text)-(end-w.sent):]
			part := clip.Bytes(rest, maxPieceBytes)
			if part == "" { // it is not UTF-8, so there is no better place to cut
				part = rest[:min(len(rest), maxPieceBytes)]
			}
			pieces = append(pieces, piece{Run: run, After: w.after, Offset: w.sent, Text: []byte(part), Thinking: p.thinking})
			w.sent += len(part)
		}
	}
	return pieces
}

// messagesOf packs pieces, in order, into as few messages as hold them.
func messagesOf(pieces []piece) (messages []string) {
	var packed []string
	size := len("[]")
	flush := func() {
		if len(packed) > 0 {
			messages = append(messages, "["+strings.Join(packed, ",")+"]")
		}
		packed, size = nil, len("[]")
	}
	for _, p := range pieces {
		data, _ := json.Marshal(p) // it has only plain fields
		if size+len(data) > store.MaxMessageBytes {
			flush()
		}
		packed = append(packed, string(data))
		size += len(data) + len(",")
	}
	flush()
	return messages
}

// receive takes a message from another process.
func (all *replies) receive(message string) {
	var pieces []piece
	if json.Unmarshal([]byte(message), &pieces) != nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, p := range pieces {
		switch {
		case p.Ask:
			all.relay.noteAsk(p)
		case len(all.feeds[p.Run]) == 0:
		case p.Call != "":
			all.tellFeeds(Delta{Run: p.Run, After: p.After, Call: p.Call, Text: string(p.Text)})
		default:
			all.extend(p)
		}
	}
}

// noteAsk holds for any run, since this process may yet come to work on it.
func (r *relay) noteAsk(ask piece) {
	w := r.wanted[ask.Run]
	if w == nil && len(r.wanted) >= maxWantedRuns {
		return
	}
	if w == nil {
		w = &want{after: ask.After, sent: ask.Offset}
		r.wanted[ask.Run] = w
	}
	w.until = time.Now().Add(askLasts)
	if w.after == ask.After {
		w.sent = max(min(w.sent, ask.Offset), 0)
	} else {
		w.sent = 0
	}
	r.unsent[ask.Run] = true
	r.wake()
}

// extend adds what is new in a piece to the reply that another process is writing.
func (all *replies) extend(p piece) {
	reply := all.drafts[p.Run]
	if reply == nil || reply.after < p.After {
		reply = &draft{after: p.After, relayed: true}
		all.drafts[p.Run] = reply
	}
	known := reply.length - p.Offset
	switch {
	case reply.after != p.After || !reply.relayed:
	case known < 0:
		all.relay.ask(p.Run)
	case known < len(p.Text):
		d := Delta{Run: p.Run, After: p.After, Text: string(p.Text[known:]), Thinking: p.Thinking}
		all.tellFeeds(d)
		reply.add(d)
	}
}
