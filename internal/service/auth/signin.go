package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/troupe/troupe/internal/service"
)

// The console signs in by the code flow, with PKCE. The browser keeps the state and the verifier, so any
// process can finish what another began. The server redeems the code, so the console calls no other origin.

// SignIn is a sign-in that has begun.
type SignIn struct {
	URL      string `json:"url"`
	State    string `json:"state"`
	Verifier string `json:"verifier"`
}

// SignInIssuer returns the issuer by which the console signs in, or nothing if there is none. p may be nil.
func (p *Provider) SignInIssuer() string {
	if p == nil || p.config.ClientID == "" {
		return ""
	}
	return p.config.Issuer
}

func (p *Provider) client(ctx context.Context, redirect string) (*oauth2.Config, error) {
	if p.SignInIssuer() == "" {
		return nil, service.Refuse(service.NotFound, "this server has no sign-in: set auth.oidc.client_id in the pack")
	}
	found, err := p.discover(ctx)
	if err != nil {
		return nil, err
	}
	client := &oauth2.Config{
		ClientID: p.config.ClientID, Endpoint: found.endpoint, RedirectURL: redirect, Scopes: p.scopes(),
	}
	client.Endpoint.AuthStyle = oauth2.AuthStyleInParams // a public client has no secret
	return client, nil
}

func (p *Provider) scopes() []string { return append([]string{oidc.ScopeOpenID}, p.config.Scopes...) }

// askForAudience asks in both the ways that providers know: their own, and RFC 8707's, which takes only an address.
func (p *Provider) askForAudience() []oauth2.AuthCodeOption {
	audience := p.config.Audience
	if audience == p.config.ClientID { // as an ID token has unasked
		return nil
	}
	options := []oauth2.AuthCodeOption{oauth2.SetAuthURLParam("audience", audience)}
	if strings.HasPrefix(audience, "https://") || strings.HasPrefix(audience, "http://") {
		options = append(options, oauth2.SetAuthURLParam("resource", audience))
	}
	return options
}

// BeginSignIn returns where a browser signs in. The provider checks redirect against those of the client.
func (p *Provider) BeginSignIn(ctx context.Context, redirect string) (SignIn, error) {
	client, err := p.client(ctx, redirect)
	if err != nil {
		return SignIn{}, err
	}
	s := SignIn{State: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	s.URL = client.AuthCodeURL(s.State, append(p.askForAudience(), oauth2.S256ChallengeOption(s.Verifier))...)
	return s, nil
}

// FinishSignIn redeems a code for a token that this server accepts.
func (p *Provider) FinishSignIn(ctx context.Context, redirect, code, verifier string) (string, error) {
	client, err := p.client(ctx, redirect)
	if err != nil {
		return "", err
	}
	ctx, stop := context.WithTimeout(ctx, providerTimeout)
	defer stop()
	issued, err := client.Exchange(ctx, code, append(p.askForAudience(), oauth2.VerifierOption(verifier))...)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.ErrorCode != "" {
		return "", badToken("the identity provider refused the sign-in: %.100s: %.200s", refusal.ErrorCode, refusal.ErrorDescription)
	}
	if err != nil {
		return "", unavailable(err)
	}
	token := issued.AccessToken
	if p.config.Audience == p.config.ClientID {
		token, _ = issued.Extra("id_token").(string)
	}
	if _, err := p.identify(ctx, token); err != nil {
		return "", err
	}
	return token, nil
}
