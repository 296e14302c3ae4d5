package window

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

const (
	defaultResultBytes = 50_000
	minResultBytes     = 400

	// minGaugedBytes is the size below which a request's chat template outweighs its text.
	minGaugedBytes = 2000
	// A count that implies twice the bytes of prose to a token leaves something out.
	proseBytesPerToken = 4
	maxBytesPerToken   = 2 * proseBytesPerToken
	// minWindowTokens is the smallest window that a server is likely to have.
	minWindowTokens = 500
)

// gauge learns how much text fits the current model, since troupe has no tokenizer for it.
type gauge struct {
	TokensPerByte float64
	TooBig        int  // bytes of the smallest request that overflowed
	CutTo         int  // tokens that a server cut a request down to
	Drops         bool // the server has left whole messages out of a request

	// What the server has counted, by which a cut is told from a cache.
	LastBytes    int
	LastTokens   int
	LastOutput   int
	LastMessages int
	MostTokens   int // among the counts that fitted their request's size
}

// calibrate learns from the reply to a request of so many messages.
func (g *gauge) calibrate(b *journal.ModelReplied, messages int) {
	tokens := b.Usage.InputTokens
	if b.Usage.Estimated {
		tokens = 0 // troupe's own guess teaches nothing
	}
	g.LastBytes, g.LastMessages = b.RequestBytes, messages
	g.LastTokens, g.LastOutput = tokens, b.Usage.OutputTokens
	if b.RequestBytes < minGaugedBytes || tokens == 0 {
		return
	}
	// The floor keeps a server that leaves out cached tokens from making requests look small.
	g.TokensPerByte = min(max(float64(tokens)/float64(b.RequestBytes), 0.2), 2)
	if couldCount(tokens, b.RequestBytes) {
		g.MostTokens = max(g.MostTokens, tokens)
	}
}

// Overflowed learns from a request that did not fit.
func (w *Window) Overflowed(b *journal.ModelFailed) {
	g := &w.gauge
	if b.RequestBytes > 0 && (g.TooBig == 0 || b.RequestBytes < g.TooBig) {
		g.TooBig = b.RequestBytes
	}
	g.CutTo = cmp.Or(b.CutTo, g.CutTo)
	g.Drops = g.Drops || b.Code == DroppedCode
}

// ForgetOverflows drops what was learnt of the window's size, which may have grown since.
func (w *Window) ForgetOverflows() { w.gauge.TooBig, w.gauge.CutTo = 0, 0 }

// ForgetModel drops all that was learnt of the model, because another takes its place.
func (w *Window) ForgetModel() { w.gauge = gauge{} }

// room is the size of request, in bytes, past which the conversation is compacted.
func (w *Window) room(f Frame) int {
	room := math.MaxInt
	if tokens := cmp.Or(w.gauge.CutTo, f.Model.ContextWindow); tokens > 0 {
		reply := min(cmp.Or(f.ReplyTokens, f.Model.MaxTokens, tokens/8), tokens/2)
		room = int(0.9 * float64(tokens-reply) / cmp.Or(w.gauge.TokensPerByte, 0.3))
	}
	if w.gauge.TooBig > 0 {
		room = min(room, w.gauge.TooBig*3/4)
	}
	return room
}

// ResultBytes is the most of one result that the model is shown.
func (w *Window) ResultBytes(f Frame) int {
	if f.ResultBytes > 0 {
		return f.ResultBytes
	}
	return max(min(defaultResultBytes, w.room(f)/3), minResultBytes)
}

// KeptBytes is ResultBytes for a result that is marked to be kept, which is of little use in part.
func (w *Window) KeptBytes(f Frame) int { return max(w.ResultBytes(f), w.room(f)/3) }

// Cut is what a server has done to a request that was too long for it, instead of refusing it.
type Cut int

// The kinds of Cut.
const (
	Whole           Cut = iota // nothing, as far as its count shows
	CutToWindow                // it kept as many tokens as it has room for
	DroppedMessages            // it kept only the newest messages, so its count says nothing of its room
)

// DroppedCode is the code of the overflow that DroppedMessages amounts to.
const DroppedCode = "messages_dropped"

