package pack

import (
	"regexp"
	"strings"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// Notify says who is told of runs: a webhook, a Slack channel, or both. Its Unset is the webhook's alone.
type Notify struct {
	Entry
	URL    string `json:"url"`    // Where to POST when a run waits or ends.
	Secret string `json:"secret"` // The key that signs each POST.
	Slack  *Slack `json:"slack"`  // Posts each approval to a Slack channel, with buttons.
}

// Slack is a Slack app in Socket Mode.
type Slack struct {
	Entry
	Channel  string `json:"channel"`   // The channel to post in, such as C0123456789.
	BotToken string `json:"bot_token"` // The app's xoxb- token, with the scope chat:write.
	AppToken string `json:"app_token"` // The app's xapp- token, with the scope connections:write.
	APIURL   string `json:"api_url"`   // By default, https://slack.com/api/.
}

// Slack returns the pack's Slack app, or nil.
func (p *Pack) Slack() *Slack {
	if p.Notify == nil {
		return nil
	}
	return p.Notify.Slack
}

func (l *loader) checkNotify(n *node) {
	hook := l.Notify
	if hook == nil {
		return
	}
	hook.Entry = Entry{Name: "notify", Position: n.Position, node: n}
	hook.Unset = hook.unsetExcept("slack")
	if hook.Slack == nil {
		hook.Unset = n.AllUnset()
	} else {
		l.checkSlack(hook.Slack, n.Get("slack"))
	}
	if hook.Slack == nil || hook.has("secret") {
		l.require(&hook.Entry, "url")
	}
	l.checkURL(&hook.Entry, "url", hook.URL)
	if _, err := webhooks.NewWebhook(hook.Secret); err != nil && strings.HasPrefix(hook.Secret, "whsec_") {
		l.problems.Add(hook.At("secret"), "secret starts with whsec_, and what follows is not base64: "+
			`copy it again from the receiver, or make one with echo "whsec_$(openssl rand -base64 32)"`)
	}
}

func (l *loader) checkSlack(s *Slack, n *node) {
	s.Entry = Entry{Name: "slack", Position: n.Position, Unset: n.AllUnset(), node: n}
	for _, key := range []string{"channel", "bot_token", "app_token"} {
		l.require(&s.Entry, key)
	}
	s.BotToken = strings.TrimSpace(s.BotToken)
	s.AppToken = strings.TrimSpace(s.AppToken)
	if s.BotToken != "" && !strings.HasPrefix(s.BotToken, "xoxb-") {
		l.problems.Add(s.At("bot_token"), "bot_token must start with xoxb-: it is under OAuth & Permissions")
	}
	if s.AppToken != "" && !strings.HasPrefix(s.AppToken, "xapp-") {
		l.problems.Add(s.At("app_token"), "app_token must start with xapp-: it is under Basic Information, App-Level Tokens")
	}
	l.checkURL(&s.Entry, "api_url", s.APIURL)
	if isPlainHTTPElsewhere(s.APIURL) {
		l.problems.Add(s.At("api_url"), "api_url must use https: over plain HTTP, anyone on the way could approve calls")
	}
}

// checkSlackIDs makes sure that a click can be of only one user.
func (l *loader) checkSlackIDs(users []*User) {
	owners := map[string]string{}
	memberID := regexp.MustCompile(`^[UW][A-Z0-9]+$`)
	for _, u := range users {
		if u.Slack == "" {
			continue
		}
		if !memberID.MatchString(u.Slack) {
			l.problems.Add(u.At("slack"), "slack must be a member ID such as U0123456789: use Copy member ID in their profile")
		} else if other, taken := owners[u.Slack]; taken {
			l.problems.Add(u.At("slack"), "%q and %q have the same Slack ID", other, u.Name)
		}
		owners[u.Slack] = u.Name
	}
}
