package replay

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Difference is one way in which a run is not what its test says.
type Difference struct {
	Line    int    `json:"line,omitempty"` // in the test's file
	Message string `json:"message"`
	Want    string `json:"want,omitempty"`
	Got     string `json:"got,omitempty"`
}

// differ returns a Difference, with want and got cut down to where they first differ.
func differ(at strictyaml.Position, message, want, got string) *Difference {
	same := 0
	for same < min(len(want), len(got)) && want[same] == got[same] {
		same++
	}
	return &Difference{at.Line, message, excerpt(want, same), excerpt(got, same)}
}

// excerpt returns some of text on one line, including the byte at the given offset.
func excerpt(text string, at int) string {
	const width, lead = 160, 40
	from := 0
	if len(text) > width && at > width-lead {
		from = at - lead
	}
	to := min(len(text), from+width)
	for from > 0 && !utf8.RuneStart(text[from]) {
		from--
	}
	for to < len(text) && !utf8.RuneStart(text[to]) {
		to++
	}
	short := strings.NewReplacer("\n", `\n`, "\r", `\r`, "\t", `\t`).Replace(text[from:to])
	if from > 0 {
		short = "…" + short
	}
	if to < len(text) {
		short += "…"
	}
	return short
}

func (d *Difference) within(format string, args ...any) *Difference {
	if d != nil {
		d.Message = fmt.Sprintf(format, args...) + ": " + d.Message
	}
	return d
}

// firstDifference compares a test with the recording of its replay. Expect judges how the last run ended.
func firstDifference(was, now *Test) *Difference {
	for i, run := range append(slices.Clone(now.Earlier), &now.Run) {
		if i == len(was.Earlier) {
			return compareTurns(was.played(), run)
		}
		if d := compareRuns(was.Earlier[i], run); d != nil {
			return d.within("earlier run %d", i+1)
		}
	}
	return &Difference{Line: was.Earlier[len(now.Earlier)].Position.Line, Message: "an earlier run must end before the next can start"}
}

func compareRuns(was, now *Run) *Difference {
	if d := compareTurns(was, now); d != nil {
		return d
	}
	if was.status() != now.result.Status {
		return differ(was.Position, "the run now ends otherwise", string(was.status()), now.ending())
	}
	return nil
}

func compareTurns(was, now *Run) *Difference {
	for i, turn := range was.Turns {
		if i == len(now.Turns) {
			message := "the run now stops before this turn"
			if limit := now.result.Limit; limit != "" {
				message = "the limit on " + limit + " is no longer met"
			}
			return differ(turn.Position, message, turn.String(), now.ending()).within("turn %d", i+1)
		}
		if was.Status == journal.Cancelled && i == len(was.Turns)-1 {
			return compareCancelled(turn, now.Turns[i]).within("turn %d", i+1)
		}
		if d := compareTurn(turn, now.Turns[i], now); d != nil {
			return d.within("turn %d", i+1)
		}
	}
	n := len(was.Turns)
	switch {
	case len(now.Turns) == n:
		return nil
	case n == 0:
		return differ(was.Position, "the run needs a reply, and the test has no turns: add some, or use --live-model", "", "")
	}
	last := was.Turns[n-1]
	atLastTurn := func(message, want, got string) *Difference {
		return differ(last.Position, message, want, got).within("turn %d", n)
	}
	switch {
	case now.Turns[n-1].rejected != "":
		return atLastTurn("the answer no longer meets the contract", last.String(), now.Turns[n-1].rejected)
	case len(last.Calls) > 0 && was.status() == journal.Completed:
		return atLastTurn("the run needs a reply after these calls, and the test has none: add a turn", "", "")
	}
	return atLastTurn("the run now goes on after its last turn", string(was.status()), now.Turns[n].String())
}

func compareTurn(was, now *Turn, run *Run) *Difference {
	if now.Stop == model.StopLength && was.Stop != model.StopLength {
		want := fmt.Sprintf("a reply of %d tokens", was.Usage.OutputTokens)
		return differ(was.Position, "the limit on output_tokens is no longer met", want, "it is cut short")
	}
	// Only a program can reply otherwise than was recorded.
	if run.Pinned != nil && !slices.EqualFunc(was.Calls, now.Calls, sameCall) {
		return differ(was.Position, "the script now makes other calls", was.String(), now.String())
	}
	if !slices.EqualFunc(was.Calls, now.Calls, func(a, b *Call) bool { return a.Tool == b.Tool }) {
		return differ(was.Position, "the steps now go otherwise", was.String(), now.String())
	}
	for i, c := range was.Calls {
		if d := compareCall(c, now.Calls[i], run); d != nil {
			return d.within("%s", c.Tool)
		}
	}
	return nil
}

// sameCall ignores arguments that the test or the recording leaves out.
func sameCall(was, now *Call) bool {
	return was.Tool == now.Tool && (was.Arguments == nil || now.Arguments == nil || was.Arguments.equals(now.Arguments))
}

// compareCancelled looks only at what let the calls of a cancelled turn through, since how far
// they then got was a matter of timing.
func compareCancelled(was, now *Turn) *Difference {
	for i, c := range was.Calls[:min(len(was.Calls), len(now.Calls))] {
		if c.Approval == nil && (c.refused() || c.outcome() == pending) {
			continue // the cancel may have come before the call was judged
		}
		played := now.Calls[i]
		d := compareApprovals(c, played)
		if played.Approval == nil && played.outcome() == refused {
			d = differ(c.Position, "the call is no longer allowed", "", played.describeOutcome())
		} else if d == nil && c.Run != nil && played.Run != nil {
			d = compareTurns(c.Run, played.Run)
		}
		if d != nil || c.Questions != nil { // a question may hold its call open, and the cancel then comes at once
			return d.within("%s", c.Tool)
		}
	}
	return nil
}

