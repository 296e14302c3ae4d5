// Package pack loads a pack: the files that describe models, servers, agents and teams.
// It yields checked, plain data, and starts nothing.
//
// The json tags of its types are the keys of troupe.yaml. A zero value means that the
// pack does not set the field, and leaves the default to whoever uses it.
package pack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/suggest"
)

type (
	// Position is a place in a file.
	Position = strictyaml.Position
	// Problem is one thing wrong with a pack.
	Problem = strictyaml.Problem
	// Problems is everything wrong with a pack, one line each.
	Problems = strictyaml.Problems
	// Text is a string and where it was written.
	Text = strictyaml.Text

	node = strictyaml.Node
)

// ErrNoPack says that a folder holds no pack.
var ErrNoPack = errors.New("no pack")

// Options says how to load a pack.
type Options struct {
	Station string   // names env/STATION.yaml; empty is none
	DataDir string   // where a PMCP team's members are looked for first
	Resolve Resolver // finds them instead
	Environ []string // as [os.Environ], which is the default
}

// Resolver returns the JSON of a PMCP agent package. The version is a pinned one, or a range.
type Resolver func(name, version string) ([]byte, error)

// SharedMemory is the Memory of a pack whose users all have the same memories.
const SharedMemory = "shared"

// Pack is a loaded pack.
type Pack struct {
	Version           int                 `json:"version"`             // The version of the format: 1.
	Name              string              `json:"name"`                // Scopes its runs, memories and logins. By default, made from the folder's path.
	AllowInsecureHTTP bool                `json:"allow_insecure_http"` // Lets every model use plain HTTP off this machine.
	Models            map[string]*Model   `json:"models"`              // Aliases for the models that agents use.
	Servers           map[string]*Server  `json:"servers"`             // The MCP servers that give agents their tools.
	Agents            map[string]*Agent   `json:"agents"`              // Agents, beside those in the folder agents/.
	Teams             map[string]*Team    `json:"teams"`               // Agents that work together.
	Users             map[string]*User    `json:"users"`               // Who may use troupe serve.
	Budgets           []Budget            `json:"budgets"`             // Bounds on spending over an hour, a day or a month.
	Auth              *Auth               `json:"auth"`                // Lets users sign in with an identity provider.
	Triggers          map[string]*Trigger `json:"triggers"`            // Schedules and webhooks that start runs.
	CORS              []string            `json:"cors"`                // The origins whose pages may call troupe serve.
	Notify            *Notify             `json:"notify"`              // Who is told when a run waits or ends: a webhook, Slack or both.
	SecretVariables   []string            `json:"secrets"`             // Names of more environment variables whose values are redacted.

	Retention time.Duration `json:"retention" is:"positive"` // How long troupe serve keeps a finished run. By default, for ever.

	Memory string `json:"memory" oneof:"user shared"` // Gives each user their own memories, by default, or all the same.

	RetryFor time.Duration `json:"retry_for" is:"positive"` // How long a run under serve tries to outlast an outage. By default, 24h.

	Path     string // of its main file, absolute
	Dir      string // absolute
	Station  string
	Digest   string // of the files read, apart from .env
	Main     string // the agent or team of a PMCP package
	Unnamed  bool   // its troupe.yaml leaves Name to the folder's path
	Warnings Problems

	env environment
}

// Entry is what every model, server, agent, team and user has.
type Entry struct {
	Name     string
	Position Position
	// Unset names the variables that the entry needs and lacks. The fields that hold them
	// are empty, so a command that uses the entry must fail with these.
	Unset Problems

	order int
	node  *node
}

func (e *Entry) entry() *Entry { return e }

type entry interface{ entry() *Entry }

// At returns the position of the value under the given keys, or as near as there is one.
func (e *Entry) At(keys ...string) Position {
	at, n := e.Position, e.node
	for _, key := range keys {
		n = n.Get(key)
		if n != nil {
			at = n.Position
		}
	}
	return at
}

// has reports whether a key is given, even if by a variable that is not set.
func (e *Entry) has(key string) bool {
	n := e.node.Get(key)
	return !n.Absent() && (n.Kind != strictyaml.Scalar || n.Text != "" || len(n.Unset) > 0)
}

// unsetExcept returns the unset variables under all keys but some.
func (e *Entry) unsetExcept(keys ...string) (unset Problems) {
	for _, f := range e.node.Fields {
		if !slices.Contains(keys, f.Key) {
			unset = append(unset, f.Value.AllUnset()...)
		}
	}
	return append(unset, e.node.Unset...)
}

// InOrder returns entries in the order in which the pack declares them.
func InOrder[E entry](entries map[string]E) []E {
	return slices.SortedFunc(maps.Values(entries), func(a, b E) int {
		return cmp.Or(cmp.Compare(a.entry().order, b.entry().order), cmp.Compare(a.entry().Name, b.entry().Name))
	})
}

func names[E any](entries map[string]E) []string { return slices.Sorted(maps.Keys(entries)) }

// Model resolves what an agent or a flag names: an alias, fixed, sampling or PROVIDER/MODEL.
func (p *Pack) Model(ref string) (*Model, error) {
	if m := p.implied(ref); m != nil {
		return m, nil
	}
	if provider, name, _ := strings.Cut(ref, ":"); name != "" && slices.Contains(remoteProviders(), provider) {
		return nil, fmt.Errorf("unknown model %q; did you mean %q?", ref, provider+"/"+name)
	}
	provider, name, qualified := strings.Cut(ref, "/")
	switch {
	case !qualified && slices.Contains(remoteProviders(), ref), qualified && name == "":
		return nil, fmt.Errorf("%q names no model: write %s/MODEL", ref, provider)
	case qualified:
		return nil, fmt.Errorf("unknown provider %q in %q%s", provider, ref, suggest.Hint(provider, remoteProviders()))
	}
	aliases := append(names(p.Models), "fixed", "sampling")
	hint := suggest.Hint(ref, aliases)
	if _, near := suggest.Nearest(ref, aliases); !near {
		hint += fmt.Sprintf(", or add its provider, as in %s/%s", likelyProvider(ref), ref)
	}
	return nil, fmt.Errorf("unknown model %q%s", ref, hint)
}

func likelyProvider(model string) string {
	family, _, _ := strings.Cut(model, "-")
	return cmp.Or(map[string]string{"gpt": "openai", "claude": "anthropic", "gemini": "gemini"}[family], "ollama")
}

func (p *Pack) implied(ref string) *Model {
	if m := p.Models[ref]; m != nil {
		return m
	}
	m := &Model{Entry: Entry{Name: ref}, AllowInsecureHTTP: p.AllowInsecureHTTP}
	m.Provider, m.Model, _ = strings.Cut(ref, "/")
	if ref == "fixed" || ref == "sampling" || m.Model != "" && slices.Contains(remoteProviders(), m.Provider) {
		return m
	}
	return nil
}
