package daemon

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
)

func TestEventsAreNumberedAndGoOnFromTheLastEventID(t *testing.T) {
	r := newRig(t, setup{})
	route := "GET /v1/runs/" + r.run("", "loop").ID + "/events"
	all := frames(strings.NewReader(r.do("", route, "").expect(200).body))
	for i, f := range all {
		contains(t, f.data, `"seq":`+f.id, `"type":"`+f.event+`"`)
		if f.id != strconv.Itoa(i+1) {
			t.Errorf("event %d has the id %q", i+1, f.id)
		}
	}
	rest := frames(strings.NewReader(r.do("", route+"?after=1", "", lastEventID, "3").body))
	if len(rest) != len(all)-3 || rest[0] != all[3] || rest[len(rest)-1].event != "run.ended" {
		t.Errorf("after event 3 came %+v", rest)
	}
	r.do("", route, "", lastEventID, "three").expect(400, lastEventID)
}

func TestDeltasComeJustBeforeTheirReplyAndOnlyWhenAskedFor(t *testing.T) {
	r := newRig(t, setup{})
	route := "GET /v1/runs/" + r.queue("slow") + "/events"
	with, without := r.open("", route+"?deltas=true", ""), r.open("", route, "")
	defer with.Body.Close()
	defer without.Body.Close()
	close(r.release)
	order := func(all []frame) (names string) {
		for _, f := range all {
			names += f.event + "#" + f.id + " "
		}
		return names
	}
	contains(t, order(frames(with.Body)), "tools.offered#2 delta# delta# model.replied#3 run.ended#4")
	contains(t, order(frames(without.Body)), "tools.offered#2 model.replied#3 run.ended#4")
}

func TestAReaderWhoComesInMidReplyHasItFromItsStart(t *testing.T) {
	begun := make(chan struct{})
	r := newRig(t, setup{}, func(r *rig) {
		r.define(loop.Agent{Name: "poet"}, modelFunc(func(_ context.Context, req *model.Request) (*model.Reply, error) {
			req.OnDelta(model.Delta{Text: "Roses "})
			req.OnDelta(model.Delta{Text: "are "})
			close(begun)
			<-r.release
			req.OnDelta(model.Delta{Text: "red."})
			return says("Roses are red."), nil
		}))
	})
	route := "GET /v1/runs/" + r.queue("poet") + "/events?deltas=true"
	<-begun
	stream := r.open("", route, "")
	defer stream.Body.Close()
	close(r.release)
	all := frames(stream.Body)
	if len(all) != 6 {
		t.Fatalf("got %+v", all)
	}
	contains(t, all[2].data, `"text":"Roses are ","after":2`)
	contains(t, all[3].data, `"text":"red."`)
	if later := r.do("", route, "").body; strings.Contains(later, "event: delta") {
		t.Errorf("a reply that is over was kept:\n%s", later)
	}
}

func TestAReaderThatNeverReadsHoldsUpNeitherARunNorShutdown(t *testing.T) {
	r := newRig(t, setup{}, func(r *rig) {
		r.define(loop.Agent{Name: "flood"}, modelFunc(func(_ context.Context, req *model.Request) (*model.Reply, error) {
			<-r.release
			piece := strings.Repeat("!", 64<<10)
			for range 256 {
				req.OnDelta(model.Delta{Text: piece})
			}
			return says(strings.Repeat(piece, 64)), nil // twice in the journal: more than the sockets hold
		}))
	})
	id := r.queue("flood")
	stream := r.open("", "GET /v1/runs/"+id+"/events?deltas=true", "")
	defer stream.Body.Close()
	close(r.release)
	if status := must(r.service.Await(t.Context(), operator, id)).Status; status != journal.Completed {
		t.Errorf("the run is %s", status)
	}
	r.stop()
}
