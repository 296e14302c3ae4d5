package pack

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/pack/firing"
	"github.com/troupe/troupe/internal/pack/schedule"
	"github.com/troupe/troupe/internal/text/suggest"
)

// Trigger starts runs on a schedule, or when a webhook is called.
type Trigger struct {
	Entry
	Agent string          `json:"agent"` // The agent or team to run.
	Input json.RawMessage `json:"input"` // The run's input: text, or a map for a contract. It may hold {{ expressions }}.

	Cron     string        `json:"cron"`                // When it is due: minute, hour, day of the month, month and weekday.
	Timezone string        `json:"timezone"`            // The zone of cron, such as Europe/Lisbon. By default, UTC.
	Every    time.Duration `json:"every" is:"positive"` // How often it is due, such as 10m.

	Webhook string `json:"webhook" oneof:"github stripe slack standard"` // Who signs what comes to /hooks/NAME.
	Secret  string `json:"secret"`                                       // The secret that they sign with.
	When    string `json:"when"`                                         // Which deliveries start a run. All by default.

	Schedule  schedule.Schedule // nil for a webhook
	Zone      *time.Location
	Condition *firing.Condition
	Template  *firing.Template
}

func (l *loader) checkTrigger(t *Trigger) {
	l.require(&t.Entry, "agent")
	if known := slices.Concat(names(l.Agents), names(l.Teams)); t.Agent != "" && !slices.Contains(known, t.Agent) {
		l.problems.Add(t.At("agent"), "there is no agent or team %q%s", t.Agent, suggest.Hint(t.Agent, known))
	}
	given := func(key string) bool { return !t.node.Get(key).Absent() }
	var kinds []string
	for _, kind := range []string{"cron", "every", "webhook"} {
		if given(kind) {
			kinds = append(kinds, kind)
		}
	}
	switch {
	case len(kinds) == 0:
		l.missing(&t.Entry, "one of cron, every and webhook")
		return
	case len(kinds) > 1:
		l.problems.Add(t.At(kinds[1]), "%q has both %s and %s: make a trigger for each", t.Name, kinds[0], kinds[1])
		return
	}
	for key, kind := range map[string]string{"timezone": "cron", "secret": "webhook", "when": "webhook"} {
		if given(key) && kind != kinds[0] {
			l.problems.Add(t.At(key), "%s goes with %s, and not with %s", key, kind, kinds[0])
		}
	}
	if kinds[0] == "webhook" {
		l.checkWebhookTrigger(t)
	} else {
		l.checkScheduledTrigger(t, kinds[0])
	}
}

func (l *loader) checkScheduledTrigger(t *Trigger, kind string) {
	l.require(&t.Entry, "input")
	l.compileInput(t, t.Input, firing.Scheduled{})

	zone, err := time.LoadLocation(t.Timezone)
	if err != nil || zone == time.Local {
		l.problems.Add(t.At("timezone"), "there is no time zone %q: give a name such as Europe/Lisbon", t.Timezone)
		return
	}
	t.Zone = zone
	n := t.node.Get(kind)
	if len(n.Unset) > 0 || l.misread[n.Position] {
		return
	}
	if kind == "cron" {
		t.Schedule, err = schedule.Cron(t.Cron, zone)
	} else {
		t.Schedule, err = schedule.Every(t.Every)
	}
	if err != nil {
		l.problems.Add(n.Position, "%s %q is wrong: %v", kind, n.Text, err)
	}
}

func (l *loader) checkWebhookTrigger(t *Trigger) {
	t.Secret = strings.TrimSpace(t.Secret)
	switch n := t.node.Get("secret"); {
	case n != nil && len(n.Unset) > 0:
	case t.Secret == "":
		l.missing(&t.Entry, "the secret that its sender signs with")
	case len(t.Secret) < redact.MinLength:
		l.problems.Add(n.Position, "a secret of under %d characters is easy to guess: make one with openssl rand -hex 32",
			redact.MinLength)
	case t.Webhook == "standard":
		if _, err := webhooks.NewWebhook(t.Secret); err != nil {
			l.problems.Add(n.Position, "a standard webhook's secret is base64, after any whsec_: copy it again from the sender")
		}
	}

	var err error
	t.Condition, err = firing.NewCondition(t.When, firing.Delivered{})
	if err != nil {
		l.problems.Add(t.At("when"), "when is wrong: %v", err)
	}
	input := t.Input
	if input == nil {
		input = json.RawMessage(`"{{ body }}"`)
	}
	l.compileInput(t, input, firing.Delivered{})
}

func (l *loader) compileInput(t *Trigger, input json.RawMessage, like firing.Variables) {
	if input == nil {
		return
	}
	var err error
	t.Template, err = firing.NewTemplate(input, like)
	if err != nil {
		l.problems.Add(t.At("input"), "input is wrong: %v", err)
	}
}

// UnsetToFire names the variables that firing the trigger by hand needs and lacks.
func (t *Trigger) UnsetToFire() Problems { return t.unsetExcept("secret") }
