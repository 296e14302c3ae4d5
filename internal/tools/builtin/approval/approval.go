// Package approval is the built-in approval-mcp server: a tool to ask each human role.
package approval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/text/naming"
	"github.com/troupe/troupe/tool"
)

// Role is a kind of person who can be asked.
type Role struct {
	Name        string
	Description string
}

// The statuses of a Record.
const (
	Pending  = "pending"
	Resolved = "resolved"
)

// Ask is a question with a closed set of answers.
type Ask struct {
	Question      string   `json:"question"`
	Options       []string `json:"options"`
	SubjectTaskID *string  `json:"subjectTaskId"`
	SubjectRef    *string  `json:"subjectRef"`
}

// Record is an approval in the form of PMCP's contract, and who resolved it.
type Record struct {
	ID         string `json:"id"`
	ApprovalID string `json:"approvalId"` // the same as ID
	Ask
	TargetRole string  `json:"targetRole"`
	TaskID     *string `json:"taskId"` // nil unless an MCP task stands behind it
	Status     string  `json:"status"`
	Verdict    *string `json:"verdict"`

	ResolvedBy string `json:"resolvedBy,omitempty"`
	Note       string `json:"note,omitempty"`
}

// NewRecord returns a pending approval.
func NewRecord(id, role string, ask Ask) Record {
	return Record{ID: id, ApprovalID: id, Ask: ask, TargetRole: role, Status: Pending}
}

// Resolve returns the approval with its verdict.
func (r Record) Resolve(verdict, by string) Record {
	r.Status, r.Verdict, r.ResolvedBy = Resolved, &verdict, by
	return r
}

const (
	maxAsk = 100_000 // bytes of a question, its options and its subjects

	askInput = `{"type":"object","properties":{"question":{"type":"string"},` +
		`"options":{"type":"array","items":{"type":"string"},"minItems":1,` +
		`"description":"the answers to choose from, with the one that approves first"},` +
		`"subjectTaskId":{"type":"string","description":"the task that this is about"},` +
		`"subjectRef":{"type":"string","description":"the file or other thing that this is about"}},"required":["question","options"]}`
)

// AskTools has one tool for each role. Two roles with one slug make its List fail.
func AskTools[Out any](roles []Role, readOnly bool, fn func(ctx context.Context, role string, ask Ask) (Out, error)) tool.Set {
	sets := make([]tool.Set, len(roles))
	for i, role := range roles {
		sets[i] = tool.Func(tool.Spec{
			Name:        AskTool(role.Name),
			Description: strings.TrimSpace(fmt.Sprintf("Ask a person in the role %s to decide. %s", role.Name, role.Description)),
			Input:       []byte(askInput),
			ReadOnly:    readOnly,
		}, func(ctx context.Context, ask Ask) (none Out, err error) {
			if len(tool.CallOf(ctx).Arguments) > maxAsk {
				return none, fmt.Errorf("invalid arguments: a question holds at most %d bytes: name a file in subjectRef", maxAsk)
			}
			if strings.TrimSpace(ask.Question) == "" {
				return none, errors.New("invalid arguments: question must be non-empty")
			}
			return fn(ctx, role.Name, ask)
		})
	}
	return tool.Join(sets...)
}

// AskTool returns the name of the tool that asks a role.
func AskTool(role string) string { return "team_approval__ask_" + naming.Slug(role) }

// Allows returns an error if a decision is not among the options.
func (a Ask) Allows(decision string) error {
	if slices.Contains(a.Options, decision) {
		return nil
	}
	quoted := make([]string, len(a.Options))
	for i, option := range a.Options {
		quoted[i] = fmt.Sprintf("%q", option)
	}
	return fmt.Errorf("decision '%.200s' is not in the option set [%s]", decision, strings.Join(quoted, ", "))
}

const questionKey = "verdict"

// Members returns the tools of a team's own agents. An ask parks the run, and its
// result is the resolved Record. Nothing here can resolve one. Asking changes nothing,
// so a read-only agent may ask, and an ask needs no approval.
func Members(roles []Role) tool.Set {
	return AskTools(roles, true, func(ctx context.Context, role string, ask Ask) (any, error) {
		resume := tool.CallOf(ctx).Resume
		if resume != nil {
			return verdict(role, ask, resume.Answers[questionKey])
		}
		question := tool.Question{Key: questionKey, Role: role, Options: ask.Options, Message: ask.message()}
		return &tool.Result{Pending: &tool.Pending{Questions: []tool.Question{question}, Repeatable: true}}, nil
	})
}

func (a Ask) message() string {
	message := a.Question
	for _, subject := range []*string{a.SubjectRef, a.SubjectTaskID} {
		if subject != nil && *subject != "" {
			message += "\nAbout: " + *subject
		}
	}
	return message
}

func verdict(role string, ask Ask, answer tool.Answer) (Record, error) {
	if !answer.Accepted {
		return Record{}, fmt.Errorf("the %s did not approve: %s", role, cmp.Or(answer.Note, "no reason was given"))
	}
	decision := ask.Options[0]
	if len(answer.Content) > 0 {
		if err := json.Unmarshal(answer.Content, &decision); err != nil {
			return Record{}, fmt.Errorf("the %s's answer is not one of the options: %w", role, err)
		}
	}
	record := NewRecord(answer.ID, role, ask).Resolve(decision, answer.By)
	record.Note = answer.Note
	return record, ask.Allows(decision)
}