func compareApprovals(was, now *Call) *Difference {
	return compareDecisions(was.Position, was.Approval, now.Approval)
}

func compareDecisions(at strictyaml.Position, was, now *Decision) *Difference {
	changed := func(message string) *Difference { return differ(at, message, was.asked(), now.asked()) }
	switch {
	case was == nil && now == nil:
		return nil
	case now == nil:
		return changed("an approval is no longer asked")
	case was == nil:
		return changed("an approval is now asked")
	case was.Role != now.Role:
		return changed("another role is now asked")
	case was.Decision == journal.Expired && now.Decision != journal.Expired:
		return differ(at, "the approval no longer times out", "", "")
	}
	return compareDecisions(at, was.Then, now.Then)
}

func (c *Call) refused() bool { return c.outcome() == refused || c.outcome() == noSuchTool }

func (c *Call) deniedByRule() bool { return c.outcome() == denied && c.Approval == nil }

func compareCall(was, now *Call, run *Run) *Difference {
	changed := func(message string) *Difference {
		return differ(was.Position, message, was.describeOutcome(), now.describeOutcome())
	}
	wasRefused, approvals := was.refused(), compareApprovals(was, now)
	switch {
	case now.outcome() == refused && !wasRefused && !strings.Contains(was.Tool, policy.Separator):
		return changed("a call takes its tool's full name, as in SERVER__" + was.Tool)
	case now.outcome() == refused && !wasRefused, now.deniedByRule() && !was.deniedByRule():
		return changed("the call is no longer allowed")
	case now.outcome() != refused && wasRefused:
		return changed("the call is no longer refused")
	case now.outcome() == pending && was.outcome() != pending && run.result.Limit != "":
		return changed("the limit on " + run.result.Limit + " is no longer met")
	case approvals != nil:
		return approvals
	case was.Run != nil && now.Run != nil:
		return compareRuns(was.Run, now.Run)
	case now.Run != nil && was.Result != nil:
		return changed("a member's answer is not a result: write it as run: {turns: [ANSWER]}")
	case was.Run != nil || now.Run != nil || wasRefused != (now.outcome() == refused) || !wasRefused && was.outcome() != now.outcome():
		return changed("the call now ends otherwise")
	case len(was.Questions) != len(now.Questions):
		return differ(was.Position, "the server asks other questions", was.questions(), now.questions())
	case was.outcome() != returned || !now.started:
	case (was.Error == nil) != (now.Error == nil), !was.Varies && !sameResult(was, now):
		return changed("the server returns something else")
	}
	return nil
}

// sameResult compares texts that are JSON as JSON, and ignores what the test leaves out.
func sameResult(was, now *Call) bool {
	want, got := slices.Concat(was.Result, was.Error), slices.Concat(now.Result, now.Error)
	return (was.Structured == nil || was.Structured.equals(now.Structured)) && (len(want) == 0 || slices.EqualFunc(want, got, samePart))
}

func samePart(a, b model.Part) bool {
	return a.MIME == b.MIME && bytes.Equal(a.Data, b.Data) && (shown(a) == shown(b) || sameJSONText(a.Text, b.Text))
}

// shown returns a part's text as a model gets it, which is how the last release recorded an empty one.
func shown(p model.Part) string {
	text, _ := window.ContentOf(&tool.Result{Content: []model.Part{model.Text(p.Text)}})
	return text
}

func (t *Turn) String() string {
	if t.Failure != nil {
		return t.Failure.Message
	}
	var calls []string
	for _, c := range t.Calls {
		calls = append(calls, c.String())
	}
	return cmp.Or(strings.Join(calls, ", "), model.TextOf(t.Text))
}

func (c *Call) String() string {
	return strings.TrimSpace(c.Tool + " " + string(c.Arguments) + c.Malformed)
}

// describeOutcome says what came of a call.
func (c *Call) describeOutcome() string {
	if c.Run != nil {
		return "it starts a child run"
	}
	words := []string{string(c.outcome())}
	if c.outcome() == returned && c.Error != nil {
		words[0] = "error"
	}
	for _, p := range slices.Concat(c.Result, c.Error) {
		if p.Type == model.MediaPart {
			p.Text = fmt.Sprintf("[%s, %d bytes, %.4x]", p.MIME, len(p.Data), sha256.Sum256(p.Data))
		}
		words = append(words, p.Text)
	}
	if structured := string(c.Structured); structured != "" && !slices.Contains(words, structured) {
		words = append(words, structured)
	}
	if len(words) > 1 {
		words[0] += ":"
	}
	return strings.Join(words, " ")
}

func (c *Call) questions() string {
	var messages []string
	for _, q := range c.Questions {
		messages = append(messages, q.Message)
	}
	return fmt.Sprintf("%q", messages)
}

func (d *Decision) asked() string {
	switch {
	case d == nil:
		return "nobody is asked"
	case d.Role == "":
		return "the run's owner is asked"
	}
	return "the role " + d.Role + " is asked"
}

// ending says how a run that was just recorded ended.
func (r *Run) ending() string {
	switch result := r.result; {
	case result.Limit != "":
		return fmt.Sprintf("%s (%s)", result.Status, result.Limit)
	case result.Error != nil:
		return fmt.Sprintf("%s (%s): %s", result.Status, result.Error.Code, result.Error.Message)
	case len(result.Waiting) > 0:
		return fmt.Sprintf("%s for %s %s", result.Status, result.Waiting[0].Tool, result.Waiting[0].Arguments)
	default:
		return string(result.Status)
	}
}
