package pack

import (
	"slices"
	"testing"
)

const oneAgent = "version: 1\nagents: {helper: {model: fixed}}\n"

func TestAWrongTriggerIsAPackError(t *testing.T) {
	const hook = "webhook: github, secret: long-enough-secret"
	for keys, want := range map[string]string{
		`input: x`:                                          "needs one of cron, every and webhook",
		`every: 1m`:                                         "needs input",
		`input: x, every: 1m, cron: "@daily"`:               "has both cron and every",
		`input: x, cron: "0 2 * *"`:                         "it has 4 fields and needs 5",
		`input: x, cron: "0 0 2 * * *"`:                     "it has 6 fields",
		`input: x, cron: "61 * * * *"`:                      `cron "61 * * * *" is wrong`,
		`input: x, cron: "0 0 30 2 *"`:                      "is wrong",
		`input: x, cron: "TZ=UTC"`:                          "under the key timezone",
		`input: x, cron: "@every 1h"`:                       "under the key every",
		`input: x, cron: "@daily", timezone: Lisbon`:        "there is no time zone",
		`input: x, every: 1h, timezone: UTC`:                "timezone goes with cron",
		`input: x, every: 1h, when: "true"`:                 "when goes with webhook",
		`input: x, every: 500ms`:                            "whole number of seconds",
		`input: x, every: 10`:                               "a duration such as",
		`input: "{{ body.x }}", every: 1m`:                  "unknown name body",
		`webhook: github`:                                   "needs the secret",
		`webhook: github, secret: "${NONE:}"`:               "needs the secret",
		`webhook: github, secret: abc`:                      "easy to guess",
		`webhook: gitlab, secret: long-enough-secret`:       "github",
		`webhook: standard, secret: "whsec_not base64 !!!"`: "is base64",
		hook + `, when: body.action = "x"`:                  "when is wrong",
		hook + `, when: action == "x"`:                      "unknown name action",
		hook + `, input: "{{ body.x"`:                       "is not closed",
	} {
		_, err := Load(files{"troupe.yaml": oneAgent + "triggers: {t: {agent: helper, " + keys + "}}"}.write(t), with())
		says(t, err, "troupe.yaml:3")
		says(t, err, want)
	}
	_, err := Load(files{"troupe.yaml": oneAgent + "triggers: {t: {agent: helpr, every: 1m, input: x}}"}.write(t), with())
	says(t, err, `did you mean "helper"`)
}

func TestAWrongSlackIsAPackError(t *testing.T) {
	const app = "channel: C1, bot_token: xoxb-1, app_token: xapp-1"
	for keys, want := range map[string]string{
		`notify: {slack: {channel: C1, bot_token: xoxb-1}}`:                    "needs app_token",
		`notify: {slack: {channel: C1, bot_token: xapp-1, app_token: xoxb-1}}`: "bot_token must start with xoxb-",
		`notify: {slack: {` + app + `, api_url: "http://example.com/"}}`:       "must use https",
		`notify: {secret: abc, slack: {` + app + `}}`:                          "needs url",
		`users: {a: {slack: "@ana"}}`:                                          "must be a member ID",
		`users: {a: {slack: U1}, b: {slack: U1}}`:                              "the same Slack ID",
	} {
		_, err := Load(files{"troupe.yaml": oneAgent + keys}.write(t), with())
		says(t, err, want)
	}
}

func TestTheSecretsOfTriggersAndSlackAreHiddenAndMayBeUnset(t *testing.T) {
	pack := files{"troupe.yaml": oneAgent + `
triggers: {t: {agent: helper, webhook: github, secret: "${A}"}}
notify: {slack: {channel: C1, bot_token: "${B}", app_token: "${C}"}}`}
	p := pack.load(t, with("A=the-hooks-secret", "B=xoxb-1234567890", "C=xapp-1234567890"))
	for _, secret := range []string{"the-hooks-secret", "xoxb-1234567890", "xapp-1234567890"} {
		same(t, slices.Contains(p.Secrets(), secret), true)
	}
	p = pack.load(t, with())
	same(t, []int{len(p.Triggers["t"].Unset), len(p.Slack().Unset), len(p.Notify.Unset)}, []int{1, 2, 0})
}
