package cli

import (
	"context"
	"sync"

	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
)

// operator returns whoever is at the command line.
var operator = sync.OnceValue(auth.Operator)

// observe tells o of every run that this process works on, until stop is called.
func observe(svc *service.Service, o service.Observer) (stop func()) {
	stop, _ = svc.Observe(context.Background(), operator(), "", o) // an operator is never refused
	return stop
}
