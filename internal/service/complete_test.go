package service

import (
	"context"
	"testing"

	"github.com/troupe/troupe/model"
)

func TestAskingAModelTakesOnePlace(t *testing.T) {
	config := newShop(t).config
	config.MaxRunning = 1
	s := New(config)
	defer s.Close()
	ask := func(ctx context.Context) error {
		hi := &model.Message{Role: model.User, Parts: []model.Part{model.Text("hi")}}
		_, err := s.Complete(ctx, manager, "hush-alias", Question{Request: model.Request{Messages: []*model.Message{hi}}})
		return err
	}

	held, release, err := s.Hold(t.Context(), manager)
	if err != nil {
		t.Fatal(err)
	}
	if err := ask(held); err != nil {
		t.Errorf("the request that has the place got %v", err)
	}
	if err := ask(t.Context()); CodeOf(err) != TooManyRuns {
		t.Errorf("another got %v", err)
	}
	release()
	for range 2 {
		if err := ask(t.Context()); err != nil {
			t.Errorf("with the place free, it got %v", err)
		}
	}
	s.Drain(t.Context())
	if err := ask(t.Context()); CodeOf(err) != Draining {
		t.Errorf("after a drain it got %v", err)
	}
}
