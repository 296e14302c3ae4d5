package troupe

import (
	"sync"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/pack"
)

// given holds the credentials that NewModel and Connect were given. A Runtime sees only
// the seams' interfaces, perhaps wrapped, so it cannot ask its models and tools for them.
var given sync.Map

func remember(p pack.Pack) {
	for _, secret := range p.Secrets() {
		given.Store(secret, true)
	}
}

func (o Options) redactor() *redact.Redactor {
	secrets := append(pack.Empty(pack.Options{}).Secrets(), o.Secrets...)
	for secret := range given.Range {
		secrets = append(secrets, secret.(string))
	}
	return redact.New(secrets...)
}
