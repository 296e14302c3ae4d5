package service

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/store"
)

// A user signs in to a server by a link. Their browser has no token of troupe's, so the link is
// what shows who they are: it stores a login for its own user only, and works once.

// The routes of a login.
const (
	LoginPath         = app.LoginPath
	LoginCallbackPath = app.LoginCallbackPath
)

// Login says whom a link signs in, and where.
type Login struct{ Server, User string }

var errNoLogin = Refuse(NotFound, "This link has been used, has expired, or was opened in another browser. "+
	"Answer the question that gave it to you, and you will get a new one.")

// ServesAt gives the address for login links, if TROUPE_PUBLIC_URL is not set.
func (s *Service) ServesAt(address string) {
	if s.config.Logins != nil {
		s.config.Logins.ServesAt(address)
	}
}

// Login returns what a link is for, and changes nothing. browser is a secret that only that browser has.
func (s *Service) Login(ctx context.Context, user User, token, browser string) (Login, error) {
	link, err := s.loginLink(ctx, user, token, browser)
	if err != nil {
		return Login{}, err
	}
	return Login{Server: link.Server, User: link.User.Name}, nil
}

// BeginLogin ties a link to a browser, and returns the page at which its user signs in.
func (s *Service) BeginLogin(ctx context.Context, user User, token, browser string) (page string, err error) {
	link, err := s.loginLink(ctx, user, token, browser)
	if err != nil {
		return "", err
	}
	page, err = s.config.Logins.BeginLogin(ctx, link, browser)
	return page, loginRefusal(err)
}

func (s *Service) loginLink(ctx context.Context, user User, token, browser string) (*app.LoginLink, error) {
	if s.config.Logins == nil {
		return nil, errNoLogin
	}
	link, err := s.config.Logins.FindLink(ctx, token)
	if err != nil {
		return nil, loginRefusal(err)
	}
	isAnother := user.Name != "" && !user.Anonymous && user.Name != link.User.ID
	if isAnother || !link.OpensIn(browser) {
		return nil, errNoLogin
	}
	return link, nil
}

// FinishLogin takes the query that a browser came back with, stores the login, and lets the runs that
// wait for it go on. If it returns a page, the login is not finished, and the browser must go there.
func (s *Service) FinishLogin(ctx context.Context, query url.Values, browser string) (_ Login, page string, err error) {
	if s.config.Logins == nil {
		return Login{}, "", errNoLogin
	}
	link, page, err := s.config.Logins.FinishLogin(ctx, query, browser)
	if err != nil || page != "" {
		return Login{}, page, loginRefusal(err)
	}
	return Login{Server: link.Server, User: link.User.Name}, "", s.closeLoginWaits(context.WithoutCancel(ctx), link)
}

// closeLoginWaits answers each question that asks the link's user to sign in to its server, whichever link it gave.
func (s *Service) closeLoginWaits(ctx context.Context, link *app.LoginLink) error {
	filter := store.WaitFilter{Pending: true, Kinds: []string{string(journal.Input)}}
	if link.Account != "" {
		filter.For = &store.User{Name: link.User.ID}
	}
	waits, err := s.runs.Waits(ctx, filter)
	if err != nil {
		return err
	}
	for _, w := range waits {
		isTheirs := w.Owner == link.User.ID || w.URL == link.URL()
		isForIt := w.Key == policy.Join(link.Server, policy.SignIn) && strings.HasPrefix(w.URL, link.Address+LoginPath)
		if !isTheirs || !isForIt {
			continue
		}
		err := s.runner.Decide(ctx, w, link.User.ID, Decision{Approve: true})
		if err != nil && !errors.Is(err, store.ErrAnswered) {
			return err
		}
		s.calledFor(w.Root, w.Owner)
	}
	return nil
}

func loginRefusal(err error) error {
	switch {
	case errors.Is(err, app.ErrLoginLink):
		return errNoLogin
	case errors.Is(err, app.ErrLoginRefused):
		return Refuse(Forbidden, "The sign-in was refused. To try again, open your link once more.")
	}
	return err
}
