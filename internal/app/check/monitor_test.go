package check

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/model"
)

func TestRealCallsAreWeighedAgainstAProbe(t *testing.T) {
	ago := func(d time.Duration) time.Time { return time.Now().Add(-d) }
	listed := finding{status: StateOK, at: ago(time.Second)}
	refused := func(status int, fault model.Fault) finding {
		return finding{status: StateDown, err: &model.Error{Status: status, Fault: fault}, at: ago(time.Second)}
	}
	for name, c := range map[string]struct {
		probed finding
		seen   modelcall.Seen
		want   string
	}{
		"listed, but failing":       {listed, modelcall.Seen{Failures: 3, Failed: ago(time.Minute)}, StateDown},
		"one stray failure":         {listed, modelcall.Seen{Failures: 1, Failed: ago(0)}, StateOK},
		"failed long ago":           {listed, modelcall.Seen{Failures: 3, Failed: ago(time.Hour)}, StateOK},
		"no list, replied long ago": {refused(http.StatusNotFound, model.Permanent), modelcall.Seen{Replied: ago(time.Hour)}, StateOK},
		"a key that may not list":   {refused(http.StatusForbidden, model.Permanent), modelcall.Seen{Replied: ago(time.Minute)}, StateOK},
		"a bad key":                 {refused(http.StatusUnauthorized, model.Permanent), modelcall.Seen{}, StateDown},
		"gone since its last reply": {refused(0, model.Transient), modelcall.Seen{Replied: ago(time.Minute)}, StateDown},
		"back since its last probe": {refused(0, model.Transient), modelcall.Seen{Replied: ago(0)}, StateOK},
	} {
		if got := weigh(c.probed, c.seen); got.status != c.want {
			t.Errorf("%s: it is %s, want %s", name, got.status, c.want)
		}
	}
}

func TestAServerThatStopsAnsweringItsProbeIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{last: finding{status: StateOK}, began: time.Now(), done: make(chan struct{})}
		for _, want := range []string{StateOK, StateDown} {
			time.Sleep(6 * time.Second)
			if got := w.unlessHung(); got.status != want {
				t.Errorf("after %s it is %s, want %s", time.Since(w.began), got.status, want)
			}
		}
	})
}
