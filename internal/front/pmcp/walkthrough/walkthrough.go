// Package walkthrough takes a team through PMCP's document review, leaving out the steps
// whose server the team lacks.
//
// The members' own loops make their calls, from a scripted model. The reviewer's verdict
// and the dispatch come from outside, over MCP. Each line reports what a journal or a
// server said.
package walkthrough

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/pmcp/teamserve"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/model"
)

// Team is the pack of a team that has all four servers.
const Team = `version: 1
name: doc-review-team
models:
  offline: {provider: script, replies: [acknowledged]}
agents:
  drafter: {instructions: You draft documents and have them reviewed.}
  summarizer: {instructions: You summarize approved documents in one sentence.}
teams:
  doc-review-team:
    entry: drafter
    members: [drafter, summarizer]
    humans: [{role: reviewer, description: Approves documents.}]
    builtins: [team-fs, mem-mcp]
    limits: {depth: 3}
`

// director starts the runs, and reads what they did.
var director = service.User{Operator: true}

type play struct {
	service *service.Service
	team    *pack.Team
	servers *teamserve.Hosting
	print   func(string) error
}

// Play prints a line for each step. The service's agents must have their Models from this package.
func Play(ctx context.Context, svc *service.Service, team *pack.Team, servers *teamserve.Hosting, printLine func(string) error) error {
	p := play{svc, team, servers, printLine}
	drafter := cmp.Or(team.Lead, team.Members[0].Agent)
	note, err := p.draft(ctx, drafter)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(team.Members, func(m pack.Member) bool { return m.Agent != drafter }); i >= 0 {
		return p.dispatch(ctx, team.Members[i], note)
	}
	run, err := p.start(ctx, drafter, note)
	if err != nil {
		return err
	}
	return cmp.Or(p.narrate(ctx, run.ID, drafter), completed(run))
}

func (p play) step(n int, format string, args ...any) error {
	return p.print(fmt.Sprintf("[step %d] ", n) + fmt.Sprintf(format, args...))
}

func (p play) start(ctx context.Context, member, task string) (*service.Result, error) {
	return p.service.Run(ctx, director, service.Request{
		Agent: p.team.Name + "/" + member,
		Parts: []model.Part{model.Text(task)},
	})
}

// draft plays steps 1 to 4, and returns the note to remember.
func (p play) draft(ctx context.Context, drafter string) (string, error) {
	run, err := p.start(ctx, drafter, draftTask)
	if err == nil {
		err = p.narrate(ctx, run.ID, drafter)
	}
	if err != nil {
		return "", err
	}
	if len(run.Waiting) == 0 {
		return fmt.Sprintf("Drafted '%s'", document), completed(run)
	}
	asked := run.Waiting[0]
	if err := p.step(3, "%s asks the %s → %s", drafter, asked.Role, asked.ID); err != nil {
		return "", err
	}
	decision := map[string]string{"approvalId": asked.ID, "decision": verdict}
	resolved, err := p.call(ctx, teamserve.Approvals, "resolve_approval", decision)
	if err != nil {
		return "", err
	}
	var record approval.Record
	if err := json.Unmarshal([]byte(textOf(resolved)), &record); err != nil {
		return "", err
	}
	run, err = p.service.Drive(ctx, director, run.ID)
	if err != nil {
		return "", err
	}
	err = p.step(4, "%s verdict recorded → %q", record.TargetRole, *record.Verdict)
	return fmt.Sprintf("Approved '%s' (%s)", document, asked.ID), cmp.Or(err, completed(run))
}

// dispatch plays steps 5 to 7.
func (p play) dispatch(ctx context.Context, to pack.Member, note string) error {
	result, err := p.call(ctx, teamserve.Members, to.Tool(), map[string]string{"message": note})
	if err != nil {
		return err
	}
	related, _ := result.Meta[mcpwire.RelatedTaskKey].(map[string]any)
	id, _ := related["taskId"].(string)
	run, err := p.service.Result(ctx, director, id)
	if err != nil {
		return err
	}
	if err := cmp.Or(p.narrate(ctx, id, to.Agent), completed(run)); err != nil {
		return err
	}
	return p.step(7, `agent-facing dispatch → related-task {"taskId":%q}`, id)
}

func (p play) call(ctx context.Context, server, tool string, arguments any) (*mcp.CallToolResult, error) {
	result, err := p.servers.Client(server).CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err == nil && result.IsError {
		err = errors.New(textOf(result))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tool, err)
	}
	return result, nil
}

func textOf(result *mcp.CallToolResult) (text string) {
	for _, content := range result.Content {
		if part, ok := content.(*mcp.TextContent); ok {
			text += part.Text
		}
	}
	return text
}

// narrate prints the scripted calls that a member's journal has so far.
func (p play) narrate(ctx context.Context, run, member string) error {
	scripted := true
	return p.service.Events(ctx, director, run, 0, func(e journal.Event) error {
		call, ok := e.Body.(*journal.ToolFinished)
		if !ok || !scripted {
			return nil
		}
		result := strings.TrimSpace(model.TextOf(call.Content))
		switch {
		case call.IsError:
			return fmt.Errorf("%s: %s: %s", member, call.Tool, result)
		case call.Tool == "fs__write":
			return p.step(1, "%s writes %s → %s", member, document, result)
		case call.Tool == "fs__sync_to_review":
			return p.step(2, "%s publishes %s for review", member, document)
		case call.Tool == "fs__read":
			var file struct{ Size int }
			if err := json.Unmarshal([]byte(result), &file); err != nil {
				return err
			}
			return p.step(5, "%s reads %s (%d bytes)", member, document, file.Size)
		case call.Tool == "mem__add":
			scripted = false // any more calls are a real model's
			return p.step(6, "%s stores a memory of the approved doc", member)
		}
		return nil
	})
}

func completed(run *service.Result) error {
	switch {
	case run.Status == journal.Completed:
		return nil
	case run.Error != nil:
		return fmt.Errorf("%s did not finish: %s", run.Agent, run.Error.Message)
	}
	return fmt.Errorf("%s did not finish: run %s is %s", run.Agent, run.ID, run.Status)
}
