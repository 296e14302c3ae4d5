package pack

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/textfile"
)

type teamPackage struct {
	Name       Text      `json:"name" is:"required"`
	Version    Text      `json:"version" is:"required"`
	EntryPoint reference `json:"entry_point" is:"required"`
	Members    []struct {
		Agent reference `json:"agent" is:"required"`
	} `json:"members" is:"required"`
	HumanRoles []Human `json:"human_roles"`
	Limits     struct {
		Depth   *node `json:"max_team_depth" is:"required"`
		Tokens  *node `json:"max_team_total_tokens" is:"required"`
		Seconds *node `json:"max_team_wall_clock_seconds" is:"required"`
	} `json:"limits" is:"required"`
	BuiltInServers  []reference  `json:"built_in_servers"`
	FinalizerAgents []reference  `json:"finalizer_agents"`
	BudgetDefaults  []configSlot `json:"budget_defaults"`
	ConfigSlots     []configSlot `json:"config_slots"`
}

// reference names another package, by a range of versions or by a version and digest.
type reference struct {
	Position Position
	Kind     string `json:"kind" is:"required" oneof:"range pinned"`
	Name     string `json:"name" is:"required"`
	Range    string `json:"range"`
	Version  string `json:"version"`
	Digest   string `json:"digest"`

	versions versionRange
}

func (r *reference) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	d.Struct(n, r)
	var ok bool
	if r.versions, ok = parseRange(r.Range); r.Kind == "range" && !ok {
		d.Problems.Add(r.Position, "range must be like ^1.2, or >=1.0, <3")
	}
	if r.Kind == "pinned" && (!isVersion(r.Version) || !strings.HasPrefix(r.Digest, "sha256:")) {
		d.Problems.Add(r.Position, "a pinned reference needs a version like 1.0.0 and a digest that starts with sha256:")
	}
}

func (r *reference) id() string {
	if r.Kind == "pinned" {
		return r.Name + "@" + r.Version
	}
	return r.Name + "@" + r.versions.String()
}

func (l *loader) addPMCPTeam(root, file *node) {
	var t teamPackage
	if !l.decodePMCP(file, &t) {
		return
	}
	l.Main, l.memberIDs = t.Name.Value, map[string]string{}
	at := t.Name.Position
	members, humans, builtins := listAt(at), listAt(at), listAt(at)
	for _, m := range t.Members {
		members.Items = append(members.Items, l.addMember(root, m.Agent))
	}
	for _, h := range t.HumanRoles {
		humans.Items = append(humans.Items, textAt(h.Position, h.Role).Under("role").Set("description", textAt(h.Position, h.Description)))
	}
	for _, server := range t.BuiltInServers {
		builtins.Items = append(builtins.Items, textAt(server.Position, server.Name))
	}
	for _, finalizer := range t.FinalizerAgents {
		l.Warnings.Add(finalizer.Position, "finalizer agents are not run")
	}
	seconds := clamped(t.Limits.Seconds)
	limits := mapAt(at).Set("depth", t.Limits.Depth).Set("tokens", t.Limits.Tokens).Set("time", textAt(seconds.Position, seconds.Text+"s"))
	team := mapAt(at).Set("description", textAt(at, "Run the "+l.Main+" team.")).Set("entry", l.entryPoint(root, t.EntryPoint)).
		Set("members", members).Set("humans", humans).Set("builtins", builtins).Set("limits", limits)
	l.requireSlots(team, slices.Concat(t.BudgetDefaults, t.ConfigSlots))
	root.Get("teams").Set(l.Main, team)
}

// entryPoint prefers the member of the same name, whichever way each refers to it.
func (l *loader) entryPoint(root *node, ref reference) *node {
	if id, ok := l.memberIDs[ref.Name]; ok && id != ref.id() && l.memberIDs[Slug(ref.id())] == "" {
		l.findMember(ref) // it must meet this reference too
		return textAt(ref.Position, ref.Name)
	}
	return l.addMember(root, ref)
}

// addMember adds the agent that a reference resolves to, and returns its name.
func (l *loader) addMember(root *node, ref reference) *node {
	name := ref.Name
	if id, taken := l.memberIDs[name]; taken && id != ref.id() || name == l.Main {
		name = Slug(ref.id())
	}
	if l.memberIDs[name] != ref.id() {
		l.memberIDs[name] = ref.id()
		if a := l.findMember(ref); a != nil {
			l.addPMCPAgent(root, a, name)
		} else {
			l.unreadable = true
		}
	}
	return textAt(ref.Position, name)
}

