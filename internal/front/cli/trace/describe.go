package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/model"
)

func warning(text string) line { return line{style: terminal.Yellow, mark: "!", detail: text} }
func aside(text string) line   { return line{style: terminal.Dim, mark: "·", detail: text} }

// describe returns the lines for an event, which may be none.
func (t *Trace) describe(e journal.Event, at place) []line {
	switch b := e.Body.(type) {
	case *journal.RunStarted:
		l := line{style: terminal.Cyan, mark: "●", title: b.Agent, detail: model.TextOf(b.Input), note: "run " + e.Run}
		if at.depth > 0 {
			l.title = ""
		} else if t.HideText {
			return nil
		}
		return []line{l}
	case *journal.RunResumed:
		if !b.Requested {
			return []line{aside("taken over from a process that died")}
		}
	case *journal.RunMoved:
		return []line{aside("the run goes on with " + b.String())}
	case *journal.RunMarked:
		return t.describeMarks(e.Run, b)
	case *journal.ToolsOffered:
		return t.describeServers(b)
	case *journal.PackChanged:
		return []line{aside("the pack has changed since the run last went on")}
	case *journal.RunEnded:
		delete(t.conceded, e.Run)
		delete(t.marks, e.Run)
		if at.depth > 0 {
			l := outcome(b.Status, b.Limit)
			if b.Error != nil {
				l.detail = b.Error.Message
			}
			return []line{l}
		}
	case *journal.ModelReplied:
		return append(t.describeLosses(e.Run, b.Model), t.describeReply(b)...)
	case *journal.ModelFailed:
		t.failed[e.Run] = b
	case *journal.ModelConceded:
		t.conceded[e.Run] = b.Concessions
		return []line{describeConcessions(b)}
	case *journal.ModelInterrupted:
		return []line{aside(interruptions[b.Cause] + " (" + CostOf(b.Usage) + ")")}
	case *journal.ModelSwitched:
		delete(t.conceded, e.Run)
		return []line{warning(fmt.Sprintf("falling back from %s to %s", b.From, b.To))}
	case *journal.ModelLent:
		return []line{{style: terminal.Cyan, mark: "↔", title: "sampling", detail: b.Prompt + " ⇒ " + model.TextOf(b.Parts), note: Duration(b.Duration)}}
	case *journal.ModelSummarised:
		return []line{describeSummary(b)}
	case *journal.AnswerRejected:
		if b.Empty {
			return []line{aside("asking the model again")}
		}
		return []line{warning("the answer missed its contract: " + b.Problem)}
	case *journal.ContextCompacted:
		if b.HideTools {
			return []line{aside("compacted the context, putting a search in place of the tools")}
		}
		if b.Dropped == 0 {
			return []line{aside("compacted the context, truncating tool results")}
		}
		return []line{aside("compacted the context, summarising " + Count(b.Dropped, "message"))}
	case *journal.MessageReceived:
		return []line{describeMessage(b)}
	case *journal.AsideClosed:
		if b.Problem != "" {
			return []line{warning("the message has no answer yet: " + b.Problem)}
		}
	case *journal.ToolStarted:
		return []line{{style: terminal.Cyan, mark: "→", title: b.Tool, detail: string(b.Arguments)}}
	case *journal.ToolInterrupted:
		return []line{warning(b.Tool + " was cut off: " + b.Message)}
	case *journal.ToolFinished:
		return []line{describeResult(b)}
	case *journal.WaitOpened:
		t.waits[b.ID] = b
		return describeWait(e.Time, b)
	case *journal.WaitClosed:
		opened := t.waits[b.ID]
		delete(t.waits, b.ID)
		if b.By != "" || opened != nil && (opened.Kind == journal.Approval || opened.Kind == journal.Input) {
			return []line{describeDecision(b)}
		}
	}
	return nil
}

// describeMarks tells of the first mark of each kind that a run gains. The others change nothing.
func (t *Trace) describeMarks(run string, b *journal.RunMarked) (lines []line) {
	for _, m := range b.Marks {
		if !slices.Contains(t.marks[run], m.Kind) {
			t.marks[run] = append(t.marks[run], m.Kind)
			lines = append(lines, aside(fmt.Sprintf("marked %s by %s", m.Kind, m.Describe(run))))
		}
	}
	return lines
}

func describeMessage(b *journal.MessageReceived) line {
	l := line{style: terminal.Cyan, mark: "»", title: "message", detail: model.TextOf(b.Input)}
	if b.Withdraw {
		l.title = "withdrawal"
	}
	if b.By != "" {
		l.note = "from " + b.By
	}
	return l
}

// describeServers warns of the servers that are down, unless Warn has done so.
func (t *Trace) describeServers(b *journal.ToolsOffered) (lines []line) {
	for _, server := range b.Servers {
		if text := loop.DownWarning(server); server.Down != "" && !slices.Contains(t.warned, text) {
			lines = append(lines, warning(text))
		}
	}
	return lines
}

// describeFailure returns the line for a failed attempt just before e, unless e ends the run with that error.
func (t *Trace) describeFailure(e journal.Event) []line {
	failed := t.failed[e.Run]
	delete(t.failed, e.Run)
	end, _ := e.Body.(*journal.RunEnded)
	if failed == nil || failed.Fault == journal.Probed || end != nil && end.Error != nil && strings.Contains(end.Error.Message, failed.Message) {
		return nil
	}
	return []line{warning(failed.Model + ": " + failed.Message)}
}

