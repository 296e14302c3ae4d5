package mcpwire

// User is a [tool.User] on the wire.
type User struct {
	ID    string   `json:"id"`
	Name  string   `json:"name"`
	Via   string   `json:"via,omitempty"`
	Roles []string `json:"roles,omitempty"`
}
