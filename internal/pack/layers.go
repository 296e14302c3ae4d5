package pack

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/frontmatter"
	"github.com/troupe/troupe/internal/text/suggest"
)

// namedFile is a file whose name, less its extension, names an agent or a station.
type namedFile struct{ name, path string }

// list returns the files in a folder of the pack that have one of the extensions.
func (l *loader) list(folder string, extensions ...string) (files []namedFile) {
	entries, err := os.ReadDir(l.shown(folder))
	if errors.Is(err, fs.ErrPermission) {
		l.problems.Add(Position{File: l.shown(folder)}, "permission denied")
	}
	for _, e := range entries {
		ext := filepath.Ext(e.Name())
		if !e.IsDir() && e.Name()[0] != '.' && slices.Contains(extensions, strings.ToLower(ext)) {
			files = append(files, namedFile{strings.TrimSuffix(e.Name(), ext), l.shown(filepath.Join(folder, e.Name()))})
		}
	}
	return files
}

// readStation picks the station from the listing of env/, so that no name leads outside it.
func (l *loader) readStation() *node {
	if l.Station == "" {
		return nil
	}
	var stations []string
	for _, f := range l.list("env", ".yaml", ".yml") {
		if f.name == l.Station {
			return l.parse(f.path)
		}
		stations = append(stations, f.name)
	}
	have := "the pack has none"
	if stations != nil {
		have = "the pack has " + strings.Join(stations, ", ")
	}
	l.problems.Add(Position{File: l.shown("env")}, "unknown station %q; %s", l.Station, have)
	return nil
}

// checkStation finds entries that were meant to change one of the pack's, but miss its name.
// As new entries they would leave that one as it is, without the station's limits or rules.
func (l *loader) checkStation(root, station *node) {
	const maxComparisons = 100_000 // of names, in one section
	for section, defining := range map[string][]string{
		"models": {"provider"}, "servers": {"command", "url", "builtin"}, "agents": {"instructions", "prompt"},
		"teams": {"entry", "steps"}, "users": {"token"},
	} {
		ours, theirs := root.Get(section), station.Get(section)
		if ours == nil || theirs == nil || len(ours.Fields)*len(theirs.Fields) > maxComparisons {
			continue
		}
		var known []string
		for _, f := range ours.Fields {
			known = append(known, f.Key)
		}
		theirs.Fields = slices.DeleteFunc(theirs.Fields, func(f strictyaml.Field) bool {
			has := func(key string) bool { return f.Value.Get(key) != nil }
			if slices.Contains(known, f.Key) || slices.ContainsFunc(defining, has) {
				return false
			}
			near, missed := suggest.Nearest(f.Key, known)
			if missed {
				l.problems.Add(f.Position, "the pack has no %q under %s to change; did you mean %q? A new one needs %s",
					f.Key, section, near, strings.Join(defining, " or "))
			}
			return missed
		})
	}
}

// addAgentFiles puts the agents of agents/ under the key agents.
func (l *loader) addAgentFiles(root *node) {
	files := l.list("agents", ".yaml", ".yml", ".md")
	if len(files) > 0 && root.Get("agents").Is(strictyaml.Null) {
		root.Set("agents", strictyaml.NewMap(root.Position))
	}
	agents := root.Get("agents")
	for _, f := range files {
		if strings.EqualFold(f.name, "README") || !agents.Is(strictyaml.Map) {
			continue
		}
		agent := l.readAgent(f.path)
		if agent == nil {
			continue
		}
		misnamed := &l.problems
		if isMarkdown(f.path) {
			l.fromSubagent(agent, root)
			misnamed = &l.Warnings // Claude Code lets the two differ
		}
		if name := agent.Take("name"); name != nil && name.Text != f.name {
			misnamed.Add(name.Position,
				"an agent takes its name from its file, so this one is %q; remove name or rename the file", f.name)
		}
		if other := agents.Get(f.name); other != nil {
			l.problems.Add(agent.Position, "the agent %q is also defined at %s", f.name, other.Position)
			continue
		}
		agents.Set(f.name, agent)
	}
}

func isMarkdown(path string) bool { return strings.EqualFold(filepath.Ext(path), ".md") }

func (l *loader) readAgent(path string) *node {
	if !isMarkdown(path) {
		return l.parse(path)
	}
	text, problems := l.text(path)
	front, body, ok := frontmatter.Split(text)
	if !ok {
		problems.Add(Position{File: path, Line: 1, Column: 1}, "the front matter has no closing --- line")
	}
	if problems != nil {
		return l.keep(nil, problems)
	}
	agent := l.keepMap(parseFrontMatter(path, front))
	body = strings.TrimSpace(body)
	if agent == nil || body == "" {
		return agent
	}
	if n := agent.Get("instructions"); n != nil {
		l.problems.Add(n.Position, "the text below the front matter is the instructions; remove this key")
	}
	at := Position{File: path, Line: strings.Count(front, "\n") + 2, Column: 1}
	return agent.Set("instructions", &node{Kind: strictyaml.Scalar, Position: at, Text: body, Verbatim: true})
}
