package httpapi

import (
	"crypto/rand"
	"errors"
	"html/template"
	"net/http"
	"sync"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

// browserCookie holds the secret that ties a login to the browser that began it.
const browserCookie = "troupe-login"

// LoginRoutes lists the pages on which a user signs in to a server. They are for a browser, and no part of the API.
func (a *API) LoginRoutes() []web.Route {
	return []web.Route{
		a.loginRoute("GET "+service.LoginPath, a.showLogin),
		a.loginRoute("POST "+service.LoginPath, a.beginLogin),
		a.loginRoute("GET "+service.LoginCallbackPath, a.finishLogin),
	}
}

type loginPage struct {
	service.Login
	Done    bool
	Problem string
}

var loginTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Sign in</title>
<style>body { font: 1.1rem/1.5 system-ui; max-width: 32rem; margin: 15vh auto; padding: 1rem } button { font: inherit }</style>
{{if .Problem -}}
<h1>Not signed in</h1>
<p>{{.Problem}}</p>
{{- else if .Done -}}
<h1>Signed in to {{.Server}}</h1>
<p>You can close this page, and go back to your conversation.</p>
{{- else -}}
<h1>Sign in to {{.Server}}</h1>
<p>An agent that works for <b>{{or .User "the operator"}}</b> will be able to use the account that you sign in with.</p>
<p>Go on only if that is you, and this link came from your own conversation. If someone sent it to you, close this page.</p>
<form method="post"><button>Continue</button></form>
{{- end}}
`))
})

// loginRoute answers a failure with a page. Only the log gets a cause that is the operator's business.
func (a *API) loginRoute(pattern string, serve func(x *web.Exchange, browser string) error) web.Route {
	const summary = "A step of the link by which a user logs in to an MCP server."
	return web.Route{Pattern: pattern, Summary: summary, Public: true, Serve: func(x *web.Exchange) error {
		header := x.Writer.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
		var browser string
		if cookie, err := x.Cookie(browserCookie); err == nil && len(cookie.Value) == len(rand.Text()) {
			browser = cookie.Value
		}
		err := serve(x, browser)
		if err == nil {
			return nil
		}
		page := loginPage{Problem: "The sign-in failed. Try your link again, or tell whoever runs this service."}
		status := http.StatusBadGateway
		if refusal, ok := errors.AsType[*service.Refusal](err); ok {
			page.Problem, status = refusal.Error(), web.Known(refusal).Status
		}
		return errors.Join(err, showPage(x, status, page))
	}}
}

func showPage(x *web.Exchange, status int, page loginPage) error {
	x.Writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	x.Writer.WriteHeader(status)
	return loginTemplate().Execute(x.Writer, page)
}

// showLogin asks first, so that a chat's preview does not spend the link, and nobody signs in for another unawares.
func (a *API) showLogin(x *web.Exchange, browser string) error {
	login, err := a.Service.Login(x.Context(), x.User, x.URL.Query().Get("link"), browser)
	if err != nil {
		return err
	}
	return showPage(x, http.StatusOK, loginPage{Login: login})
}

func (a *API) beginLogin(x *web.Exchange, browser string) error {
	// Even a site that may call the API must not press the button for its visitor.
	if new(http.CrossOriginProtection).Check(x.Request) != nil {
		return service.Refuse(service.Forbidden, "Open the link itself, and press Continue there.")
	}
	if browser == "" {
		browser = rand.Text()
	}
	page, err := a.Service.BeginLogin(x.Context(), x.User, x.URL.Query().Get("link"), browser)
	if err != nil {
		return err
	}
	// With no path it goes to the folder that the callback is in too, also behind a proxy that adds a prefix.
	http.SetCookie(x.Writer, &http.Cookie{
		Name: browserCookie, Value: browser, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: x.TLS != nil || x.Header.Get("X-Forwarded-Proto") == "https",
	})
	http.Redirect(x.Writer, x.Request, page, http.StatusSeeOther)
	return nil
}

func (a *API) finishLogin(x *web.Exchange, browser string) error {
	login, page, err := a.Service.FinishLogin(x.Context(), x.URL.Query(), browser)
	switch {
	case err != nil:
		return err
	case page != "":
		http.Redirect(x.Writer, x.Request, page, http.StatusSeeOther)
		return nil
	}
	return showPage(x, http.StatusOK, loginPage{Login: login, Done: true})
}
