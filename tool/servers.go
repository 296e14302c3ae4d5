package tool

import "context"

// Server is what a Set knows of a server behind its tools, whose names begin with Name and two underscores.
type Server struct {
	Name string `json:"name"`
	// Instructions are the server's own notes on its tools. The model gets them, marked as the server's.
	Instructions string `json:"instructions,omitempty"`
	// Down says why the server's tools are missing, if they are.
	Down string `json:"down,omitempty"`
}

// ServerSet is a Set with servers behind it. A Set that wraps another should be one too,
// or the model hears nothing of them.
type ServerSet interface {
	Set
	// ListWithServers is List, with the servers that have instructions or are down at that moment.
	ListWithServers(ctx context.Context) ([]Spec, []Server, error)
}

// ListWithServers lists any Set, with its servers if it is a ServerSet.
func ListWithServers(ctx context.Context, set Set) ([]Spec, []Server, error) {
	if set, ok := set.(ServerSet); ok {
		return set.ListWithServers(ctx)
	}
	specs, err := set.List(ctx)
	return specs, nil, err
}

type freshKey struct{}

// WithFreshList returns a context in which a Set asks its servers again, and trusts no list that it has kept.
// A run lists so before it makes an approved call, since a call that fails uses the approval up.
func WithFreshList(ctx context.Context) context.Context {
	return context.WithValue(ctx, freshKey{}, true)
}

// WantsFreshList reports whether ctx comes from [WithFreshList].
func WantsFreshList(ctx context.Context) bool { return ctx.Value(freshKey{}) != nil }