func describeConcessions(b *journal.ModelConceded) line {
	if b.Probe {
		return aside("looking for what the provider refuses, by leaving out " + Count(len(b.Concessions), "thing"))
	}
	var changes []string
	for _, c := range b.Concessions {
		changes = append(changes, cmp.Or(c.Change, "without "+c.What))
	}
	return aside("trying again " + strings.Join(changes, ", and "))
}

// describeLosses warns of what a run gave up to get the reply that has just come.
func (t *Trace) describeLosses(run, alias string) (lines []line) {
	for _, c := range t.conceded[run] {
		if c.Loss != "" {
			lines = append(lines, warning(alias+": "+c.Loss))
		}
	}
	delete(t.conceded, run)
	return lines
}

func (t *Trace) describeReply(b *journal.ModelReplied) (lines []line) {
	for _, text := range b.Warnings {
		lines = append(lines, warning(b.Model+": "+text))
	}
	hasMedia := false
	for _, p := range b.Parts {
		if p.Type == model.MediaPart {
			hasMedia = true
			lines = append(lines, aside(fmt.Sprintf("the reply holds %s, %d bytes, which --json shows", p.MIME, len(p.Data))))
		}
	}
	for _, source := range b.Citations {
		lines = append(lines, aside(strings.TrimSpace("source: "+source.URL+" "+source.Title)))
	}
	text := strings.TrimSpace(model.TextOf(b.Parts))
	switch calls := slices.ContainsFunc(b.Parts, func(p model.Part) bool { return p.Type == model.CallPart }); {
	case calls && text != "" && !t.HideText:
		lines = append(lines, aside(text))
	case !calls && !hasMedia && text == "" && b.Stop == model.StopEnd:
		lines = append(lines, warning(b.Model+" ended its turn with an empty reply"))
	}
	return lines
}

func describeResult(b *journal.ToolFinished) line {
	l := line{style: terminal.Green, mark: "←", title: b.Tool, detail: cmp.Or(model.TextOf(b.Content), string(b.Structured))}
	for _, p := range b.Content {
		if p.Type == model.MediaPart {
			l.detail = fmt.Sprintf("[%s, %d bytes] %s", p.MIME, len(p.Data), l.detail)
		}
	}
	if b.IsError {
		l.style, l.mark = terminal.Red, "✗"
	}
	if b.Duration > 0 {
		l.note = Duration(b.Duration)
	}
	return l
}

func describeWait(at time.Time, b *journal.WaitOpened) []line {
	switch b.Kind {
	case journal.Approval, journal.Input:
		detail := b.Message
		if b.Gates() {
			detail = "needs an approval: " + b.Reason
		}
		return []line{{style: terminal.Yellow, mark: "?", title: b.Tool, detail: detail, note: b.ID}}
	case journal.Retry:
		return []line{aside("trying again in " + Duration(journal.Millis(b.Deadline.Sub(at))))}
	case journal.Task:
		return []line{aside(b.Tool + " is running as a task")}
	}
	return nil
}

func describeDecision(b *journal.WaitClosed) line {
	l := line{style: terminal.Red, mark: "✗", title: string(b.Decision), note: b.ID}
	switch b.Decision {
	case journal.Approve:
		l.style, l.mark, l.title = terminal.Green, "✓", "approved"
	case journal.Edit:
		l.style, l.mark, l.title = terminal.Green, "✓", "edited"
	case journal.Deny:
		l.title = "denied"
	case journal.Expired:
		l.title = "timed out"
	}
	if b.By != "" {
		l.detail = "by " + b.By
	}
	l.detail += " " + string(b.Content) + string(b.Arguments)
	if b.Note != "" {
		l.detail += " “" + b.Note + "”"
	}
	return l
}

func outcome(status journal.Status, limit string) line {
	switch status {
	case journal.Completed:
		return line{style: terminal.Green, mark: "✓", title: string(status)}
	case journal.Failed:
		return line{style: terminal.Red, mark: "✗", title: string(status)}
	case journal.LimitReached:
		return line{style: terminal.Yellow, mark: "■", title: fmt.Sprintf("%s (%s)", status, limit)}
	}
	return line{style: terminal.Yellow, mark: "■", title: string(status)}
}

var interruptions = map[journal.Interruption]string{
	journal.Abandoned:  "a model call was given up",
	journal.Crashed:    "a model call was lost with its process, so all that was reserved for it counts as spent",
	journal.Outgrew:    "the reply outgrew its share of the limit, and is asked for again",
	journal.CapRefused: "the model refused the limit's cap on its reply as too high, and is asked again",
}

func describeSummary(b *journal.ModelSummarised) line {
	switch {
	case b.Account && b.Error != "":
		return aside(b.Model + " gave no account of where the run stands: " + b.Error)
	case b.Account:
		return aside(b.Model + " gave an account of where the run stands (" + CostOf(b.Usage) + ")")
	case b.Error != "":
		return warning(b.Model + " wrote no summary, so a list stands in: " + b.Error)
	}
	return aside(b.Model + " wrote a summary (" + CostOf(b.Usage) + ")")
}
