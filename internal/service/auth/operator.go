package auth

import (
	"cmp"
	"fmt"
	"os"
	"os/user"

	"github.com/troupe/troupe/internal/service"
)

// Operator returns whoever started this process, under their login name.
func Operator() service.User {
	name := cmp.Or(os.Getenv("USER"), fmt.Sprintf("uid %d", os.Getuid()))
	if login, err := user.Current(); err == nil {
		name = login.Username
	}
	return service.User{Name: name, Operator: true}
}
