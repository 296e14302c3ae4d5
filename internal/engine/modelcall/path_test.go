package modelcall_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
)

const secret = "sk-a-long-secret"

type fake func(*model.Request) (*model.Reply, error)

func (fake) Info() model.Info {
	return model.Info{Name: "fake", Price: &model.Price{Input: 1e5, Output: 1e6}}
}

func (f fake) Complete(_ context.Context, req *model.Request) (*model.Reply, error) { return f(req) }

func replies(parts ...model.Part) fake {
	return func(*model.Request) (*model.Reply, error) {
		return &model.Reply{Parts: parts, Usage: model.Usage{InputTokens: 10, OutputTokens: 2}}, nil
	}
}

func newPath() (*modelcall.Path, *[]modelcall.Report) {
	path := &modelcall.Path{Ledger: &modelcall.Ledger{Store: memstore.New()}, Redactor: redact.New(secret)}
	reports := new([]modelcall.Report)
	path.Observe(func(r modelcall.Report) { *reports = append(*reports, r) })
	return path, reports
}

// spelled writes out every text of a request, attachments included.
func spelled(t *testing.T, req *model.Request) string {
	data, err := json.Marshal([]any{req.Instructions, req.Messages, req.Tools, req.Output, req.Controls})
	if err != nil {
		t.Fatal(err)
	}
	return string(data) + string(req.Messages[0].Parts[1].Data)
}

func TestNoSecretPassesInEitherDirection(t *testing.T) {
	object := json.RawMessage(`{"description":"` + secret + `"}`)
	parts := []model.Part{
		model.Text(secret),
		{Type: model.MediaPart, MIME: "text/plain", Name: secret, Data: []byte("KEY=" + secret)},
		{Type: model.CallPart, ID: secret, Name: secret, Arguments: object, Opaque: object},
	}
	req := &model.Request{
		Instructions: secret, Output: object,
		Messages: []*model.Message{{Parts: parts, CallID: secret, Tool: secret}},
		Tools:    []model.Tool{{Name: secret, Description: secret, Input: object}},
		Controls: &model.Controls{Stop: []string{secret}, Format: &model.Format{Name: secret, Description: secret, Schema: object}},
	}
	written := spelled(t, req)
	for _, kind := range []modelcall.Kind{modelcall.Direct, modelcall.Sampling} {
		var sent, streamed string
		echo := fake(func(req *model.Request) (*model.Reply, error) {
			sent = spelled(t, req)
			req.OnDelta(model.Delta{Text: secret[:5]})
			req.OnDelta(model.Delta{Text: secret[5:]})
			cited := []model.Citation{{URL: secret, Title: secret, Quote: secret}}
			answer := []model.Part{parts[0], parts[1], parts[2]}
			answer[2].Arguments = nil // a secret there has the reply refused
			return &model.Reply{Parts: answer, Warnings: []string{secret}, ServedBy: secret, StopDetail: secret, Citations: cited}, nil
		})
		path, reports := newPath()
		call := modelcall.Call{Kind: kind, Model: echo, Request: req, OnDelta: func(d model.Delta) { streamed += d.Text }}
		reply, _ := path.Attempt(t.Context(), &call)
		call.Model = fake(func(*model.Request) (*model.Reply, error) { panic("bad key " + secret) })
		_, err := path.Attempt(t.Context(), &call)

		for what, text := range map[string]string{
			"request": sent, "stream": streamed, "reply": fmt.Sprintf("%s %v", reply.Parts, *reply),
			"error": fmt.Sprint(err), "report": (*reports)[1].Message,
		} {
			if strings.Contains(text, secret) || !strings.Contains(text, redact.Marker) {
				t.Errorf("the %s is %s", what, text)
			}
		}
	}
	if spelled(t, req) != written {
		t.Error("the caller's request was changed")
	}
}

