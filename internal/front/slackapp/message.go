package slackapp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/slackutilsx"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/terminal"
)

// Slack's limits, a little short. It counts characters, of which there are never more than bytes.
const (
	maxSectionBytes = 2900
	maxLabelBytes   = 30 // a button takes 75, but may show only this many
	maxOptions      = 20
)

const (
	consoleAction = "console"
	cannotShow    = "It cannot be shown whole in Slack. Decide it in the console, or with troupe approvals."
)

// choice is a button that decides.
type choice struct {
	action, label string
	style         slack.Style
	decision      service.Decision
}

// choicesOf returns what may be done in Slack. What cannot be shown whole can only be denied.
func choicesOf(w service.Wait) []choice {
	deny := choice{"deny", "Deny", slack.StyleDanger, service.Decision{}}
	switch {
	case !fits(w):
		return []choice{deny}
	case len(w.Options) == 0:
		return []choice{{"approve", "Approve", slack.StylePrimary, service.Decision{Approve: true}}, deny}
	}
	var choices []choice
	for i, option := range w.Options {
		content, _ := plainjson.Marshal(option) // a string always encodes
		decision := service.Decision{Approve: true, Content: content}
		choices = append(choices, choice{action: fmt.Sprintf("option-%d", i), label: option, decision: decision})
	}
	return choices
}

func fits(w service.Wait) bool {
	tooLong := func(text string) bool { return len(literal(text)) > maxSectionBytes }
	badLabel := func(label string) bool { return strings.TrimSpace(label) == "" || len(literal(label)) > maxLabelBytes }
	return w.Kind == journal.Approval && w.Schema == nil && w.URL == "" && len(w.Options) <= maxOptions &&
		!slices.ContainsFunc(paragraphs(w), tooLong) && !slices.ContainsFunc(w.Options, badLabel)
}

// paragraphs is all that an approver must see.
func paragraphs(w service.Wait) []string {
	if !w.Gates() {
		return []string{fmt.Sprintf("%s asks %s:", w.Agent, service.Decider(w)), cmp.Or(strings.TrimSpace(w.Message), "(nothing)")}
	}
	arguments := string(w.Arguments)
	var indented bytes.Buffer
	if len(arguments) <= maxSectionBytes && json.Indent(&indented, w.Arguments, "", "  ") == nil {
		if len(literal(indented.String())) <= maxSectionBytes {
			arguments = indented.String()
		}
	}
	heading := fmt.Sprintf("%s needs an approval from %s (%s) to call %s", w.Agent, service.Decider(w), w.Reason, w.Tool)
	return []string{heading, cmp.Or(arguments, "{}")}
}

func outcomeOf(w service.Wait, answer *journal.WaitClosed) string {
	answer = cmp.Or(answer, &journal.WaitClosed{Decision: journal.Withdrawn})
	by := cmp.Or(answer.By, "someone")
	if answer.Note != "" {
		by += ": " + clip.Line(answer.Note, 300)
	}
	switch answer.Decision {
	case journal.Approve:
		if len(w.Options) > 0 {
			return fmt.Sprintf("%s was chosen by %s", answer.Content, by)
		}
		return "Approved by " + by
	case journal.Edit:
		return fmt.Sprintf("Changed and approved by %s\n%s", by, answer.Arguments)
	case journal.Deny:
		return "Denied by " + by
	case journal.Expired:
		return "Timed out: nobody decided."
	}
	return "Withdrawn: the run no longer waits for it."
}

// asking is the message of an open approval.
func (a *App) asking(w service.Wait) slack.MsgOption {
	blocks := describe(w)
	if !fits(w) {
		blocks = append(blocks, section(cannotShow))
	}
	var buttons []slack.BlockElement
	for _, c := range choicesOf(w) {
		buttons = append(buttons, slack.NewButtonBlockElement(c.action, w.ID, plain(c.label)).WithStyle(c.style))
	}
	if base := strings.TrimRight(a.config.ConsoleURL, "/"); base != "" {
		link := slack.NewButtonBlockElement(consoleAction, w.ID, plain("Open in the console"))
		buttons = append(buttons, link.WithURL(base+"/#/inbox/"+url.PathEscape(w.ID)))
	}
	return compose("An approval is waiting", append(blocks, slack.NewActionBlock("", buttons...))...)
}

// settled is the message of an approval that is no longer open.
func settled(w service.Wait, outcome string) slack.MsgOption {
	return compose("An approval is closed", append(describe(w), section(outcome))...)
}

// bare is a message with nothing from a run in it.
func bare(id, text string) slack.MsgOption {
	return compose("An approval", section("Approval "+id+". "+text))
}

func describe(w service.Wait) (blocks []slack.Block) {
	for _, paragraph := range paragraphs(w) {
		blocks = append(blocks, section(paragraph))
	}
	facts := "Approval " + w.ID + " of run " + w.Root
	if w.Owner != "" {
		facts += ", for " + w.Owner
	}
	if !w.Deadline.IsZero() {
		facts += ", until " + w.Deadline.UTC().Format("2006-01-02 15:04 MST")
	}
	return append(blocks, slack.NewContextBlock("", plain(facts)))
}

// compose takes a title that is one of our own phrases, since Slack looks for mentions and links in it.
func compose(title string, blocks ...slack.Block) slack.MsgOption {
	return slack.MsgOptionCompose(
		slack.MsgOptionText(title, true),
		slack.MsgOptionBlocks(blocks...),
		slack.MsgOptionDisableLinkUnfurl(),
		slack.MsgOptionDisableMediaUnfurl(),
	)
}

func section(text string) slack.Block { return slack.NewSectionBlock(plain(text), nil, nil) }

// plain is the only way for text into a block. Slack finds no markup, mention, link or emoji in it.
func plain(text string) *slack.TextBlockObject {
	text = literal(text)
	if len(text) > maxSectionBytes {
		text = clip.Bytes(text, maxSectionBytes) + " … (truncated)"
	}
	return slack.NewTextBlockObject(slack.PlainTextType, text, false, false)
}

// literal escapes Slack's three control characters, and spells out those that a reader would not see.
// It stops reading where no section could hold the result.
func literal(text string) string {
	var visible strings.Builder
	for _, r := range terminal.Safe(text[:min(len(text), 4*maxSectionBytes)]) {
		if unicode.Is(unicode.Cf, r) {
			fmt.Fprintf(&visible, `\u%04x`, r)
		} else {
			visible.WriteRune(r)
		}
	}
	return slackutilsx.EscapeMessage(visible.String())
}
