package pack

import (
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/policy"
)

// Server is an MCP server. Once loaded it has a Transport, and only that transport's fields.
type Server struct {
	Entry
	Command string            `json:"command"` // The program to start. One with a / is relative to the pack.
	Args    []string          `json:"args"`    // Its arguments.
	Env     map[string]string `json:"env"`     // Its variables, or a built-in server's settings.
	Cwd     string            `json:"cwd"`     // Its working folder; by default, the pack's.
	Sandbox *Sandbox          `json:"sandbox"` // Confines it to these files, and keeps it off the network.

	URL     string            `json:"url"`     // The address of a remote server.
	Headers map[string]string `json:"headers"` // Sent with every request.
	OAuth   *OAuth            `json:"oauth"`   // How troupe login signs in.

	// One of troupe's own servers.
	Builtin string `json:"builtin" oneof:"toolbox tools team-fs mem-mcp"`
	// Chooses, when there is a url beside a command or builtin.
	Transport string `json:"transport" oneof:"stdio http sse"`
	Protocol  string `json:"protocol"` // The newest protocol version to try.

	Timeout      time.Duration `json:"timeout" is:"positive"`       // For one call.
	StartTimeout time.Duration `json:"start_timeout" is:"positive"` // For starting and connecting.

	Shared      bool          `json:"shared"`                     // Gives all users one session, or process, in place of one each.
	MaxSessions int           `json:"max_sessions" is:"positive"` // How many users may have a session at once.
	IdleTimeout time.Duration `json:"idle_timeout" is:"positive"` // Closes a user's session that has been unused for this long.

	ReadOnly      []string `json:"read_only"`      // Globs of tools that only read, where their annotations do not say.
	Idempotent    []string `json:"idempotent"`     // Globs of tools that are safe to repeat, where their annotations do not say.
	EnabledTools  []string `json:"enabled_tools"`  // Globs of the only tools to take from the server.
	DisabledTools []string `json:"disabled_tools"` // Globs of tools to leave out.
	Resources     *bool    `json:"resources"`      // Offers its resources as tools. By default, if it lists any.
	Prompts       *bool    `json:"prompts"`        // Offers its prompts as tools. By default, if it lists any.
	Skills        *bool    `json:"skills"`         // Offers its skills to agents that have one of its tools. On by default.

	Untrusted []string `json:"untrusted"` // Globs of the tools whose results may hold a stranger's words.
	Private   []string `json:"private"`   // Globs of the tools whose results may hold private data.
	Sends     []string `json:"sends"`     // Globs of the tools that can send data out.

	Required    bool   `json:"required"`     // Fails a run when the server is down.
	Disabled    bool   `json:"disabled"`     // Never starts the server.
	Sampling    bool   `json:"sampling"`     // Lets the server borrow the calling agent's model.
	QuestionsBy string `json:"questions_by"` // The role that answers the server's questions; by default, the run's owner.

	secrets []string // of the other host's file that it came from
}

// Labelling returns what the pack says of the server's tools.
func (s *Server) Labelling() policy.Labelling {
	return policy.Labelling{Untrusted: s.Untrusted, Private: s.Private, Sends: s.Sends}
}

// OAuth is a client of a server's authorization server.
type OAuth struct {
	ClientID     string   `json:"client_id"`          // By default, troupe registers a client.
	ClientSecret string   `json:"client_secret"`      // For a confidential client.
	Scopes       []string `json:"scopes"`             // What to ask for.
	Port         int      `json:"port" is:"positive"` // The port of the loopback redirect.
	RedirectURI  string   `json:"redirect_uri"`       // The whole loopback redirect, in place of port.
	Issuer       string   `json:"issuer"`             // The only authorization server to use.
	PerUser      bool     `json:"per_user"`           // Has each user sign in for themselves, by a link.

	// How to get a token.
	Grant string `json:"grant" oneof:"authorization_code client_credentials"`
}

