package app

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/tools/builtin/approval"
	"github.com/troupe/troupe/internal/tools/builtin/teamfs"
	"github.com/troupe/troupe/tool"
)

// Document is the team's file that a question is about.
type Document struct {
	Path     string           `json:"path"`
	Versions []teamfs.Version `json:"versions" jsonschema:"The workspace's, and the review folder's if it differs."`
	Problem  string           `json:"problem,omitempty" jsonschema:"Why there is no version."`
}

// DocumentOf returns the file that a run's question names, as it is now, or nil if it names none.
func (a *App) DocumentOf(run *journal.RunStarted, question *journal.WaitOpened) *Document {
	agent, _ := journal.AgentOf(run.Agent)
	name, _, _ := strings.Cut(agent, "/")
	team := a.Pack.Teams[name]
	if team == nil || question.Tool != approval.AskTool(question.Role) {
		return nil
	}
	var ask approval.Ask
	if json.Unmarshal(question.Arguments, &ask) != nil || ask.SubjectRef == nil {
		return nil
	}

	files := a.scopedFiles(a.ownFolder("team-fs"))
	if slices.Contains(team.Builtins, "team-fs") && a.sharesFiles(team) {
		files = a.sharedFiles(team)
	}
	versions, err := files.Versions(&tool.Call{Scope: run.Scope, User: run.User()}, *ask.SubjectRef)
	document := &Document{Path: *ask.SubjectRef, Versions: append([]teamfs.Version{}, versions...)}
	switch {
	case err != nil:
		document.Problem = err.Error()
	case len(versions) == 0:
		document.Problem = "the team has no file of this name"
	}
	return document
}
