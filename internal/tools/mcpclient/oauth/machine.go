package oauth

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth/extauth"
)

// authorizeMachine gets a token by client credentials. It costs no person anything, so only its issuer is stored.
func (c *Credentials) authorizeMachine(ctx context.Context, header []string) error {
	if c.config.ClientID == "" || c.config.ClientSecret == "" {
		return errors.New("the client_credentials grant needs a client id and a client secret")
	}
	old, err := c.load(ctx)
	if err != nil {
		return err
	}
	s, err := c.discover(ctx, header)
	if err != nil {
		return err
	}
	if err := c.checkIssuer(s, old); err != nil {
		return err
	}
	if len(c.config.Scopes) > 0 {
		s.scope = strings.Join(c.config.Scopes, " ")
	}

	handler := c.machine // it remembers the scopes that it was granted
	if handler == nil {
		config := &extauth.ClientCredentialsHandlerConfig{Credentials: c.fixedClient(s), HTTPClient: c.client}
		handler, err = extauth.NewClientCredentialsHandler(config)
		if err != nil {
			return err
		}
	}
	c.token.Store(nil)
	err = s.authorize(ctx, handler.Authorize)
	if isWrongClient(err) {
		return fmt.Errorf("%w: %s", err, checkClient)
	}
	if err != nil {
		return err
	}
	c.machine = handler

	if c.vault.records == nil || old.ClientID == c.config.ClientID && old.Issuer == s.authority.Issuer {
		return nil
	}
	return c.replace(ctx, &grant{ClientID: c.config.ClientID, Issuer: s.authority.Issuer})
}
