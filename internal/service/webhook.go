package service

import (
	"context"
	"sync"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/service/notify"
)

// Webhook says where a pack's events go. Its URL is empty if they go nowhere.
type Webhook struct {
	notify.Config
	// Unset says which variables the webhook still needs. Until they are set, events stay in the store.
	Unset error
}

func webhookOf(a *app.App) Webhook {
	hook := a.Pack.Notify
	if hook == nil {
		return Webhook{}
	}
	config := notify.Config{URL: hook.URL, Secret: hook.Secret, ConsoleURL: a.Pack.Getenv("TROUPE_PUBLIC_URL"), Warn: a.Warn}
	return Webhook{Config: config, Unset: hook.Unset.Err()}
}

// CheckWebhook says why the pack's webhook cannot be used, if it cannot.
func (s *Service) CheckWebhook() error { return s.config.Webhook.Unset }

// FlushWebhook tries once to send the events that are stored for the webhook, as a process does
// before it exits. The rest stays for the next.
func (s *Service) FlushWebhook(ctx context.Context) { s.flush(ctx, s.config.Webhook) }

func (s *Service) flush(ctx context.Context, hook Webhook) {
	switch {
	case hook.Unset != nil:
		s.warnUnset.Do(func() { hook.Warn("webhook events are kept until the webhook is set: " + hook.Unset.Error()) })
	case hook.URL != "":
		notify.Flush(context.WithoutCancel(ctx), s.config.Store, s.Pack(), hook.Config)
	}
}

// DeliverWebhook sends events as they appear, until stop is called, which sends what is left.
// They link to the console at consoleURL, unless that is empty or the pack has a public URL.
func (s *Service) DeliverWebhook(consoleURL string) (stop func()) {
	hook := s.config.Webhook
	if hook.ConsoleURL == "" {
		hook.ConsoleURL = consoleURL
	}
	ctx, cancel := context.WithCancel(context.Background())
	var sender sync.WaitGroup
	if hook.Unset == nil && hook.URL != "" {
		sender.Go(func() { notify.Deliver(ctx, s.config.Store, s.Pack(), hook.Config) })
	}
	return func() {
		cancel()
		sender.Wait()
		s.flush(ctx, hook)
	}
}
