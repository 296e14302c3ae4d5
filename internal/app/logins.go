package app

import (
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/internal/tools/mcpclient/oauth"
)

// What the service needs to complete users' logins to servers.
type (
	// Logins begins and finishes them.
	Logins = mcpclient.Pool
	// LoginLink is one that waits for its user.
	LoginLink = mcpclient.Link
)

// The routes of a login.
const (
	LoginPath         = oauth.LinkPath
	LoginCallbackPath = oauth.CallbackPath
)

// The failures of a login that lie with its user.
var (
	ErrLoginLink    = oauth.ErrLink
	ErrLoginRefused = oauth.ErrRefused
)
