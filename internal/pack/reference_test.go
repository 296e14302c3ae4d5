package pack

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/tests/generated"
)

const keysIntroduction = `# Keys

Every key of a pack. [The pack](../pack.md) explains the files, the short forms, stations and placeholders, and
[limits](../limits.md) has the defaults. A duration has a unit, as in 90s, 10m, 72h or 3d.
`

// explainedIn links a type's section to the pages that say more.
var explainedIn = map[string]string{
	"Model":   "[models](../models.md)",
	"Price":   "[prices and windows](../models.md#prices-and-windows)",
	"Reply":   "[scripts](../models.md#scripts)",
	"Server":  "[MCP servers](../servers.md), [built-in tools](../builtins.md) and [labels](../untrusted.md#labels)",
	"Sandbox": "[confine a server](../servers.md#confine-a-server)",
	"OAuth":   "[OAuth](../servers.md#oauth)",
	"Agent": "[approvals](../approvals.md), [contracts](../pack.md#contracts), [skills](../skills.md) " +
		"and [code mode](../code.md)",
	"Rule":    "[which calls ask](../approvals.md#which-calls-ask)",
	"Limits":  "[limits of a run](../runs.md#limits)",
	"Context": "[long runs](../runs.md#long-runs)",
	"Team":    "[teams](../teams.md)",
	"Step":    "[steps](../teams.md#steps)",
	"User":    "[users](../users.md) and [tokens](../http.md#tokens)",
	"OIDC":    "[sign in with an identity provider](../users.md#sign-in-with-an-identity-provider)",
	"Budget":  "[budgets over time](../costs.md#budgets-over-time)",
	"Trigger": "[triggers](../triggers.md)",
	"Notify":  "[the webhook](../http.md#webhook)",
	"Slack":   "[approvals in Slack](../approvals.md#in-slack)",
}

func TestTheReferenceOfKeysMatchesTheTypes(t *testing.T) {
	w := keysWriter{t: t, comments: fieldComments(t)}
	w.page.WriteString(generated.Notice + keysIntroduction)
	w.section(reflect.TypeFor[Pack]())
	generated.Check(t, "../../docs/reference/keys.md", w.page.String())
}

type keysWriter struct {
	t        *testing.T
	comments map[string]string
	page     strings.Builder
	seen     []reflect.Type // the structs that a row has linked to
}

// section writes a struct's table, and then those of the structs that it is the first to name.
func (w *keysWriter) section(t reflect.Type) {
	w.page.WriteString("\n## " + t.Name() + "\n")
	if pages := explainedIn[t.Name()]; pages != "" {
		w.page.WriteString("\nSee " + pages + ".\n")
	}
	w.page.WriteString(generated.Header("Key", "Value", "Meaning"))
	before := len(w.seen)
	keys, fields := strictyaml.Keys(t)
	for i, f := range fields {
		meaning := w.comments[t.String()+"."+f.Name]
		if meaning == "" {
			w.t.Errorf("%s.%s needs a comment, which the manual and editors show", t, f.Name)
		}
		w.page.WriteString(generated.Row(generated.Code(keys[i]), w.valueOf(t, f), meaning))
	}
	for _, named := range slices.Clone(w.seen[before:]) {
		w.section(named)
	}
}

func (w *keysWriter) valueOf(owner reflect.Type, f reflect.StructField) string {
	value := w.kind(f.Type)
	if choices := strings.Fields(f.Tag.Get("oneof")); len(choices) > 0 {
		value = generated.Code(choices...)
	}
	if owner == reflect.TypeFor[Model]() && f.Name == "Provider" {
		value = generated.Code(provider.Names()...)
	}
	bounds := map[string]string{"required": "; required", "positive": " > 0", "nonnegative": " ≥ 0"}
	return value + bounds[f.Tag.Get("is")]
}

func (w *keysWriter) kind(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[Text](), reflect.TypeFor[Member]():
		return "text"
	case reflect.TypeFor[json.RawMessage]():
		return "map or text"
	case reflect.TypeFor[time.Duration]():
		return "duration"
	case reflect.TypeFor[Paths]():
		return "path, or list of paths"
	case reflect.TypeFor[Approve]():
		return "`none`, or list of " + w.kind(reflect.TypeFor[Rule]())
	}
	switch t.Kind() {
	case reflect.Pointer:
		return w.kind(t.Elem())
	case reflect.Slice:
		return "list of " + w.kind(t.Elem())
	case reflect.Map:
		return "map of " + w.kind(t.Elem())
	case reflect.Struct:
		if !slices.Contains(w.seen, t) {
			w.seen = append(w.seen, t)
		}
		return "[" + t.Name() + "](#" + strings.ToLower(t.Name()) + ")"
	case reflect.Bool:
		return "boolean"
	case reflect.Int:
		return "integer"
	case reflect.Float64:
		return "number"
	default:
		return "text"
	}
}
