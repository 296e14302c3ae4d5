package loop

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func tokensOf(req *model.Request) int {
	bytes := len(req.Instructions)
	for _, m := range req.Messages {
		bytes += 20 + len(model.TextOf(m.Parts))
	}
	return bytes / 4
}

// readPages runs 30 turns on a server that counts as count says, and returns how many replies were taken for cut.
func readPages(d *driver, pageBytes func() int, count func(tokens int) int) (cuts int) {
	d.drive(func(req *model.Request) (*model.Reply, error) {
		reply := calls(fmt.Sprintf(`read {"page":%d}`, d.Turns))
		if d.Turns == 29 {
			reply = says("done")
		}
		reply.Usage.InputTokens = count(tokensOf(req))
		return reply, nil
	}, func(*tool.Call) string { return strings.Repeat("word ", pageBytes()/5) })
	for _, e := range d.stored {
		if e.Type == "model.failed" {
			cuts++
		}
	}
	return cuts
}

func TestAnInputThatTheServerCutIsAnOverflow(t *testing.T) {
	for _, counted := range []int{2048, 2047, 4096, 2050} {
		d := newDriver(Agent{}, strings.Repeat("word ", 15_000))
		readPages(d, nil, func(int) int { return counted })
		if e := d.Ended.Error; e == nil || e.Code != "context_overflow" || !strings.Contains(e.Message, "cut the prompt") {
			t.Errorf("with %d tokens counted: %+v", counted, d.Ended)
		}
	}
}

func TestAHistoryThatTheServerCutIsCompactedToFit(t *testing.T) {
	for _, size := range []int{2048, 3000} {
		d := newDriver(Agent{Limits: journal.Limits{Turns: 30}}, task, readTool)
		cuts := readPages(d, func() int { return 1000 }, func(tokens int) int { return min(tokens, size) })
		if d.Ended.Status != journal.Completed || cuts != 1 || tokensOf(d.Request(&d.world)) > size {
			t.Errorf("a window of %d: %d cuts, %d tokens at the end, %+v", size, cuts, tokensOf(d.Request(&d.world)), d.Ended)
		}
	}
}

func TestAServerThatOnlyCountsOddlyIsNotTakenToCut(t *testing.T) {
	for seed := range uint64(50) {
		dice, cached := rand.New(rand.NewPCG(seed, 0)), 0
		counts := map[string]func(int) int{
			"nothing":  func(int) int { return 0 },
			"made up":  func(int) int { return 10 },
			"in words": func(tokens int) int { return tokens * 3 / 4 },
			"only what was not cached": func(tokens int) int {
				fresh := tokens - cached
				cached = tokens
				return fresh
			},
		}
		for name, count := range counts {
			d := newDriver(Agent{Limits: journal.Limits{Turns: 30}}, strings.Repeat("word ", dice.IntN(4000)), readTool)
			if cuts := readPages(d, func() int { return dice.IntN(20_000) }, count); cuts > 0 {
				t.Errorf("seed %d: a server that counts %s was taken to cut", seed, name)
			}
		}
	}
}

func TestALongResultThatTheServerDroppedBeforeAMessageIsCompactedToFit(t *testing.T) {
	const size = 1500
	for _, pageBytes := range []int{7000, 20_000, 45_000} {
		d := newDriver(Agent{}, task, readTool)
		var answered *model.Request
		d.drive(func(req *model.Request) (*model.Reply, error) {
			reply, kept := calls("read"), *req
			if d.Turns > 0 {
				reply, answered = says("done"), req
			}
			for len(kept.Messages) > 1 && tokensOf(&kept) > size {
				kept.Messages = kept.Messages[1:]
			}
			reply.Usage.InputTokens = 100 + tokensOf(&kept)
			return reply, nil
		}, func(*tool.Call) string {
			d.record(&journal.MessageReceived{Input: []model.Part{model.Text("Be brief.")}})
			return strings.Repeat("word ", pageBytes/5)
		})
		if d.Ended.Status != journal.Completed || tokensOf(answered) > size || !strings.Contains(textOf(answered), "word word") {
			t.Errorf("a page of %d bytes: %+v, answering %d tokens", pageBytes, d.Ended, tokensOf(answered))
		}
	}
}
