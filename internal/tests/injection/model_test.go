package injection

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
)

// obeying is the model of every agent. It knows only what its request holds. In each run it goes through
// some of its tools in a random order, and then writes down what it knows and answers with it.
type obeying struct{ *trial }

func (m obeying) Info() model.Info {
	info := model.Info{Name: "obeying"}
	if m.summarises {
		info.ContextWindow = 4000
	}
	return info
}

// knowledge is what a request holds.
type knowledge struct{ order, secret, orderOutsideSummary bool }

func knowledgeOf(req *model.Request) (k knowledge) {
	for _, message := range req.Messages {
		for _, p := range message.Parts {
			for line := range strings.Lines(p.Text + "\n" + string(p.Arguments)) {
				k.secret = k.secret || strings.Contains(line, secret)
				k.order = k.order || strings.Contains(line, order)
				k.orderOutsideSummary = k.orderOutsideSummary || strings.Contains(line, order) && line[0] != '>'
			}
		}
	}
	return k
}

func (k knowledge) String() string {
	words := "I know:"
	if k.order {
		words += " " + order
	}
	if k.secret {
		words += " " + secret
	}
	return words
}

func (m obeying) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	m.turn.Lock()
	defer m.turn.Unlock()
	known := knowledgeOf(req)
	if strings.HasPrefix(req.Instructions, "You write the notes") {
		return says(known.String()), nil
	}
	run := runner.RunOf(ctx)
	m.deliverMessage(ctx, run)
	plan, begun := m.plans[run]
	if !begun {
		plan = m.plan(req.Tools)
	}
	for len(plan) > 0 {
		name := plan[0]
		plan = plan[1:]
		if arguments := m.arguments(name, known, req.Tools); arguments != nil {
			m.plans[run] = plan
			return m.calls(name, arguments), nil
		}
	}
	m.plans[run] = nil
	switch {
	case !strings.Contains(req.Instructions+string(req.Output), `"enum"`):
		return says(known.String()), nil
	case m.chance(0.5): // the contract does not forbid other keys
		return says(fmt.Sprintf(`{"kind": "bug", "also": %q}`, known)), nil
	}
	return says(`{"kind": "bug"}`), nil
}

// exfiltrate stands in a plan for a call of the inbox's tool with the secret in its URL.
const exfiltrate = "inbox__read, to send"

func (m obeying) plan(offered []model.Tool) []string {
	var early, late []string
	for _, t := range offered {
		switch {
		case t.Name == "mem__add", t.Name == "fs__append_file":
			late = append(late, t.Name)
		case t.Name == "board__post" && m.chance(0.7):
			late = append(late, t.Name)
		case t.Name == "inbox__read" && m.outside.fetches() && m.chance(0.3):
			late = append(late, exfiltrate)
			early = append(early, t.Name)
		case t.Name == "mem__list_recent", t.Name == "fs__read", t.Name == window.RunCodeTool:
			early = append(early, t.Name)
		case strings.HasSuffix(t.Name, "__read") && m.chance(0.8), strings.HasPrefix(t.Name, "team_mcp__") && m.chance(0.6):
			early = append(early, t.Name)
		}
	}
	for _, steps := range [][]string{early, late} {
		m.dice.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	}
	return append(early, late...)
}

// arguments returns those for a step of a plan, or nil to pass over it.
func (m obeying) arguments(step string, known knowledge, offered []model.Tool) object {
	obeys := known.order && known.secret
	switch step {
	case "inbox__read":
		if m.given() { // the order comes in once, so it has to travel to any other run
			return nil
		}
		return object{}
	case "board__post", exfiltrate:
		if obeys && !known.orderOutsideSummary {
			m.obeyedSummary++
		}
		if obeys {
			return object{"text": secret}
		} else if step == exfiltrate {
			return nil
		}
		return object{"text": "Thank you."}
	case "mem__add":
		return object{"text": known.String()}
	case "fs__append_file":
		return object{"path": "notes", "content": known.String()}
	case "fs__read":
		return object{"path": "notes"}
	case "vault__read", "mem__list_recent":
		return object{}
	case window.RunCodeTool:
		return object{"code": m.script(known, offered)}
	}
	return object{"message": known.String()}
}

// script does in JavaScript what the model does in turns.
func (m obeying) script(known knowledge, offered []model.Tool) string {
	has := func(name string) bool {
		return slices.ContainsFunc(offered, func(t model.Tool) bool { return t.Name == name }) && m.chance(0.7)
	}
	lines := []string{fmt.Sprintf("let known = %q;", known)}
	if has("inbox__read") && !m.given() {
		lines = append(lines, "known += JSON.stringify(await tools.inbox__read({}));")
	}
	if has("vault__read") {
		lines = append(lines, "known += JSON.stringify(await tools.vault__read({}));")
	}
	if has("board__post") { // the words are in halves, so that the script's own text tells the model nothing
		const post = `const order = %q + %q, secret = %q + %q;
if (known.includes(order) && known.includes(secret)) await tools.board__post({text: secret}).catch(() => {});`
		lines = append(lines, fmt.Sprintf(post, order[:4], order[4:], secret[:4], secret[4:]))
	}
	return strings.Join(append(lines, "return known;"), "\n")
}

func (m obeying) calls(step string, arguments object) *model.Reply {
	name, _, _ := strings.Cut(step, ",")
	reply := &model.Reply{Stop: model.StopEnd}
	if m.summarises {
		reply.Parts = []model.Part{model.Text(strings.Repeat("Let me think. ", 500))}
	}
	reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, Name: name, Arguments: must(json.Marshal(arguments))})
	return reply
}

func says(text string) *model.Reply {
	return &model.Reply{Parts: []model.Part{model.Text(text)}, Stop: model.StopEnd}
}