func (l *loader) findMember(ref reference) *agentPackage {
	path, file, tried := l.readMember(ref)
	if path == "" {
		l.problems.Add(ref.Position, "agent package not found for reference: %s; %s", ref.Name, tried)
		return nil
	}
	a := new(agentPackage)
	if file == nil || !l.decodePMCP(file, a) {
		return nil
	}
	switch version := a.Version.Value; {
	case a.Name.Value != ref.Name:
		l.problems.Add(ref.Position, "%s holds the agent %q, not %q", path, a.Name.Value, ref.Name)
	case ref.Kind == "pinned" && version != ref.Version, ref.Kind == "range" && !ref.versions.allows(version):
		l.problems.Add(ref.Position, "%s has version %s, which does not meet %s", path, version, ref.id())
	case ref.Kind == "pinned" && digestOf(file) != ref.Digest:
		l.problems.Add(ref.Position, "%s is not the package that was pinned: its digest is %s", path, digestOf(file))
	}
	return a
}

func (l *loader) readMember(ref reference) (path string, file *node, tried string) {
	if ref.Name == "" || strings.ContainsAny(ref.Name, "/\\\x00") || strings.Contains(ref.Name, "..") {
		return "", nil, "a name cannot be a path"
	}
	if l.resolver != nil {
		return l.resolveMember(ref)
	}
	files := []string{ref.Name + ".json"}
	if ref.Kind == "pinned" {
		files = []string{ref.id() + ".json", files[0]}
	}
	var paths []string
	for _, dir := range slices.Compact([]string{cmp.Or(l.dataDir, l.shownDir), l.shownDir}) {
		for _, file := range files {
			path := filepath.Join(dir, file)
			if _, err := os.Stat(path); err == nil {
				return path, l.parse(path), ""
			}
			paths = append(paths, path)
		}
	}
	return "", nil, "there is no " + strings.Join(paths, " or ")
}

func (l *loader) resolveMember(ref reference) (path string, file *node, tried string) {
	data, err := l.resolver(ref.Name, strings.TrimPrefix(ref.id(), ref.Name+"@"))
	if len(data) > maxFileBytes {
		err = fmt.Errorf("what the resolver gave passes the limit of %d bytes", maxFileBytes)
	}
	var text string
	if err == nil {
		text, err = textfile.Decode(data)
	}
	if err != nil {
		return "", nil, err.Error()
	}
	path = ref.Name + ".json"
	l.count(path, text)
	return path, l.keepMap(strictyaml.ParseNamed(path, text)), ""
}

// digestOf is PMCP's: the SHA-256 of a package's known fields, in OLPC canonical JSON.
func digestOf(file *node) string {
	known := listAt(file.Position).Under("connectors").Set("budget_defaults", listAt(file.Position))
	keys, _ := strictyaml.Keys(reflect.TypeFor[agentPackage]())
	for _, key := range keys {
		if value := file.Get(key); !value.Absent() {
			known.Set(key, value)
		}
	}
	var b bytes.Buffer
	writeCanonical(&b, known)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(b.Bytes()))
}

func writeCanonical(b *bytes.Buffer, n *node) {
	switch {
	case n.Kind == strictyaml.List:
		b.WriteByte('[')
		for i, item := range n.Items {
			b.WriteString(","[:min(i, 1)])
			writeCanonical(b, item)
		}
		b.WriteByte(']')
	case n.Kind == strictyaml.Map:
		b.WriteByte('{')
		byKey := func(f, g strictyaml.Field) int { return cmp.Compare(f.Key, g.Key) }
		for i, f := range slices.SortedFunc(slices.Values(n.Fields), byKey) {
			b.WriteString(","[:min(i, 1)] + canonicalString(f.Key) + ":")
			writeCanonical(b, f.Value)
		}
		b.WriteByte('}')
	case n.Kind == strictyaml.Scalar && !n.Plain:
		b.WriteString(canonicalString(n.Text))
	default:
		b.Write(n.JSON())
	}
}

func canonicalString(s string) string {
	return `"` + strings.ReplaceAll(strings.ReplaceAll(norm.NFC.String(s), `\`, `\\`), `"`, `\"`) + `"`
}
