package loop

import (
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

var (
	noColour = model.Concession{What: "colour", Loss: "there is no colour"}
	noSound  = model.Concession{What: "sound"}
	noSmell  = model.Concession{What: "smell"}
)

// insisting plays a model that refuses until it has the needed concessions, and offers all the suspects.
func insisting(asked *int, suspects []model.Concession, needed ...model.Concession) func(*model.Request) (*model.Reply, error) {
	return func(req *model.Request) (*model.Reply, error) {
		*asked++
		for _, c := range needed {
			if !slices.Contains(req.Conceded, c) {
				return nil, &model.Error{Fault: model.Permanent, Message: "refused", Concessions: suspects}
			}
		}
		if req.Probe {
			return &model.Reply{Parts: calls("read").Parts, Usage: model.Usage{InputTokens: 100}}, nil
		}
		return says("Done."), nil
	}
}

func noCalls(*tool.Call) string { panic("a tool was called") }

func (d *driver) nextRun() { d.record(&journal.RunStarted{Input: []model.Part{model.Text("Again.")}}) }

func TestAConcessionHoldsAlongAThreadAndAfterARestart(t *testing.T) {
	d, asked := newDriver(Agent{}, task), 0
	play := insisting(&asked, []model.Concession{noColour}, noColour)
	d.drive(play, noCalls)
	d.nextRun()
	d.State = *d.fold()
	d.drive(play, noCalls)
	if asked != 3 || d.Ended.Status != journal.Completed || !slices.Equal(d.Warnings, []string{"model main: there is no colour"}) {
		t.Errorf("after %d requests: %+v, with the warnings %q", asked, d.Ended, d.Warnings)
	}
}

func TestAProbesReplyIsPaidForAndNotUsed(t *testing.T) {
	d, asked := newDriver(Agent{}, task, readTool), 0
	play := insisting(&asked, []model.Concession{noColour, noSound, noSmell}, noSound, noSmell)
	d.drive(func(req *model.Request) (*model.Reply, error) {
		if again := d.fold().Request(&d.world); !slices.Equal(again.Conceded, req.Conceded) || again.Probe != req.Probe {
			t.Errorf("after a restart it would go without %v, not %v", again.Conceded, req.Conceded)
		}
		return play(req)
	}, noCalls)
	kept := d.Request(&d.world).Conceded
	if d.Turns != 1 || d.Usage.InputTokens == 0 || len(kept) != 2 || slices.Contains(kept, noColour) {
		t.Errorf("%d turns used %+v, and gave up %v", d.Turns, d.Usage, kept)
	}
}

func TestAConcessionThatLedToNoReplyIsForgotten(t *testing.T) {
	d, asked := newDriver(Agent{}, task), 0
	d.drive(insisting(&asked, []model.Concession{noColour}, noSound), noCalls)
	if asked != 2 || d.Ended.Status != journal.Failed || d.Warnings != nil {
		t.Errorf("after %d requests: %+v, with the warnings %q", asked, d.Ended, d.Warnings)
	}
	d.nextRun()
	if kept := d.Request(&d.world).Conceded; kept != nil {
		t.Errorf("the next run goes without %v", kept)
	}
}

func TestAConcessionIsOnlyForTheModelAndPackThatItWasMadeFor(t *testing.T) {
	for name, change := range map[string]func(*driver){
		"another alias":  func(d *driver) { d.world.Agent.Models[0].Name = "other" },
		"another target": func(d *driver) { d.world.Agent.Models[0].ID = "other" },
		"another pack":   func(d *driver) { d.world.Agent.Digest = "other" },
	} {
		d, asked := newDriver(Agent{Models: []model.Info{{Name: "main", Provider: "p", ID: "m"}}}, task), 0
		d.drive(insisting(&asked, []model.Concession{noColour}, noColour), noCalls)
		change(d)
		for range 2 {
			d.nextRun()
			d.drive(func(req *model.Request) (*model.Reply, error) {
				if req.Conceded != nil {
					t.Errorf("%s goes without %v", name, req.Conceded)
				}
				return says("Done."), nil
			}, noCalls)
		}
	}
}

func TestOnlyThinkingFromBeforeARefusalOfItIsDisowned(t *testing.T) {
	for name, refuse := range map[string]func(*driver){
		"today": func(d *driver) {
			refusal := &model.Error{Fault: model.Permanent, Concessions: []model.Concession{{What: model.EarlierThinking}}}
			d.record(d.ModelReturned(&d.world, d.ask(), nil, refusal, 0)...)
		},
		"in format 1": func(d *driver) {
			d.record(&journal.ModelFailed{Model: "main", Fault: model.Transient, Code: "thinking_refused"},
				&journal.WaitOpened{ID: "retry", Kind: journal.Retry}, &journal.WaitClosed{ID: "retry", Decision: "timeout"})
		},
	} {
		d := newDriver(Agent{}, task, readTool)
		d.turn(calls("read"), "ok")
		refuse(d)
		d.turn(calls("read"), "ok")
		for _, s := range []*State{&d.State, d.fold()} {
			req := s.Request(&d.world)
			if m := req.Messages; m[1].Source != "" || m[3].Source != "main" || req.Conceded != nil {
				t.Errorf("%s: the replies are from %q and %q, and it goes without %v", name, m[1].Source, m[3].Source, req.Conceded)
			}
		}
	}
}

func TestWhatAFailedAttemptUsedIsSpent(t *testing.T) {
	d := newDriver(Agent{Models: []model.Info{{Name: "main", Price: &model.Price{Input: 2}}}}, task)
	broken := &model.Error{Fault: model.Transient, Usage: model.Usage{InputTokens: 1e6}}
	d.record(d.ModelReturned(&d.world, d.ask(), nil, broken, 0)...)
	if u := d.fold().Usage; u.InputTokens != 1e6 || u.CostUSD != 2 {
		t.Errorf("it used %+v", u)
	}
}

func TestARefusalToAnswerGoesToTheFallbackAndKeepsItsReason(t *testing.T) {
	d, asked := newDriver(Agent{Models: []model.Info{{Name: "main"}, {Name: "spare"}}}, task), 0
	d.drive(func(*model.Request) (*model.Reply, error) {
		asked++
		return &model.Reply{Stop: model.StopRefusal, StopDetail: "Not this."}, nil
	}, noCalls)
	if e := d.Ended.Error; asked != 2 || e.Code != "refusal" || !strings.HasSuffix(e.Message, ": Not this.") {
		t.Errorf("after %d requests: %+v", asked, e)
	}
}
