package service

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"github.com/troupe/troupe/internal/tests/oauthtest"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/tool"
)

// linkOf gives the shop a server with a login for each user, and returns the token of a user's link to it.
func (s *shop) linkOf(user User) string {
	authority := &oauthtest.Authority{Registers: true}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authority.Serve(w, r, string(succeed(io.ReadAll(r.Body))))
	}))
	s.t.Cleanup(site.Close)
	crm := mcpclient.Server{Name: "crm", URL: site.URL + "/mcp", OAuth: &mcpclient.OAuth{PerUser: true}}
	s.config.Logins = mcpclient.New([]mcpclient.Server{crm}, mcpclient.Options{
		Records: s.config.Store, Key: mcpclient.Key{Secret: strings.Repeat("k", 32)}, PublicURL: "http://127.0.0.1",
	})
	s.t.Cleanup(s.config.Logins.Close)

	call := &tool.Call{Name: mcpclient.SignInKey("crm"), User: tool.User{ID: user.Name}}
	asked := succeed(s.config.Logins.Only("crm").Call(s.t.Context(), call))
	return succeed(url.Parse(asked.Pending.Questions[0].URL)).Query().Get("link")
}