func TestEveryKindOfCallIsPricedAndReported(t *testing.T) {
	for kind, journaled := range map[modelcall.Kind]bool{modelcall.Direct: false, modelcall.Sampling: true, modelcall.Turn: true} {
		path, reports := newPath()
		payer := modelcall.Payer{User: "ops", Agent: "helper", Run: "r1"}
		reply, err := path.Attempt(t.Context(), &modelcall.Call{Kind: kind, For: payer, Model: replies(), Request: new(model.Request)})
		if err != nil || reply.Usage.CostUSD != 3 {
			t.Fatalf("got %+v, %v", reply, err)
		}
		if r := (*reports)[0]; r.For != payer || r.Reply.Usage.CostUSD != 3 || r.Journaled() != journaled {
			t.Errorf("the report is %+v", r)
		}
	}
}

func TestAReplyThatBreaksItsControlsGoesToTheFallback(t *testing.T) {
	schema := json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`)
	call := func(arguments string) model.Part {
		return model.Part{Type: model.CallPart, Name: "count", Arguments: json.RawMessage(arguments)}
	}
	formatted := func(f model.Format) model.Request { return model.Request{Controls: &model.Controls{Format: &f}} }
	for want, c := range map[string]struct {
		req       model.Request
		bad, good model.Part
	}{
		"is not JSON":                   {formatted(model.Format{Schema: schema}), model.Text("Sure!"), model.Text(`{}`)},
		"does not meet response_format": {formatted(model.Format{Schema: schema, Strict: true}), model.Text(`{}`), model.Text(`{"n":1}`)},
		"object":                        {formatted(model.Format{}), model.Text(`[]`), model.Text(`{}`)},
		"made no call":                  {model.Request{Controls: &model.Controls{MustCall: true}}, model.Text("No."), call(`{}`)},
		"strict tool count":             {model.Request{Tools: []model.Tool{{Name: "count", Input: schema, Strict: true}}}, call(`{"n":"x"}`), call(`{"n":1}`)},
	} {
		path, reports := newPath()
		q := modelcall.Question{Request: c.req}
		_, err := path.Ask(t.Context(), "ops", []model.Model{replies(c.bad)}, q)
		failures, _ := errors.AsType[modelcall.Failures](err)
		if len(failures) != 1 || failures[0].Code != model.Unsupported || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, err := path.Ask(t.Context(), "ops", []model.Model{replies(c.bad), replies(c.good)}, q); err != nil {
			t.Errorf("%s: %v", want, err)
		}
		if len(*reports) != 3 || (*reports)[0].Reply.Usage.CostUSD != 3 {
			t.Errorf("%s: a refused reply was paid for, but the reports are %+v", want, *reports)
		}
	}
}

func TestAPromptThatTheServerCutIsAnOverflow(t *testing.T) {
	cuts := fake(func(*model.Request) (*model.Reply, error) {
		return &model.Reply{Parts: []model.Part{model.Text("Yes.")}, Usage: model.Usage{InputTokens: 2048}}, nil
	})
	long := &model.Message{Role: model.User, Parts: []model.Part{model.Text(strings.Repeat("Read all of this. ", 4200))}}
	path, _ := newPath()
	_, err := path.Ask(t.Context(), "ops", []model.Model{cuts}, modelcall.Question{Request: model.Request{Messages: []*model.Message{long}}})
	if failures, _ := errors.AsType[modelcall.Failures](err); len(failures) != 1 || failures[0].Fault != model.Overflow {
		t.Errorf("got %v", err)
	}
}

func TestWhatAnEndpointRefusesIsConcededAndEachAttemptIsReported(t *testing.T) {
	refusesImages := fake(func(req *model.Request) (*model.Reply, error) {
		if len(req.Conceded) > 0 {
			return replies(model.Text("Yes."))(req)
		}
		return nil, &model.Error{
			Fault: model.Permanent, Usage: model.Usage{InputTokens: 10},
			Concessions: []model.Concession{{What: "media", Change: "without " + secret, Loss: "no images for " + secret}},
		}
	})
	path, reports := newPath()
	answer, err := path.Ask(t.Context(), "ops", []model.Model{refusesImages}, modelcall.Question{})
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(answer.Warnings, answer.Usage.CostUSD, len(*reports)); got != "[no images for "+redact.Marker+"] 4 2" {
		t.Errorf("the warnings, the cost and the number of reports are %s", got)
	}
}
