package tool

import "context"

type userKey struct{}

// WithUser returns a context in which [Set.List] lists a user's tools. A run lists with its owner's.
func WithUser(ctx context.Context, user User) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

// UserOf returns whom a [Set.List] is for. A call names its own user: see [Call.User].
func UserOf(ctx context.Context) User {
	user, _ := ctx.Value(userKey{}).(User)
	return user
}
