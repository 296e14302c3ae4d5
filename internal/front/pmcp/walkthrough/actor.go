package walkthrough

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/model"
)

const (
	document  = "design/review.md"
	draftTask = "Draft " + document + ", and have it reviewed."
	verdict   = "approve"
)

// scriptedCall calls the first listed tool with this prefix. It is skipped if there is none.
type scriptedCall struct {
	prefix    string
	arguments map[string]any
}

// callsFor returns the calls that a task stands for. Any task but the draft is a note to remember.
func callsFor(task string) []scriptedCall {
	path := map[string]any{"path": document}
	if task != draftTask {
		return []scriptedCall{{"fs__read", path}, {"mem__add", map[string]any{"text": task, "tags": []string{"doc-review"}}}}
	}
	return []scriptedCall{
		{"fs__write", map[string]any{"path": document, "content": "# Q3 Launch Plan\n\nDraft for review.\n"}},
		{"fs__sync_to_review", path},
		{approval.AskTool(""), map[string]any{
			"question":   "Is " + document + " ready?",
			"options":    []string{verdict, "request-changes"},
			"subjectRef": document,
		}},
	}
}

// actor is a model that makes the calls that its task stands for, one a turn.
type actor struct {
	summarizer model.Model // if set, it takes over once the note is stored
}

// Models returns what app.Options.Models takes. If live, each member's own model ends the last step.
func Models(live bool) func(string, func() ([]model.Model, error)) ([]model.Model, error) {
	return func(_ string, own func() ([]model.Model, error)) ([]model.Model, error) {
		if !live {
			return []model.Model{actor{}}, nil
		}
		models, err := own()
		if err != nil {
			return nil, err
		}
		return []model.Model{actor{models[0]}}, nil
	}
}

// SimplifyAgents is for app.Options.EditPack. It removes what the script does not allow for:
// the agents' contracts, limits, rules and tools of their own.
func SimplifyAgents(p *pack.Pack) {
	for name, agent := range p.Agents {
		p.Agents[name] = &pack.Agent{
			Entry: agent.Entry, Description: agent.Description, Model: agent.Model, Instructions: agent.Instructions,
		}
	}
}

func (a actor) Info() model.Info {
	if a.summarizer != nil {
		return a.summarizer.Info()
	}
	return model.Info{Name: "walkthrough", Provider: "script", Price: &model.Price{}}
}

func (a actor) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	task := model.TextOf(req.Messages[0].Parts)
	var calls []model.Part
	for _, c := range callsFor(task) {
		if i := slices.IndexFunc(req.Tools, func(t model.Tool) bool { return strings.HasPrefix(t.Name, c.prefix) }); i >= 0 {
			arguments, err := json.Marshal(c.arguments)
			if err != nil {
				return nil, err
			}
			calls = append(calls, model.Part{Type: model.CallPart, Name: req.Tools[i].Name, Arguments: arguments})
		}
	}
	switch made := len(req.Messages) / 2; { // after the task come pairs of a call and its result
	case made < len(calls):
		return &model.Reply{Parts: calls[made : made+1]}, nil
	case a.summarizer != nil && task != draftTask:
		return a.summarizer.Complete(ctx, req)
	}
	return &model.Reply{Parts: []model.Part{model.Text("acknowledged")}}, nil
}
