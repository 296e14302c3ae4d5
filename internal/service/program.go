package service

import "github.com/troupe/troupe/internal/text/userid"

// viaProgram vouches for the users whom a Go program names. No pack's user can have this name. It is stored in IDs.
const viaProgram = "(program)"

// ProgramUser returns someone whom a Go program vouches for. As with an identity provider,
// they are never one of the pack's users, and with no role they are a guest.
func (s *Service) ProgramUser(name string, roles []string) (User, error) {
	if err := CheckName(name); err != nil {
		return User{}, err
	}
	return User{Name: userid.Join(viaProgram, name, s.config.Users), Roles: roles, Guest: len(roles) == 0}, nil
}