// CutOf returns what a server has plainly done to the request that it counted as usage.
func (w *Window) CutOf(f Frame, usage model.Usage) Cut {
	switch {
	case w.cutToWindow(f, usage):
		return CutToWindow
	case w.droppedMessages(f, usage):
		return DroppedMessages
	}
	return Whole
}

// droppedMessages sees through Ollama, which keeps the instructions, the tools and the newest messages that fit.
// When a short message follows a long one, that leaves a count far below its window.
//
// The server must have counted the last request in earnest, and this count must cover all that it would keep.
// Even so it must be too low for what has been added since, which no cache can have held.
func (w *Window) droppedMessages(f Frame, usage model.Usage) bool {
	g, tokens := w.gauge, usage.InputTokens
	if usage.Estimated || usage.CachedInputTokens > tokens || tokens == g.LastTokens {
		return false
	}
	if g.LastTokens == 0 || !couldCount(g.LastTokens, g.LastBytes) {
		return false
	}
	kept := w.fixedBytes(f)
	if !w.hasNotice(f) { // which would be the newest message
		kept += sizeOf(w.messages[len(w.messages)-1])
	}
	if tokens*maxBytesPerToken < kept {
		return false
	}
	added := w.Bytes(f) - g.LastBytes - w.optionalBytes()
	least := added / maxBytesPerToken
	if g.Drops { // so it is not one of those that leave out what they had cached
		least += g.LastTokens
	}
	return added >= minGaugedBytes && tokens < least
}

// couldCount reports whether a text of so many bytes can have so many tokens.
func couldCount(tokens, bytes int) bool { return tokens*maxBytesPerToken >= bytes && tokens <= bytes }

// cutToWindow reports whether a count shows that the prompt was cut where the window ends.
//
// Far too few tokens for the text is not proof, since some servers leave out what they had cached,
// and some make a count up. A cut also leaves the count at a size that windows have, or at a level
// that it no longer rises above.
func (w *Window) cutToWindow(f Frame, usage model.Usage) bool {
	g, tokens, bytes := w.gauge, usage.InputTokens, w.Bytes(f)
	if tokens < minWindowTokens || tokens > bytes || usage.CachedInputTokens > tokens {
		return false
	}
	if tokens == f.Model.ContextWindow {
		return true
	}
	atWindowSize := nearPowerOfTwo(tokens) || near(tokens, f.Model.ContextWindow)
	if atWindowSize && tokens == g.LastTokens && bytes > g.LastBytes && bytes > tokens*proseBytesPerToken {
		return true // the request grew, and the count stood still
	}
	if plausible := tokens * maxBytesPerToken; plausible >= bytes || plausible >= bytes-w.optionalBytes() {
		return false
	}
	added := bytes - g.LastBytes
	if g.LastBytes > 0 && couldCount(tokens, added) {
		return false // it is what the newest messages would count for, were the rest cached
	}
	levelledOff := tokens >= g.MostTokens*3/4 && tokens <= g.MostTokens*5/4
	return atWindowSize || levelledOff
}

// WasCut reports whether a server has plainly cut a request that belongs to no run.
func WasCut(req *model.Request, m model.Info, usage model.Usage) bool {
	var w Window
	for _, message := range req.Messages {
		w.add(message)
	}
	return w.cutToWindow(Frame{Model: m, Tools: &Tools{}, FixedBytes: len(req.Instructions)}, usage)
}

// optionalBytes is the part of the conversation's size that a provider may count as next to nothing.
func (w *Window) optionalBytes() (bytes int) {
	for _, m := range w.messages {
		for _, p := range m.Parts {
			switch p.Type {
			case model.MediaPart:
				bytes += mediaBytes
			case model.ThinkingPart:
				bytes += len(p.Text)
			}
		}
	}
	return bytes
}

func nearPowerOfTwo(n int) bool {
	above := 1 << bits.Len(uint(n))
	return near(n, above) || near(n, above/2)
}

// near allows for the few tokens that a server keeps back, or adds, when it cuts a prompt.
func near(tokens, size int) bool { return tokens >= size-8 && tokens <= size+8 }
