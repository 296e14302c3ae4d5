package agui

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// past is the messages before those of the run that is being followed.
type past struct {
	ids      []string
	messages []any
}

func (p *past) add(id string, message any) {
	p.ids = append(p.ids, id)
	p.messages = append(p.messages, message)
}

// pastAsSent returns what a client had before its new message. Taking text back need not cost a read of the thread.
func (c *chat) pastAsSent() (p past) {
	for _, m := range c.req.Messages[:len(c.req.Messages)-1] {
		p.add(m.ID, m.asSent)
	}
	return p
}

// pastAsStored returns the messages of the runs before this one, in the user's own thread.
func (n *narrator) pastAsStored() (p past, err error) {
	runs, _, err := n.service.Runs(n.Context(), n.User, service.RunQuery{Thread: n.req.Thread, Own: true})
	at := slices.IndexFunc(runs, func(run *service.Result) bool { return run.ID == n.run })
	if err != nil || at < 0 {
		return p, err
	}
	for _, run := range slices.Backward(runs[at+1:]) {
		earlier, err := n.rejoin(run.ID)
		if err != nil {
			return p, err
		}
		for _, m := range earlier.messages {
			p.add(m.ID, m)
		}
	}
	return p, nil
}

// inputID returns the client's ID for the message that started a run, or that a run was sent, given troupe's.
// It is the one that this client gave it, if it did.
func (c *chat) inputID(run string) string {
	if c.inputs == nil {
		c.inputs = map[string]string{}
		for _, m := range c.req.Messages {
			if m.Role == roleUser {
				c.inputs[c.runOf(m.ID)] = m.ID
			}
		}
	}
	if id, ok := c.inputs[run]; ok {
		return id
	}
	return ownPrefix + run
}

// snapshot replaces the client's messages.
func (n *narrator) snapshot() {
	if n.stream == nil {
		return
	}
	all := past{slices.Clone(n.past.ids), append([]any{}, n.past.messages...)}
	for _, m := range n.messages {
		all.add(m.ID, m)
	}
	if m := n.joining; m != nil && !slices.Contains(all.ids, m.ID) {
		all.add(m.ID, m.asSent)
	}
	// A client keeps the messages that it has in their places, and adds the others at the end.
	if !keepsOrder(n.shown, all.ids) {
		n.send(event{Type: "MESSAGES_SNAPSHOT", Messages: []any{}})
	}
	n.shown = all.ids
	n.send(event{Type: "MESSAGES_SNAPSHOT", Messages: all.messages})
}

// keepsOrder reports whether those of shown that are in wanted are its first, and in its order.
func keepsOrder(shown, wanted []string) bool {
	places := make(map[string]int, len(wanted))
	for i, id := range wanted {
		places[id] = i
	}
	next := 0
	for _, id := range shown {
		place, kept := places[id]
		if kept && place != next {
			return false
		}
		if kept {
			next++
		}
	}
	return true
}

// contentOf returns a run's input as the content of a user's message.
func contentOf(input []model.Part) any {
	if !slices.ContainsFunc(input, func(p model.Part) bool { return p.Type == model.MediaPart }) {
		return model.TextOf(input)
	}
	var parts []contentPart
	for _, p := range input {
		if p.Type != model.MediaPart {
			if p.Text != "" {
				parts = append(parts, contentPart{Type: "text", Text: p.Text})
			}
			continue
		}
		kind, _, _ := strings.Cut(p.MIME, "/")
		if !slices.Contains([]string{"image", "audio", "video"}, kind) {
			kind = "document"
		}
		data := &source{Type: "data", Value: base64.StdEncoding.EncodeToString(p.Data), MIME: p.MIME}
		parts = append(parts, contentPart{Type: kind, Source: data})
	}
	return parts
}
