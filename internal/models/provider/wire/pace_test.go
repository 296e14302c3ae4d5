package wire

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/model"
)

func TestAShortPauseHoldsOnlyARequestThatMayWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pause = 5 * time.Second
		p := &pacer{slots: make(chan struct{}, 1)}
		p.pause(pause)
		began := time.Now()
		entered := make(chan error)
		go func() { entered <- p.enter(t.Context(), &model.Request{}) }()
		synctest.Wait() // it now sleeps in the only slot

		e, _ := errors.AsType[*model.Error](p.enter(t.Context(), &model.Request{NoWait: true}))
		if e == nil || e.Status != 429 || e.RetryAfter != pause || e.Code != model.NotWaited || time.Since(began) > 0 {
			t.Errorf("after %s, got %+v", time.Since(began), e)
		}
		if err := <-entered; err != nil || time.Since(began) < pause {
			t.Errorf("after %s, got %v", time.Since(began), err)
		}
	})
}
