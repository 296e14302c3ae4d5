package agui

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/plainjson"
)

// The reasons of an interrupt.
const (
	reasonToolCall = "tool_call"
	reasonInput    = "input_required"
	reasonWaiting  = "troupe:waiting" // it is someone else's to decide
)

type interrupt struct {
	ID        string          `json:"id"`
	Reason    string          `json:"reason"`
	Message   string          `json:"message,omitempty"`
	ToolCall  string          `json:"toolCallId,omitempty"`
	Schema    json.RawMessage `json:"responseSchema,omitempty"`
	ExpiresAt time.Time       `json:"expiresAt,omitzero"`
	Metadata  waitMetadata    `json:"metadata,omitzero"`
}

type waitMetadata struct {
	Role      string          `json:"role,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	URL       string          `json:"url,omitempty"`
}

// approval is the payload that answers an interrupt of reasonToolCall.
type approval struct {
	Approved  *bool           `json:"approved"`
	Arguments json.RawMessage `json:"editedArgs"`
	Note      string          `json:"note"`
}

const approvalSchema = `{"type":"object","required":["approved"],"additionalProperties":false,"properties":{` +
	`"approved":{"type":"boolean"},"editedArgs":{"type":"object"},"note":{"type":"string"}}}`

// reasonOf says what a wait asks of this user. No page answers for a model.
func (c *chat) reasonOf(w service.Wait) string {
	switch {
	case w.Kind == journal.Completion || c.User.CheckDecides(w) != nil:
		return reasonWaiting
	case takesApproval(w):
		return reasonToolCall
	}
	return reasonInput
}

func takesApproval(w service.Wait) bool {
	return w.Kind == journal.Approval && len(w.Options) == 0 && w.Schema == nil
}

func (n *narrator) interruptOf(w service.Wait) interrupt {
	i := interrupt{
		ID: w.ID, Reason: n.reasonOf(w), Message: cmp.Or(w.Message, w.Reason),
		Metadata: waitMetadata{Role: w.Role, Tool: w.Tool, Arguments: w.Arguments, URL: w.URL},
	}
	if call := n.callOf(w.Call); call != nil && w.Run == n.run {
		i.ToolCall = call.ID
	}
	switch {
	case i.Reason == reasonWaiting: // with no expiry, after which a client would refuse to ask for the outcome
		i.Message = "This is waiting for someone else's decision."
		return i
	case i.Reason == reasonToolCall:
		i.Schema = json.RawMessage(approvalSchema)
	case len(w.Options) > 0:
		i.Schema, _ = plainjson.Marshal(map[string]any{"type": "string", "enum": w.Options}) // only strings
	default:
		i.Schema = w.Schema
	}
	i.ExpiresAt = w.Deadline
	return i
}

type resumeEntry struct {
	Interrupt string          `json:"interruptId"`
	Status    string          `json:"status"`
	Payload   json.RawMessage `json:"payload"`
}

// answer is what a client says of a wait. With no decision, it leaves the wait to
// someone else: it will sit it out, unless it withdraws the whole request.
type answer struct {
	wait     service.Wait
	decision *service.Decision
	withdraw bool
}

// readResume checks every entry before any is acted on. It returns them with their run, which is nil if there are none.
func (c *chat) readResume() (answers []answer, run *service.Result, err error) {
	for _, entry := range c.req.Resume {
		if slices.ContainsFunc(answers, func(a answer) bool { return a.wait.ID == entry.Interrupt }) {
			return nil, nil, web.Invalid("resume has two entries for the interrupt %s", entry.Interrupt)
		}
		w, err := c.service.Wait(c.Context(), c.User, entry.Interrupt)
		if err == nil && run == nil {
			run, err = c.service.Result(c.Context(), c.User, w.Root)
		}
		if err != nil {
			return nil, nil, err
		}
		if w.Root != run.ID || run.Thread != c.req.Thread {
			return nil, nil, web.Invalid("the interrupt %s is from another thread or run: resume only those of this one", w.ID)
		}
		a, err := c.answerOf(w, entry)
		if err != nil {
			return nil, nil, err
		}
		answers = append(answers, a)
	}
	return answers, run, nil
}

func (c *chat) answerOf(w service.Wait, entry resumeEntry) (answer, error) {
	cancelled := entry.Status == "cancelled"
	if !cancelled && entry.Status != "resolved" {
		return answer{}, web.Invalid(`the status of a resume entry is "resolved" or "cancelled"`)
	}
	a := answer{wait: w}
	hasPayload := len(entry.Payload) > 0 && string(entry.Payload) != "null"
	switch reason := c.reasonOf(w); {
	case reason == reasonWaiting && hasPayload && !cancelled:
		return a, cmp.Or[error](c.User.CheckDecides(w), web.Invalid("the interrupt %s takes no payload", w.ID))
	case reason == reasonWaiting:
		a.withdraw = cancelled
	case cancelled:
		a.decision = &service.Decision{}
	case reason == reasonInput:
		a.decision = &service.Decision{Approve: true, Content: entry.Payload}
	default:
		// It is read strictly, or a misspelt editedArgs would approve the call as it stands.
		var said approval
		if web.Decode(entry.Payload, &said, true) != nil || said.Approved == nil {
			return a, web.Invalid(`the payload for %s is {"approved": true} or {"approved": false}, `+
				`and may also have "editedArgs" and "note"`, w.ID)
		}
		a.decision = &service.Decision{Approve: *said.Approved, Arguments: said.Arguments, Note: said.Note}
	}
	return a, nil
}

// deliver acts on the answers. One that comes too late is no error: a client can get past an
// interrupt only by resuming it, and the stream shows what came of the answer that stood.
func (c *chat) deliver(run *service.Result, answers []answer) error {
	for _, a := range answers {
		if a.withdraw && slices.ContainsFunc(run.Waiting, func(w service.Wait) bool { return w.ID == a.wait.ID }) {
			_, err := c.service.Cancel(c.Context(), c.User, run.ID)
			return err
		}
	}
	for _, a := range answers {
		if a.decision == nil {
			continue
		}
		_, err := c.service.Decide(c.Context(), c.User, a.wait.ID, *a.decision)
		if err != nil && service.CodeOf(err) != service.AlreadyDecided {
			return err
		}
	}
	return nil
}
