package agui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// toolsStep is the step that lasts while an agent calls tools. It is all that a guest sees of them.
const toolsStep = "tools"

// narrator folds one run's events into messages and, once its stream is open, tells the client of each
// change. The events have been through the service, so it shows whatever they hold. A message has the
// same ID on every connection.
type narrator struct {
	*chat
	run    string // empty if the thread has none
	behind bool   // the client may lack messages from before the stream opened
	// joining is the message that this request has sent to a run under way, whose journal may not have it yet.
	joining *clientMessage

	stream *web.Stream
	err    error    // of the first write that failed
	shown  []string // the IDs of the messages that the client has, in its order

	past     past
	seq      int64 // of the latest event
	messages []*message
	replies  int
	turns    int                  // as the journal counts them
	calls    map[string]*toolCall // by the journal's name, TURN.N
	reply    *message             // the latest, even if it is empty
	children []child              // those at work
	inStep   bool

	partial      strings.Builder // what has been sent of the reply in progress
	partialAfter int64
}

// child is a team member's run. call is the journal's name for the call that waits for it.
type child struct{ run, agent, call string }

func (n *narrator) send(e event) {
	if n.stream != nil && n.err == nil {
		n.err = n.stream.Send(0, "", e)
	}
}

func (n *narrator) open(stream *web.Stream) {
	n.stream = stream
	for _, m := range n.req.Messages {
		n.shown = append(n.shown, m.ID)
	}
	started := event{Type: "RUN_STARTED", Thread: n.req.Thread, Run: n.req.Run, Version: protocolVersion}
	if n.run != "" {
		started.Metadata = map[string]string{"run": n.run}
	}
	n.send(started)
}

// show notes that the client is about to get a message.
func (n *narrator) show(id string) {
	if n.stream != nil && (len(n.shown) == 0 || n.shown[len(n.shown)-1] != id) {
		n.shown = append(n.shown, id)
	}
}

// catchUp gives the client all that happened before the stream opened.
func (n *narrator) catchUp() (err error) {
	n.past, err = n.pastAsStored()
	if err != nil {
		return err
	}
	n.snapshot()
	for _, c := range n.children {
		n.announce(c)
	}
	return n.err
}

func (n *narrator) nextReplyID() string { return fmt.Sprintf("%s%s:%d", ownPrefix, n.run, n.replies+1) }

func (n *narrator) delta(d service.Delta) error {
	if d.Thinking || d.Call != "" {
		return nil
	}
	if d.After != n.partialAfter {
		n.retractPartial()
		n.partialAfter = d.After
	}
	n.write(d.Text)
	return n.err
}

// write adds to the reply in progress.
func (n *narrator) write(text string) {
	if text == "" {
		return
	}
	id := n.nextReplyID()
	if n.partial.Len() == 0 {
		n.endStep()
		n.show(id)
		n.send(event{Type: "TEXT_MESSAGE_START", MessageID: id, Role: roleAssistant})
	}
	n.partial.WriteString(text)
	n.send(event{Type: "TEXT_MESSAGE_CONTENT", MessageID: id, Delta: text})
}

func (n *narrator) endPartial() {
	if n.partial.Len() > 0 {
		n.send(event{Type: "TEXT_MESSAGE_END", MessageID: n.nextReplyID()})
	}
	n.partial.Reset()
}

// retractPartial takes back the text of an attempt that gave no reply. Only a snapshot can.
func (n *narrator) retractPartial() {
	if n.partial.Len() > 0 {
		n.endPartial()
		n.snapshot()
	}
}

func (n *narrator) event(e journal.Event) error {
	n.seq = e.Seq
	switch b := e.Body.(type) {
	case *journal.RunStarted:
		n.messages = append(n.messages, &message{ID: n.inputID(n.run), Role: roleUser, Content: contentOf(b.Input)})
	case *journal.MessageReceived:
		n.retractPartial()
		n.messages = append(n.messages, &message{ID: n.inputID(b.ID), Role: roleUser, Content: contentOf(b.Input)})
		n.snapshot()
	case *journal.ModelLent:
		n.turns++
	case *journal.ModelReplied:
		n.replied(b.Parts)
	case *journal.ModelFailed:
		n.retractPartial()
	case *journal.AnswerRejected:
		n.retractReply()
	case *journal.ToolEdited:
		if call := n.callOf(b.Call); call != nil {
			call.Function.Arguments = string(b.Arguments)
			n.sendCall(call)
		}
	case *journal.ToolStarted:
		n.beginStep()
	case *journal.WaitOpened:
		if b.Kind == journal.Child {
			c := child{run: b.Child, agent: b.Agent, call: b.Call}
			n.children = append(n.children, c)
			n.announce(c)
		}
	case *journal.ToolFinished:
		n.finished(b)
	}
	return n.err
}

