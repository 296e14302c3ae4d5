// Package troupehttp serves a [troupe.Runtime] from a program's own HTTP server.
package troupehttp

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/front/agui"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/front/library"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/version"
)

// Options sets up a Handler.
type Options struct {
	// Identify says who sent a request, by the program's own cookie or token. If it fails, or is nil,
	// the request gets 401. The error is not shown to the sender.
	Identify func(*http.Request) (troupe.User, error)
	// Logger, if set, gets a line for each request.
	Logger *slog.Logger
}

// Handler serves AG-UI and the API of runs, threads and approvals, with the rights that `troupe serve`
// would give each user. Mount it under a prefix with [http.StripPrefix].
//
// It only queues runs, so call [troupe.Runtime.Work] in this process or in another on the same store.
// Since Identify may read a cookie, it refuses a write from another site's page, unless the pack's cors lists it.
func Handler(runtime *troupe.Runtime, opts Options) http.Handler {
	inside := library.Open(runtime)
	inside.ShareReplies()
	svc := inside.Service
	logger := cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))

	api := &httpapi.API{Service: svc, Version: version.String(), Logger: logger}
	noRoute := web.Mount("/", nil)
	noRoute.Public = true
	router := &web.Router{
		Service:      svc,
		Tokens:       auth.Delegate(opts.identifier(svc)),
		CORS:         inside.CORS,
		MaxBodyBytes: web.DefaultMaxBodyBytes,
		Logger:       logger,
	}
	return router.Handler(slices.Concat(api.Routes(), api.LoginRoutes(), []web.Route{agui.Route(svc), noRoute}))
}

func (o Options) identifier(svc *service.Service) auth.Identify {
	sameSite := http.NewCrossOriginProtection()
	return func(r *http.Request) (service.User, error) {
		if sameSite.Check(r) != nil {
			return service.User{}, service.Refuse(service.ForeignOrigin, "pages from other origins are refused")
		}
		if o.Identify == nil {
			return service.User{}, service.Refuse(service.Unauthorized, "this server identifies nobody: set Options.Identify")
		}
		user, err := o.Identify(r)
		if err != nil || user.Name == "" {
			return service.User{}, service.Refuse(service.Unauthorized, "sign in first")
		}
		return svc.ProgramUser(user.Name, user.Roles)
	}
}
