package httpapi

import (
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service/auth"
)

type signInOffer struct {
	Issuer string `json:"issuer,omitempty"`
}

type signInRequest struct {
	RedirectURI string `json:"redirect_uri"`
}

type signInCode struct {
	RedirectURI string `json:"redirect_uri"`
	Code        string `json:"code"`
	Verifier    string `json:"verifier"`
}

type signedIn struct {
	Token string `json:"token"`
}

// signInRoutes serve the console alone, so /openapi.json leaves them out.
func (a *API) signInRoutes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			Pattern: "GET /sign-in", Public: true,
			Summary: "For the console: the identity provider, if there is one.",
		}, a.offerSignIn),
		web.Handle(web.Route{
			Pattern: "POST /sign-in/begin", Public: true,
			Summary: "For the console: begin to sign in at the identity provider.",
		}, a.beginSignIn),
		web.Handle(web.Route{
			Pattern: "POST /sign-in/finish", Public: true,
			Summary: "For the console: exchange the provider's code for a token.",
		}, a.finishSignIn),
	}
}

func (a *API) offerSignIn(*web.Exchange, web.None) (signInOffer, error) {
	return signInOffer{a.Provider.SignInIssuer()}, nil
}

func (a *API) beginSignIn(x *web.Exchange, req signInRequest) (auth.SignIn, error) {
	return a.Provider.BeginSignIn(x.Context(), req.RedirectURI)
}

func (a *API) finishSignIn(x *web.Exchange, req signInCode) (signedIn, error) {
	token, err := a.Provider.FinishSignIn(x.Context(), req.RedirectURI, req.Code, req.Verifier)
	return signedIn{token}, err
}
