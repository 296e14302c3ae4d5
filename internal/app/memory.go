package app

import (
	"net/url"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/tool"
)

// memoryScope returns the scope of the records that hold a user's memories. Each user has their own.
// The pack's scope is the operator's, and everyone's if the pack shares its memory. It also holds
// all that the first release stored, which did not record whose a memory was.
func (a *App) memoryScope(user tool.User) string {
	if a.account(user) == "" || a.Pack.Memory == pack.SharedMemory {
		return "memories/" + a.Pack.Name
	}
	return a.ownMemoryScope(user.ID)
}

func (a *App) ownMemoryScope(id string) string {
	return "user-memories/" + url.PathEscape(a.Pack.Name) + "/" + id
}
