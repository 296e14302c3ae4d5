// Package library lets package troupehttp reach into a troupe.Runtime. The two are apart so
// that a program which only runs agents links and initialises nothing of the HTTP API.
package library

import "github.com/troupe/troupe/internal/service"

// Inside is what troupehttp needs of a Runtime.
type Inside struct {
	Service *service.Service
	CORS    []string // the pack's
	// ShareReplies has the service share its replies until the Runtime closes. It may be called again.
	ShareReplies func()
}

// Open returns the inside of a *troupe.Runtime. Package troupe sets it.
var Open func(runtime any) Inside
