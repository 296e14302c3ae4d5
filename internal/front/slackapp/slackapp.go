// Package slackapp shows approvals in a Slack channel, and takes decisions from their buttons.
//
// It has no queue. It compares the approvals that are open with the messages that it has posted, and mends the
// difference, so it does not matter which process opened or closed one, or whether any server ran at the time.
//
//	channel.go  posting and updating messages
//	clicks.go   deciding, over Socket Mode
//	message.go  what a message says, and which buttons it has
package slackapp

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/slack-go/slack"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/store"
)

// callTimeout bounds a call of Slack's API. A notify.Lease outlasts one.
const callTimeout = 10 * time.Second

// reader sees every approval. It never decides one.
var reader = service.User{Operator: true}

// Config sets up an App.
type Config struct {
	Slack *pack.Slack
	Users map[string]*pack.User
	// ConsoleURL, if set, is the base of each message's link.
	ConsoleURL string
}

// App is a pack's Slack app in one process.
type App struct {
	config  Config
	service *service.Service
	records store.Records
	api     *slack.Client
	users   map[string]service.User // by Slack ID
	log     *slog.Logger
}

// New returns an App, or names the variables that it still needs. It starts no goroutine.
func New(c Config, svc *service.Service, records store.Records, log *slog.Logger) (*App, error) {
	if err := c.Slack.Unset.Err(); err != nil {
		return nil, err
	}
	a := &App{config: c, service: svc, records: records, users: map[string]service.User{}, log: log}
	a.api = slack.New(c.Slack.BotToken,
		slack.OptionAppLevelToken(c.Slack.AppToken),
		slack.OptionAPIURL(strings.TrimRight(cmp.Or(c.Slack.APIURL, slack.APIURL), "/")+"/"),
		slack.OptionHTTPClient(&http.Client{
			Timeout: callTimeout,
			// A redirect would hand the token to someone else.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}),
	)
	for _, u := range c.Users {
		if u.Slack != "" {
			a.users[u.Slack] = service.User{Name: u.Name, Roles: u.Roles}
		}
	}
	return a, nil
}

// Run keeps the channel up to date and takes clicks, until ctx is done. Any number of processes may call it.
func (a *App) Run(ctx context.Context) {
	if len(a.users) == 0 {
		a.log.Warn("nobody can decide in Slack: give the pack's users their member IDs, under slack")
	}
	var both sync.WaitGroup
	both.Go(func() { a.keepChannel(ctx) })
	both.Go(func() { a.takeClicks(ctx) })
	both.Wait()
}

func (a *App) warn(message string, err error) {
	a.log.Warn(message, "error", a.service.Redact(err.Error()))
}
