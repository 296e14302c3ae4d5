package app

import (
	"net/url"
	"slices"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/tool"
)

// operators are the stored owners of runs that whoever runs troupe started: at the command line or
// in Go, with TROUPE_TOKEN, on a server that has no token, and over MCP with no token.
// No other user may be given one of these names, unless the pack lists them.
var operators = []string{"", "admin", "local", "mcp:local", "mcp:anonymous"}

// memoryScope returns the scope of the records that hold a user's memories. Each user has their own.
// The pack's scope is the operator's, and everyone's if the pack shares its memory. It also holds
// all that the first release stored, which did not record whose a memory was.
func (a *App) memoryScope(user tool.User) string {
	isOperator := slices.Contains(operators, user.Name) && a.Pack.Users[user.Name] == nil
	if isOperator || a.Pack.Memory == pack.SharedMemory {
		return "memories/" + a.Pack.Name
	}
	return "user-memories/" + url.PathEscape(a.Pack.Name) + "/" + user.Name
}
