package provider_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

type (
	answer = wiretest.Answer
	call   = wiretest.Call
)

var (
	png      = model.Part{Type: model.MediaPart, MIME: "image/png", Data: []byte("\x89PNG\r\n\x1a\n pixels")}
	readTool = model.Tool{Name: "read", Description: "Reads a file.", Input: json.RawMessage(`{"type":"object","properties":{"path":{"type":"string"}}}`)}
)

func eachFormat(t *testing.T, test func(*testing.T, wiretest.Format)) {
	for _, format := range wiretest.Formats {
		t.Run(string(format), func(t *testing.T) { test(t, format) })
	}
}

// service is a format as one provider speaks it.
type service struct {
	format            wiretest.Format
	provider, version string // empty for the format's own
}

var (
	openRouter = service{wiretest.Chat, "openrouter", ""}
	datedAzure = service{wiretest.Chat, "azure", "2024-10-21"}
	compatible = service{wiretest.Chat, "openai-compat", ""}
)

func eachService(t *testing.T, test func(*testing.T, service)) {
	services := []service{openRouter, datedAzure, compatible, {wiretest.Responses, "azure", ""}}
	for _, format := range wiretest.Formats {
		services = append(services, service{format: format})
	}
	for _, v := range services {
		t.Run(strings.TrimSpace(string(v.format)+" "+v.provider), func(t *testing.T) { test(t, v) })
	}
}

func (v service) start(t *testing.T, answers ...answer) (*wiretest.Server, provider.Config) {
	s := wiretest.NewServer(t, v.format, wiretest.InOrder(answers...))
	c := s.Config()
	c.Provider, c.APIVersion = cmp.Or(v.provider, c.Provider), v.version
	if v.format == wiretest.Chat {
		c.API = "" // the default, and not every provider takes the setting
	}
	return s, c
}

func (v service) serve(t *testing.T, answers ...answer) (*wiretest.Server, model.Model) {
	s, c := v.start(t, answers...)
	return s, open(t, c)
}

func open(t testing.TB, c provider.Config) model.Model {
	t.Helper()
	m, err := provider.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func serve(t *testing.T, format wiretest.Format, answers ...answer) (*wiretest.Server, model.Model) {
	return service{format: format}.serve(t, answers...)
}

func lastRequest(s *wiretest.Server) gjson.Result {
	requests := s.Requests()
	return gjson.ParseBytes(requests[len(requests)-1])
}

func user(parts ...model.Part) *model.Message { return &model.Message{Role: model.User, Parts: parts} }

func ask(text string) *model.Request {
	return &model.Request{Instructions: "Help.", Messages: []*model.Message{user(model.Text(text))}, Tools: []model.Tool{readTool}, Scratch: new(any)}
}

func complete(t *testing.T, m model.Model, req *model.Request) *model.Reply {
	t.Helper()
	reply, err := m.Complete(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func failure(t *testing.T, m model.Model, req *model.Request, fault model.Fault) *model.Error {
	t.Helper()
	reply, err := m.Complete(t.Context(), req)
	known, ok := errors.AsType[*model.Error](err)
	if !ok || known.Fault != fault || reply != nil {
		t.Fatalf("got %v and %#v, want a fault of kind %s", reply, err, fault)
	}
	return known
}

// extend adds a reply to a request as the runner does, with the same result for each call.
func extend(req *model.Request, source string, reply *model.Reply, result ...model.Part) {
	req.Messages = append(req.Messages, &model.Message{Role: model.Assistant, Source: source, Parts: reply.Parts})
	for i := range reply.Parts {
		if p := &reply.Parts[i]; p.Type == model.CallPart {
			if p.ID == "" {
				p.ID = fmt.Sprint("call_", len(req.Messages))
			}
			req.Messages = append(req.Messages, &model.Message{Role: model.ToolResult, CallID: p.ID, Tool: p.Name, Parts: result})
		}
	}
}

// summary writes a reply on one line: (thinking), text, name{arguments} or name!unparsed, and the stop reason.
func summary(reply *model.Reply) string {
	var words []string
	for _, p := range reply.Parts {
		switch {
		case p.Type == model.ThinkingPart:
			words = append(words, "("+p.Text+")")
		case p.Type == model.CallPart && p.Arguments == nil:
			words = append(words, p.Name+"!"+p.Text)
		default:
			words = append(words, p.Text+p.Name+string(p.Arguments))
		}
	}
	return strings.Join(append(words, string(reply.Stop)), " | ")
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s is not in %.2000s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%s is in %.2000s", part, text)
		}
	}
}
