package service

import (
	"testing"

	"github.com/troupe/troupe/model"
)

func TestAKeyRepeatsOnlyTheSameRequest(t *testing.T) {
	const secret = "sk-0123456789abcdef"
	image := func(data string) model.Part {
		return model.Part{Type: model.MediaPart, Name: "scan.png", MIME: "image/png", Data: []byte(data)}
	}
	variants := map[string]func(*Request){
		"plain":         func(*Request) {},
		"other text":    func(r *Request) { r.Parts[0].Text = "Thank you." },
		"a secret":      func(r *Request) { r.Parts[0].Text = "Use <" + secret + ">." },
		"broken UTF-8":  func(r *Request) { r.Parts[0].Text = "caf\xe9" },
		"an image":      func(r *Request) { r.Parts = append(r.Parts, image("one")) },
		"another image": func(r *Request) { r.Parts = append(r.Parts, image("two")) },
		"untrusted":     func(r *Request) { r.Labels.Untrusted = true },
		"private":       func(r *Request) { r.Labels.Private = true },
		"a limit":       func(r *Request) { r.Limits.Turns = 3 },
		"a thread":      func(r *Request) { r.Thread = "t" },
	}
	s := newShop(t)
	s.runner.Redactor.Add(secret)
	start := func(variant, key string) (Started, error) {
		req := message("support", "")
		req.IdempotencyKey = key
		variants[variant](&req)
		return s.Start(t.Context(), manager, req)
	}
	for first := range variants {
		run := succeed(start(first, first))
		for second := range variants {
			again, err := start(second, first)
			if second == first && (err != nil || !again.Repeat || again.ID != run.ID) {
				t.Errorf("%s, twice: got %+v, %v", first, again, err)
			}
			if second != first && CodeOf(err) != KeyReused {
				t.Errorf("%s, then %s: got %+v, %v", first, second, again, err)
			}
		}
	}
}

func TestARepeatIsJudgedByItsOwnLabelsAndNotItsThreads(t *testing.T) {
	s := newShop(t)
	for i, untrusted := range []bool{true, true, false} {
		req := message("support", "t")
		req.IdempotencyKey = NewID()
		req.Labels.Untrusted = untrusted
		run := succeed(s.Start(t.Context(), manager, req))
		succeed(s.Await(t.Context(), manager, run.ID))
		if again, err := s.Start(t.Context(), manager, req); err != nil || !again.Repeat {
			t.Errorf("run %d: got %+v, %v", i, again, err)
		}
	}
}