func (l *loader) checkServer(s *Server) {
	if strings.Contains(s.Name, policy.Separator) {
		l.problems.Add(s.Position, "a server's name cannot hold __, which parts it from a tool's name")
	}
	l.chooseTransport(s)
	switch s.Transport {
	case "stdio":
		if len(s.Headers) > 0 && !s.has("url") {
			l.Warnings.Add(s.At("headers"), "headers go only to a url; a command takes its key from env")
		}
		s.Unset = s.unsetExcept("url", "headers", "oauth")
		s.URL, s.Headers, s.OAuth = "", nil, nil
		s.Cwd = l.Resolve(s.Cwd)
		if filepath.Base(s.Command) != s.Command && s.Command != "" {
			s.Command = l.Resolve(s.Command)
		}
	case "http", "sse":
		if len(s.Env) > 0 && !s.has("command") && !s.has("builtin") {
			l.Warnings.Add(s.At("env"), "env goes only to a command; a url takes its key from headers")
		}
		s.Unset = s.unsetExcept("command", "args", "env", "cwd", "builtin", "sandbox")
		s.Command, s.Args, s.Env, s.Cwd, s.Builtin = "", nil, nil, "", ""
		s.Sandbox = nil
	}
	l.checkSandbox(s)
	l.checkURL(&s.Entry, "url", s.URL)
	l.checkHeaders(&s.Entry, s.Headers)
	for name := range s.Env {
		if (name == "" || strings.ContainsAny(name, "=\x00")) && !l.problems.Full() {
			l.problems.Add(s.At("env", name), `write each variable as "NAME: value"`)
		}
	}
	for key, globs := range map[string][]string{
		"read_only": s.ReadOnly, "idempotent": s.Idempotent,
		"enabled_tools": s.EnabledTools, "disabled_tools": s.DisabledTools,
		policy.Untrusted: s.Untrusted, policy.Private: s.Private, policy.Sends: s.Sends,
	} {
		for i, glob := range globs {
			l.checkGlob(glob, s.node.Get(key).Items[i].Position)
		}
	}
	if s.OAuth != nil {
		l.checkOAuth(s)
	}
	if l.nobodyHolds(s.QuestionsBy) {
		l.Warnings.Add(s.At("questions_by"), "no user has the role %q, so it cannot answer over HTTP", s.QuestionsBy)
	}
	if s.Shared && s.Builtin == "mem-mcp" {
		l.problems.Add(s.At("shared"), "memories are the pack's: to share them, write `memory: shared` at its top")
	}
	if s.Disabled {
		s.Unset = nil
	}
}

func (l *loader) checkPerUser(s *Server) {
	at := s.At("oauth", "per_user")
	if s.Shared {
		l.problems.Add(at, "users who have their own logins cannot share a session: remove per_user or shared")
	}
	if s.OAuth.Grant == "client_credentials" {
		l.problems.Add(at, "client_credentials signs in no user: remove per_user or grant")
	}
	for name := range s.Headers {
		if strings.EqualFold(name, "Authorization") {
			l.problems.Add(at, "the Authorization header would stand in for every user's login: remove it, or per_user")
		}
	}
}

func (l *loader) checkOAuth(s *Server) {
	if s.OAuth.PerUser {
		l.checkPerUser(s)
	}
	if s.OAuth.Port > 65535 {
		l.problems.Add(s.At("oauth", "port"), "port cannot be more than 65535")
	}
	if s.OAuth.Issuer != "" && !isWebAddress(s.OAuth.Issuer) {
		l.problems.Add(s.At("oauth", "issuer"), "issuer must be an address that starts with https://")
	}
	if s.OAuth.RedirectURI != "" && !isLoopbackRedirect(s.OAuth.RedirectURI) {
		l.problems.Add(s.At("oauth", "redirect_uri"),
			"redirect_uri must lead to a port of this machine, as http://localhost:8765/callback does")
	}
}

func isLoopbackRedirect(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "http" && u.Port() != "" &&
		(u.Hostname() == "localhost" || u.Hostname() == "127.0.0.1")
}

func (l *loader) chooseTransport(s *Server) {
	local, remote := s.has("command") || s.has("builtin"), s.has("url")
	switch {
	case s.has("command") && s.has("builtin"):
		l.problems.Add(s.At("builtin"), "a server has command or builtin, not both")
	case !local && !remote:
		l.missing(&s.Entry, "command, url or builtin")
	case s.Transport == "stdio" && !local:
		l.missing(&s.Entry, "command or builtin, since its transport is stdio")
	case (s.Transport == "http" || s.Transport == "sse") && !remote:
		l.missing(&s.Entry, "url, since its transport is "+s.Transport)
	case s.has("transport"):
	case local && remote:
		l.missing(&s.Entry, "transport: stdio or http, since it can be reached both ways")
	case local:
		s.Transport = "stdio"
	default:
		s.Transport = "http"
	}
}