// replied makes up whatever the reply's deltas lacked, and sends its calls.
func (n *narrator) replied(parts []model.Part) {
	reply := &message{ID: n.nextReplyID(), Role: roleAssistant}
	var text strings.Builder // joined as deltas are, with nothing between
	for _, p := range parts {
		switch p.Type {
		case model.TextPart:
			text.WriteString(p.Text)
		case model.CallPart:
			reply.Calls = append(reply.Calls, &toolCall{
				ID: fmt.Sprintf("%s.%d", reply.ID, len(reply.Calls)+1), Type: "function", reply: reply.ID,
				Function: function{Name: p.Name, Arguments: cmp.Or(string(p.Arguments), p.Text, "{}")},
			})
		}
	}
	if !strings.HasPrefix(text.String(), n.partial.String()) {
		n.retractPartial()
	}
	n.write(text.String()[n.partial.Len():])
	n.endPartial()

	n.replies++
	n.turns++
	n.reply = reply
	if n.calls == nil {
		n.calls = map[string]*toolCall{}
	}
	for i, call := range reply.Calls {
		n.calls[fmt.Sprintf("%d.%d", n.turns, i+1)] = call
	}
	if text.Len() > 0 {
		reply.Content = text.String()
	}
	if text.Len() > 0 || len(reply.Calls) > 0 {
		n.messages = append(n.messages, reply)
		n.show(reply.ID)
	}
	for _, call := range reply.Calls {
		n.sendCall(call)
	}
}

// retractReply takes back an answer that missed its contract.
func (n *narrator) retractReply() {
	if at := slices.Index(n.messages, n.reply); at >= 0 {
		n.messages = n.messages[:at]
		n.snapshot()
	}
}

// sendCall sends a call. To a client that has the call, it replaces the arguments.
func (n *narrator) sendCall(call *toolCall) {
	n.send(event{Type: "TOOL_CALL_START", ToolCall: call.ID, ToolName: call.Function.Name, ParentMessage: call.reply})
	n.send(event{Type: "TOOL_CALL_ARGS", ToolCall: call.ID, Delta: call.Function.Arguments})
	n.send(event{Type: "TOOL_CALL_END", ToolCall: call.ID})
}

// callOf returns the call that the journal names TURN.N, or nil if the user may not see it.
func (n *narrator) callOf(name string) *toolCall { return n.calls[name] }

func (n *narrator) announce(c child) {
	started := event{Type: "SUBAGENT_STARTED", Subagent: c.run, Name: c.agent}
	if call := n.callOf(c.call); call != nil {
		started.ParentCall = call.ID
	}
	n.send(started)
}

func (n *narrator) finished(b *journal.ToolFinished) {
	text := cmp.Or(model.TextOf(b.Content), string(b.Structured))
	n.children = slices.DeleteFunc(n.children, func(c child) bool {
		switch {
		case c.call != b.Call:
			return false
		case b.IsError:
			n.send(event{Type: "SUBAGENT_ERROR", Subagent: c.run, Message: cmp.Or(text, "it failed")})
		default:
			n.send(event{Type: "SUBAGENT_FINISHED", Subagent: c.run})
		}
		return true
	})
	call := n.callOf(b.Call)
	if call == nil {
		return
	}
	result := &message{ID: call.ID + ":result", Role: roleTool, ToolCall: call.ID, Content: text}
	n.messages = append(n.messages, result)
	n.show(result.ID)
	n.send(event{Type: "TOOL_CALL_RESULT", MessageID: result.ID, ToolCall: call.ID, Role: roleTool, Content: &text})
}

func (n *narrator) beginStep() {
	if n.stream != nil && !n.inStep {
		n.inStep = true
		n.send(event{Type: "STEP_STARTED", Step: toolsStep})
	}
}

func (n *narrator) endStep() {
	if n.inStep {
		n.inStep = false
		n.send(event{Type: "STEP_FINISHED", Step: toolsStep})
	}
}

// finish closes all that is open, as a client insists, and says where the run stands.
func (n *narrator) finish(run *service.Result) error {
	n.retractPartial()
	n.endStep()
	for _, c := range n.children {
		if run.Ended {
			n.send(event{Type: "SUBAGENT_ERROR", Subagent: c.run, Message: "it was stopped"})
		} else {
			n.send(event{Type: "SUBAGENT_FINISHED", Subagent: c.run, Outcome: &outcome{Type: "suspended"}})
		}
	}
	finished := event{Type: "RUN_FINISHED", Thread: n.req.Thread, Run: n.req.Run}
	switch run.Status {
	case journal.Completed:
		finished.Outcome = &outcome{Type: "success"}
		finished.Result = run.Output
	case journal.Cancelled:
		finished.Outcome = &outcome{Type: "cancelled"}
	case journal.Waiting:
		finished.Outcome = &outcome{Type: "interrupt"}
		for _, w := range run.Waiting {
			finished.Outcome.Interrupts = append(finished.Outcome.Interrupts, n.interruptOf(w))
		}
	default:
		n.fail("run_"+string(run.Status), whyStopped(run))
		return n.err
	}
	n.send(finished)
	return n.err
}

func (n *narrator) fail(code, message string) {
	n.send(event{Type: "RUN_ERROR", Code: code, Message: message})
}

func whyStopped(run *service.Result) string {
	why := "the run stopped as " + string(run.Status)
	if run.Error != nil {
		why = run.Error.Message
	} else if run.Limit != "" {
		why = "the run reached its limit on " + run.Limit
	}
	if !run.RetryAt.IsZero() {
		why += "; it goes on by itself at " + run.RetryAt.UTC().Format(time.RFC3339)
	}
	return why
}
