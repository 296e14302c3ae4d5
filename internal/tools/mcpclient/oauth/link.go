package oauth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// A login through a server has three steps, and any node may take each, since all that they share is one record.
//
//  1. A call that needs a login gets a link from [Credentials.Link], and asks its user to open it.
//  2. The user confirms, and [Credentials.Begin] ties the link to their browser and sends that to the issuer.
//  3. The browser comes back, and [Credentials.Finish] spends the link and stores the tokens.

// The routes of a login, under a server's address.
const (
	LinkPath     = "/oauth/login"
	CallbackPath = "/oauth/callback"
)

const linkLife = 24 * time.Hour

// ErrLink says that a link, or a browser's return from one, is unknown, spent, expired or another browser's.
var ErrLink = errors.New("this link has been used, or has expired")

// Link is a login that waits for its user. An account has at most one for each server.
type Link struct {
	version int64

	Server  string    `json:"server"`
	Account string    `json:"account"`
	User    tool.User `json:"user"`
	Address string    `json:"address"` // of the troupe server
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`

	Attempt *attempt `json:"attempt,omitempty"` // once a browser has claimed it
}

func (*Link) holds() (secret, token bool) { return true, false }

// URL returns the link. Its token is in the query, which logs leave out.
func (l *Link) URL() string {
	return l.Address + LinkPath + "?" + url.Values{"link": {l.Token}}.Encode()
}

// OpensIn reports whether a browser may use the link: the first to claim it is the only one.
func (l *Link) OpensIn(browser string) bool {
	return l.Attempt == nil || same(l.Attempt.Browser, browser)
}

// A token is ID.SECRET, and so is an attempt's state. The ID finds the record.
func linkKey(token string) string {
	id, _, _ := strings.Cut(token, ".")
	return "link " + tag(id)
}

func (c *Credentials) newToken() string { return tag(c.key()) + "." + rand.Text() }

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Link returns the link at which a user signs in. All their runs get the same one. With renew,
// one that a browser has claimed is replaced, for a user who could not finish there.
func (c *Credentials) Link(ctx context.Context, address string, user tool.User, renew bool) (string, error) {
	token := c.newToken()
	for {
		old := new(Link)
		version, err := c.vault.get(ctx, linkKey(token), old)
		if err != nil {
			return "", err
		}
		if time.Until(old.Expires) > linkLife/2 && old.Address == address && (!renew || old.Attempt == nil) {
			return old.URL(), nil
		}
		link := &Link{
			Server: c.name, Account: c.account, User: user,
			Address: address, Token: token, Expires: time.Now().Add(linkLife),
		}
		if _, err := c.vault.put(ctx, linkKey(token), c.account, link, version); !errors.Is(err, store.ErrExists) {
			return link.URL(), err
		}
	}
}

// FindLink returns the link that has a token.
func (v *Vault) FindLink(ctx context.Context, token string) (*Link, error) {
	return v.findLink(ctx, token, func(l *Link) bool { return same(l.Token, token) })
}

// FindReturn returns the link that a browser has come back to from an issuer.
func (v *Vault) FindReturn(ctx context.Context, state, browser string) (*Link, error) {
	return v.findLink(ctx, state, func(l *Link) bool {
		return l.Attempt != nil && same(l.Attempt.State, state) && l.OpensIn(browser)
	})
}

func (v *Vault) findLink(ctx context.Context, token string, isIt func(*Link) bool) (l *Link, err error) {
	l = new(Link)
	l.version, err = v.get(ctx, linkKey(token), l)
	if err != nil {
		return nil, err
	}
	if time.Now().After(l.Expires) || !isIt(l) {
		return nil, ErrLink
	}
	return l, nil
}

// saveLink fails with ErrLink if the link has changed since it was found.
func (v *Vault) saveLink(ctx context.Context, l *Link) error {
	_, err := v.put(ctx, linkKey(l.Token), l.Account, l, l.version)
	if errors.Is(err, store.ErrExists) {
		return ErrLink
	}
	return err
}
