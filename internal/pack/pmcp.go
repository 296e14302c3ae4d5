package pack

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/pack/pmcp"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/textfile"
)

// fromPMCP returns the tree of a PMCP package, as a troupe.yaml would give it.
func (l *loader) fromPMCP(file *node) *node {
	t := pmcp.Translate(file, pmcp.Loader{
		Getenv:          l.Getenv,
		Providers:       provider.Names(),
		RemoteProviders: remoteProviders(),
		Folders:         slices.Compact([]string{cmp.Or(l.dataDir, l.shownDir), l.shownDir}),
		Resolve:         l.resolver,
		ReadFile:        l.parse,
		ReadBytes:       l.parseResolved,
	})
	l.Main, l.memberIDs = t.Main, t.MemberIDs
	l.env.secretNames = append(l.env.secretNames, t.Secrets...)
	l.problems = append(l.problems, t.Problems...)
	l.Warnings = append(l.Warnings, t.Warnings...)
	l.unreadable = l.unreadable || t.Incomplete
	return t.Root
}

// parseResolved is parse for what a Resolver returned.
func (l *loader) parseResolved(path string, data []byte) *node {
	var problems Problems
	if len(data) > maxFileBytes {
		problems.Add(Position{File: path}, "what the resolver gave passes the limit of %d bytes", maxFileBytes)
		return l.keep(nil, problems)
	}
	text, err := textfile.DecodeConfig(data)
	if err != nil {
		problems.Add(Position{File: path}, "%v", err)
		return l.keep(nil, problems)
	}
	l.count(path, text)
	return l.keepMap(strictyaml.ParseNamed(path, text))
}
