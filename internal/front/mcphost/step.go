//nolint:staticcheck // Sampling is deprecated in 2026-07-28, and still part of it.
package mcphost

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
)

// The form has a field to set, so that a client that accepts empty forms unseen approves nothing.
const approvalForm = `{"type":"object","required":["approve"],"properties":{` +
	`"approve":{"type":"boolean","title":"Approve this call"},` +
	`"note":{"type":"string","title":"Note to the agent"}}}`

func isApproval(w service.Wait) bool { return w.Kind == journal.Approval && len(w.Options) == 0 }

// owes returns those of a run's waits that this caller can answer, and may.
func (p *peer) owes(run *service.Result) []service.Wait {
	return slices.DeleteFunc(slices.Clone(run.Waiting), func(w service.Wait) bool { return !p.answers(w) })
}

func (p *peer) samples() bool { return p.can.Sampling != nil }

func (p *peer) answers(w service.Wait) bool {
	switch forms := p.can.Elicitation; {
	case w.Kind == journal.Completion:
		return p.samples()
	case forms == nil || p.user.CheckDecides(w) != nil:
		return false
	case w.URL != "":
		return forms.URL != nil
	default:
		return forms.Form != nil || forms.URL == nil
	}
}

// requests turns waits into input requests, by wait ID. It leaves out any answered meanwhile.
func (h *host) requests(ctx context.Context, p *peer, waits []service.Wait) (mcp.InputRequestMap, error) {
	requests := mcp.InputRequestMap{}
	for _, w := range waits {
		if w.Kind != journal.Completion {
			requests[w.ID] = question(p, w)
			continue
		}
		req, err := h.service.OwedRequest(ctx, p.user, w)
		switch {
		case service.CodeOf(err) == service.AlreadyDecided:
		case err != nil:
			return nil, err
		case p.can.Sampling.Tools == nil:
			requests[w.ID] = mcpwire.SamplingParams(toolsAsText(req))
		default:
			requests[w.ID] = mcpwire.SamplingParams(req)
		}
	}
	return requests, nil
}

func question(p *peer, w service.Wait) *mcp.ElicitParams {
	q := &mcp.ElicitParams{Mode: "form", Message: fmt.Sprintf("%s, called by agent %s, asks:\n%s", w.Tool, w.Agent, w.Message)}
	asker := "Agent " + w.Agent
	if w.Agent == "" { // the service has not said who asks
		q.Message, asker = w.Message, "The agent"
	}
	switch {
	case isApproval(w):
		q.Message = fmt.Sprintf("%s wants to call %s with these arguments:\n%s", asker, w.Tool, visible(w.Arguments))
		q.RequestedSchema = json.RawMessage(approvalForm)
	case len(w.Options) > 0:
		choice, _ := asObject(encode(map[string]any{"type": "string", "enum": w.Options}), "choice")
		q.RequestedSchema = encode(choice)
	case w.URL != "":
		q.Mode, q.URL = "url", w.URL
		if !p.stateless {
			q.ElicitationID = w.ID
		}
	case w.Schema != nil:
		q.RequestedSchema = w.Schema
	default:
		q.RequestedSchema = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return q
}

// visible returns the same compact JSON, with each character that could hide or reorder text escaped.
func visible(value json.RawMessage) string {
	var text strings.Builder
	for _, r := range string(value) {
		if unicode.IsPrint(r) {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}

// step gives a run the responses to what it waits for, by wait ID. Any other is ignored,
// and so one that is sent twice does nothing.
func (h *host) step(ctx context.Context, p *peer, id string, responses mcp.InputResponseMap) error {
	run, err := h.service.Result(ctx, p.user, id)
	if err != nil {
		return err
	}
	var faults []error
	for _, w := range p.owes(run) {
		if response := responses[w.ID]; response != nil {
			faults = append(faults, h.answer(ctx, p, w, response))
		}
	}
	return errors.Join(faults...)
}

func (h *host) answer(ctx context.Context, p *peer, w service.Wait, response mcp.InputResponse) error {
	reply, sampled := response.(*mcp.CreateMessageWithToolsResult)
	form, elicited := response.(*mcp.ElicitResult)
	var err error
	switch {
	case sampled && w.Kind == journal.Completion:
		err = h.supply(ctx, p, w, reply)
	case elicited && w.Kind != journal.Completion:
		err = h.decide(ctx, p, w, form)
	default:
		return refuse("the response to %s is not of the kind that was asked for", w.ID)
	}
	return unlessLate(err)
}

func unlessLate(err error) error {
	if service.CodeOf(err) == service.AlreadyDecided {
		return nil
	}
	return err
}

func (h *host) supply(ctx context.Context, p *peer, w service.Wait, result *mcp.CreateMessageWithToolsResult) error {
	reply := mcpwire.Reply(result)
	if p.can.Sampling.Tools == nil {
		req, err := h.service.OwedRequest(ctx, p.user, w)
		if err != nil {
			return err
		}
		if len(req.Tools) > 0 {
			reply.Parts = callsFromText(reply.Parts)
		}
	}
	return h.service.Supply(ctx, p.user, w, reply, nil)
}

func (h *host) decide(ctx context.Context, p *peer, w service.Wait, form *mcp.ElicitResult) error {
	var d service.Decision
	switch {
	case form.Action == "decline":
	case form.Action == "cancel":
		d.Note = "the user dismissed the question"
	case form.Action != "accept":
		return refuse("the action is %.40q: use accept, decline or cancel", form.Action)
	case isApproval(w):
		d.Approve = form.Content["approve"] == true
		d.Note, _ = form.Content["note"].(string)
	case len(w.Options) > 0:
		choice, _ := form.Content["choice"].(string)
		d.Approve, d.Content = true, encode(choice)
	default:
		d.Approve, d.Content = true, encode(form.Content)
	}
	_, err := h.service.Decide(ctx, p.user, w.ID, d)
	return err
}
