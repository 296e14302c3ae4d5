// Package pmcp reads PMCP's agent and team packages.
//
// A package is translated to the tree that a troupe.yaml would give, with the package's own
// positions. From there it is loaded like any pack.
package pmcp

import (
	"cmp"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
)

type (
	node     = strictyaml.Node
	position = strictyaml.Position
	text     = strictyaml.Text
)

// Loader is what a translation needs of the pack's loader.
type Loader struct {
	Getenv func(name string) string
	// Providers are all that an alias may name, and RemoteProviders those that need a model's name.
	Providers, RemoteProviders []string

	// Folders are where a team's members are looked for, in order, unless Resolve is set.
	Folders []string
	Resolve func(name, version string) ([]byte, error)
	// ReadFile and ReadBytes parse a member's package. They report its problems themselves, and then return nil.
	ReadFile  func(path string) *strictyaml.Node
	ReadBytes func(path string, data []byte) *strictyaml.Node
}

// Translation is a package as a pack.
type Translation struct {
	Root       *strictyaml.Node
	Main       string            // the package's agent or team
	MemberIDs  map[string]string // a team's references, such as reviewer@^1, by agent
	Secrets    []string          // the variables that fill secret slots
	Problems   strictyaml.Problems
	Warnings   strictyaml.Problems
	Incomplete bool // some package could not be read, so Root lacks its entries
}

type translator struct {
	Loader
	Translation
}

// Is reports whether a file is a PMCP package.
func Is(file *strictyaml.Node) bool {
	isJSON := strings.HasSuffix(strings.ToLower(file.Position.File), ".json")
	isPack := cmp.Or(file.Get("agents"), file.Get("models")) != nil
	isAgent := cmp.Or(file.Get("llm"), file.Get("instructions")) != nil
	return isJSON && !isPack && (isAgent || isTeam(file))
}

func isTeam(file *node) bool { return cmp.Or(file.Get("entry_point"), file.Get("members")) != nil }

// Translate turns a package, and the packages of its members, into a pack.
func Translate(file *strictyaml.Node, loader Loader) Translation {
	t := &translator{Loader: loader}
	t.Root = strictyaml.NewMap(file.Position)
	for _, section := range []string{"models", "servers", "agents", "teams"} {
		t.Root.Set(section, strictyaml.NewMap(file.Position))
	}
	var agent agentPackage
	switch {
	case isTeam(file):
		t.addTeam(file)
	case t.decode(file, &agent):
		t.Main = agent.Name.Value
		t.addAgent(&agent, t.Main)
	}
	t.Root.Walk(func(n *node) { n.Verbatim = true }) // PMCP has no placeholders
	return t.Translation
}

// decode ignores unknown keys, as PMCP does.
func (t *translator) decode(file *node, target any) bool {
	d := strictyaml.Decoder{Unknown: func(strictyaml.Field) {}}
	d.Decode(file, target)
	if v := file.Get("version"); !v.Absent() && !isVersion(v.Text) {
		d.Problems.Add(v.Position, "version must be like 1.0.0")
	}
	t.Problems = append(t.Problems, d.Problems...)
	t.Incomplete = t.Incomplete || d.Problems != nil
	return d.Problems == nil
}
