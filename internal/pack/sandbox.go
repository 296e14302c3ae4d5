package pack

// Sandbox is what a server's command, or the commands of the built-in tools server, may reach.
type Sandbox struct {
	Read    []string `json:"read"`    // Files and folders to read, beside the system's programs and libraries.
	Write   []string `json:"write"`   // Files and folders to read and change.
	Network bool     `json:"network"` // Allows the network.
}

// checkSandbox makes a sandbox's paths absolute.
func (l *loader) checkSandbox(s *Server) {
	at := s.At("sandbox")
	switch given := s.node.Get("sandbox"); {
	case given == nil:
		return
	case given.Absent():
		l.problems.Add(at, "say what the sandbox allows, as in {read: [docs]}, or write {} for nothing")
	case !s.has("command") && s.Builtin != "tools" && (s.Builtin != "" || !s.has("builtin")):
		l.problems.Add(at, "only a command, or the built-in server tools, runs programs that a sandbox can confine")
	}
	if s.Sandbox == nil {
		return
	}
	for key, paths := range map[string][]string{"read": s.Sandbox.Read, "write": s.Sandbox.Write} {
		for i, path := range paths {
			if isBlank(path) && s.Unset == nil { // it would stand for the pack's whole folder
				l.problems.Add(s.At("sandbox", key), "a path under %s is empty", key)
			}
			paths[i] = l.Resolve(path)
		}
	}
}
