package pack

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/model"
)

// Model is an alias.
type Model struct {
	Entry
	// Whose API the model speaks.
	Provider string `json:"provider"`

	Model             string            `json:"model"`                        // The provider's name for the model; on Azure, the deployment's.
	BaseURL           string            `json:"base_url"`                     // Replaces the provider's address.
	APIKey            string            `json:"api_key"`                      // By default, the provider's usual variable.
	Headers           map[string]string `json:"headers"`                      // Sent with every request.
	API               string            `json:"api" oneof:"chat responses"`   // Which of OpenAI's APIs to use. By default, the one that works.
	APIVersion        string            `json:"api_version"`                  // For Azure. By default, its versionless API.
	Fallback          []string          `json:"fallback"`                     // The models to try, in order, when this one fails.
	Price             *Price            `json:"price"`                        // US dollars per million tokens.
	ContextWindow     int               `json:"context_window" is:"positive"` // In tokens. By default, the catalogue's.
	MaxTokens         int               `json:"max_tokens" is:"positive"`     // The cap on one reply.
	MaxTokensField    string            `json:"max_tokens_field"`             // What the endpoint calls max_tokens.
	Temperature       *float64          `json:"temperature" is:"nonnegative"` // Used unless the agent sets one.
	ReasoningEffort   string            `json:"reasoning_effort"`             // Such as low, medium or high.
	ExtraBody         json.RawMessage   `json:"extra_body"`                   // Fields merged into every request.
	MaxInFlight       int               `json:"max_in_flight" is:"positive"`  // The cap on requests at one time. None by default.
	IdleTimeout       time.Duration     `json:"idle_timeout" is:"positive"`   // The longest silence within a request.
	AllowInsecureHTTP bool              `json:"allow_insecure_http"`          // Allows plain HTTP off this machine.
	Replies           Replies           `json:"replies"`                      // What the provider script plays.

	// UnsetKey names the variables that api_key lacks; they are not in Unset. Such an
	// alias is dropped with a warning, and must not be given the provider's usual key.
	UnsetKey Problems
}

// Price is what a pack says that a model costs.
type Price struct {
	Input       float64 `json:"input" is:"nonnegative"`        // For input tokens.
	CachedInput float64 `json:"cached_input" is:"nonnegative"` // For input tokens read from a cache.
	CacheWrite  float64 `json:"cache_write" is:"nonnegative"`  // For input tokens written to a cache.
	Output      float64 `json:"output" is:"nonnegative"`       // For output tokens.
}

// Rates returns the price as a model has it, or nil if there is none.
func (p *Price) Rates() *model.Price {
	if p == nil {
		return nil
	}
	return &model.Price{Input: p.Input, CachedInput: p.CachedInput, CacheWrite: p.CacheWrite, Output: p.Output}
}

// Replies is a script.
type Replies []script.Reply

// UnmarshalNode also reads a bare string as a text reply, and call as one of calls.
func (r *Replies) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	if !d.Expect(n, strictyaml.List) {
		return
	}
	for _, item := range n.Items {
		if item.Kind == strictyaml.Scalar {
			item = item.Under("text")
		}
		if call := item.Take("call"); call != nil && item.Get("calls") != nil {
			d.Problems.Add(call.Position, "a reply has call or calls, not both")
		} else if call != nil {
			item.Set("calls", call.AsList())
		}
		var reply script.Reply
		before := len(d.Problems)
		d.Decode(item, &reply)
		if len(d.Problems) == before && item.AllUnset() == nil {
			if err := script.Validate(reply); err != nil {
				d.Problems.Add(item.Position, "%v", err)
			}
		}
		*r = append(*r, reply)
	}
}

// remoteProviders are those that need a model's name.
func remoteProviders() []string {
	isLocal := func(name string) bool { return name == "script" || name == "sampling" || name == "fixed" }
	return slices.DeleteFunc(provider.Names(), isLocal)
}

func (l *loader) checkModel(m *Model) {
	m.Unset, m.UnsetKey = m.unsetExcept("api_key"), m.node.Get("api_key").AllUnset()
	m.AllowInsecureHTTP = m.AllowInsecureHTTP || l.AllowInsecureHTTP
	l.require(&m.Entry, "provider")
	if m.Provider != "" && !slices.Contains(provider.Names(), m.Provider) {
		// As it is written, since a variable's value may be a secret.
		shown := m.node.Get("provider").Shown()
		l.problems.Add(m.At("provider"), "provider cannot be %s%s", shown, suggest.Hint(m.Provider, provider.Names()))
	}
	if slices.Contains(remoteProviders(), m.Provider) {
		l.require(&m.Entry, "model")
	}
	if m.Provider == "script" && len(m.Replies) == 0 {
		l.problems.Add(m.At("replies"), "the script %q needs at least one entry under replies", m.Name)
	}
	for _, side := range []string{"input", "output"} {
		if m.Price != nil && m.node.Get("price").Get(side).Absent() {
			l.problems.Add(m.At("price"), "price has no %s, so those tokens would count as free; write %[1]s: 0 if they are", side)
		}
	}
	if m.ExtraBody != nil && m.ExtraBody[0] != '{' {
		l.problems.Add(m.At("extra_body"), "extra_body must be a map of fields")
	}
	l.checkURL(&m.Entry, "base_url", m.BaseURL)
	l.checkHeaders(&m.Entry, m.Headers)
	for i, ref := range m.Fallback {
		l.checkModelRef(ref, m.node.Get("fallback").Items[i].Position)
	}
	m.Fallback = slices.DeleteFunc(m.Fallback, isBlank) // as "${SPARE:}" leaves
}

func (l *loader) checkModelRef(ref string, at Position) {
	if ref == "" || l.problems.Full() {
		return
	}
	if _, err := l.Model(ref); err != nil {
		l.problems.Add(at, "%v", err)
	}
}

// checkFallbacks refuses a chain of fallbacks that comes back to an alias.
func (l *loader) checkFallbacks() {
	open := map[*Model]bool{} // false once it has been left
	var visit func(m *Model)
	visit = func(m *Model) {
		if _, seen := open[m]; seen || m == nil {
			return
		}
		open[m] = true
		for _, ref := range m.Fallback {
			if open[l.Models[ref]] {
				l.problems.Add(m.At("fallback"), "fallbacks go in a circle: %q leads back to %q", m.Name, ref)
			}
			visit(l.Models[ref])
		}
		open[m] = false
	}
	for _, m := range InOrder(l.Models) {
		visit(m)
	}
}
