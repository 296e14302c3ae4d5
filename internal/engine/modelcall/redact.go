package modelcall

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"slices"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/model"
)

// redactRequest returns a copy of a request without secrets.
func (p *Path) redactRequest(req model.Request) model.Request {
	req.Instructions = p.Redactor.String(req.Instructions)
	req.Output = p.redactJSON(req.Output)

	req.Messages = slices.Clone(req.Messages)
	for i, original := range req.Messages {
		m := *original
		m.Parts = p.redactParts(m.Parts)
		m.CallID = p.Redactor.String(m.CallID)
		m.Tool = p.Redactor.String(m.Tool)
		req.Messages[i] = &m
	}

	req.Tools = slices.Clone(req.Tools)
	for i := range req.Tools {
		t := &req.Tools[i]
		t.Name = p.Redactor.String(t.Name)
		t.Description = p.Redactor.String(t.Description)
		t.Input = p.redactJSON(t.Input)
	}

	if req.Controls != nil {
		req.Controls = p.redactControls(*req.Controls)
	}
	return req
}

func (p *Path) redactControls(c model.Controls) *model.Controls {
	c.Stop = p.redactStrings(c.Stop)
	if c.Format != nil {
		f := *c.Format
		f.Name = p.Redactor.String(f.Name)
		f.Description = p.Redactor.String(f.Description)
		f.Schema = p.redactJSON(f.Schema)
		c.Format = &f
	}
	return &c
}

// release returns a reply without secrets, for a caller that makes its calls itself. Like the loop, it lets
// no call carry a marker in a secret's place. asked is the request as that caller wrote it.
func (p *Path) release(asked *model.Request, reply model.Reply) (*model.Reply, error) {
	clean := p.redactReply(reply)
	for i, part := range clean.Parts {
		if !isCall(part) || !redact.HasMarker(part.Arguments) {
			continue
		}
		if !bytes.Equal(part.Arguments, reply.Parts[i].Arguments) || p.holdsSecret(asked) {
			return nil, &model.Error{
				Fault: model.Permanent, Status: http.StatusBadRequest, Code: "secret_in_call", Usage: reply.Usage,
				Message: "its call of " + part.Name + " would carry " + redact.Marker +
					" where troupe hid a secret of the pack: keep that secret out of the conversation",
			}
		}
	}
	return clean, nil
}

func (p *Path) holdsSecret(req *model.Request) bool {
	clean := p.redactRequest(*req)
	return clean.Instructions != req.Instructions ||
		!reflect.DeepEqual(clean.Messages, req.Messages) || !reflect.DeepEqual(clean.Tools, req.Tools)
}

func (p *Path) redactReply(reply model.Reply) *model.Reply {
	reply.Parts = p.redactParts(reply.Parts)
	reply.Warnings = p.redactStrings(reply.Warnings)
	reply.ServedBy = p.Redactor.String(reply.ServedBy)
	reply.StopDetail = p.Redactor.String(reply.StopDetail)
	reply.Citations = slices.Clone(reply.Citations)
	for i := range reply.Citations {
		c := &reply.Citations[i]
		c.URL = p.Redactor.String(c.URL)
		c.Title = p.Redactor.String(c.Title)
		c.Quote = p.Redactor.String(c.Quote)
	}
	return &reply
}

// redactError keeps what a *model.Error says of the remedy. It wraps nothing, since a cause may hold a secret.
func (p *Path) redactError(err error) *model.Error {
	clean := model.Error{Fault: model.Permanent}
	if known, ok := errors.AsType[*model.Error](err); ok {
		clean = *known
	}
	clean.Message = p.Redactor.String(err.Error())
	clean.Public = p.Redactor.String(clean.Public)
	clean.Concessions = slices.Clone(clean.Concessions)
	for i, c := range clean.Concessions {
		clean.Concessions[i].Change = p.Redactor.String(c.Change)
		clean.Concessions[i].Loss = p.Redactor.String(c.Loss)
	}
	return &clean
}

func (p *Path) redactParts(parts []model.Part) []model.Part {
	parts = slices.Clone(parts)
	for i := range parts {
		part := &parts[i]
		part.Text = p.Redactor.String(part.Text)
		part.ID = p.Redactor.String(part.ID)
		part.Name = p.Redactor.String(part.Name)
		part.Arguments = p.redactJSON(part.Arguments)
		part.Opaque = p.redactJSON(part.Opaque)
		if part.Data != nil { // an attachment may be a text file
			part.Data = []byte(p.Redactor.String(string(part.Data)))
		}
	}
	return parts
}

func (p *Path) redactStrings(texts []string) []string {
	texts = slices.Clone(texts)
	for i, text := range texts {
		texts[i] = p.Redactor.String(text)
	}
	return texts
}

func (p *Path) redactJSON(data json.RawMessage) json.RawMessage {
	data, _ = p.Redactor.JSON(data)
	return data
}
