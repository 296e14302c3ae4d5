package journal

import (
	"github.com/troupe/troupe/internal/text/userid"
	"github.com/troupe/troupe/tool"
)

// User returns whom the run is for.
func (b *RunStarted) User() tool.User {
	via, name := userid.Split(b.Owner)
	return tool.User{ID: b.Owner, Name: name, Via: via, Roles: b.Roles}
}
