package pack

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/naming"
)

// LoadMCPConfig reads the servers in another MCP host's file. Put them in a pack's Servers,
// and its Secrets has theirs too.
func LoadMCPConfig(path string, opts Options) (servers map[string]*Server, warnings Problems, err error) {
	l, err := newLoader(path, opts)
	if err != nil {
		return nil, nil, err
	}
	file := &hostFile{loader: l, gemini: filepath.Base(l.Dir) == ".gemini"}
	l.Dir = projectRoot(l.Dir)
	if root := file.read(path); root != nil {
		l.decode(file.servers(root).Under("servers"))
	}
	if err := l.finish(); err != nil {
		return nil, nil, err
	}
	secrets := l.Secrets()
	for _, server := range l.Servers {
		server.secrets = secrets
	}
	return l.Servers, l.Warnings, nil
}

// projectRoot returns where a host starts the servers of a file in dir: above its own settings folder.
func projectRoot(dir string) string {
	for _, folder := range []string{
		".vscode", ".cursor", ".gemini", ".codex", ".claude", ".roo", ".zed", ".qwen", ".amazonq", ".kiro/settings",
	} {
		if root, ok := strings.CutSuffix(dir, filepath.FromSlash("/"+folder)); ok {
			return filepath.Clean(root + string(filepath.Separator))
		}
	}
	return dir
}

// hostFile is another host's file, being turned into a pack's servers.
type hostFile struct {
	*loader
	gemini bool // Gemini CLI reads $NAME as a variable, and every timeout as milliseconds
}

func (h *hostFile) read(path string) *node {
	if !strings.EqualFold(filepath.Ext(path), ".toml") {
		return h.parse(path)
	}
	text, problems := h.text(path)
	if problems != nil {
		return h.keep(nil, problems)
	}
	root := h.keep(strictyaml.ParseTOML(path, text))
	root.Walk(func(n *node) { n.Verbatim = true }) // Codex has no placeholders
	return root
}

func (h *hostFile) servers(root *node) *node {
	servers := strictyaml.NewMap(root.Position)
	theirs := cmp.Or(root.Get("mcpServers"), root.Get("servers"), root.Get("mcp").Get("servers"),
		root.Get("mcp_servers"), root.Get("context_servers"))
	if !theirs.Is(strictyaml.Map) {
		h.problems.Add(root.Position, `the file has no map of "mcpServers", "servers" or "mcp_servers" at its top level`)
		return servers
	}
	h.replaceVariables(theirs)

	const suffixRoom = 8 // for the number that tells two names apart
	taken := map[string]bool{}
	for i, f := range theirs.Fields {
		if f.Value.Is(strictyaml.Map) {
			if isExcluded(root.Get("mcp"), f.Key) {
				disable(f.Value)
			}
			h.translate(f.Value)
		}
		f.Key = naming.Legal(f.Key, naming.MaxLength-suffixRoom)
		if f.Key == "" || taken[f.Key] {
			f.Key = fmt.Sprint(cmp.Or(f.Key, "server"), "-", i+1)
		}
		taken[f.Key] = true
		servers.Fields = append(servers.Fields, f)
	}
	return servers
}

// isExcluded applies Gemini CLI's mcp.allowed and mcp.excluded to a server's name.
func isExcluded(settings *node, name string) bool {
	lists := func(list *node) bool {
		return list != nil && slices.ContainsFunc(list.Items, func(n *node) bool { return n.Text == name })
	}
	allowed := settings.Get("allowed")
	return lists(settings.Get("excluded")) || allowed.Is(strictyaml.List) && !lists(allowed)
}

// replaceVariables rewrites the placeholders that only other hosts know. What an editor
// would prompt for comes from the environment: ${input:api-key} is ${API_KEY}.
func (h *hostFile) replaceVariables(servers *node) {
	literal := func(s string) string { return strings.ReplaceAll(s, "${", "$${") }
	known := strings.NewReplacer(
		"${workspaceFolder}", literal(h.Dir),
		"${workspaceFolderBasename}", literal(filepath.Base(h.Dir)),
		"${userHome}", "${HOME:${USERPROFILE}}",
		"${pathSeparator}", string(filepath.Separator),
		"${/}", string(filepath.Separator),
	)
	input := regexp.MustCompile(`\$\{input:([^}]+)\}`)
	bare := regexp.MustCompile(`\$[A-Za-z_]\w*`)
	servers.Walk(func(n *node) {
		if n.Verbatim {
			return
		}
		if h.gemini {
			n.Text = bare.ReplaceAllStringFunc(n.Text, h.braced)
		}
		n.Text = input.ReplaceAllStringFunc(known.Replace(n.Text), func(placeholder string) string {
			return "${" + naming.Variable(input.FindStringSubmatch(placeholder)[1]) + "}"
		})
	})
}

// braced turns $NAME into ${NAME}. Like Gemini CLI, it leaves one that is not set as typed.
func (h *hostFile) braced(variable string) string {
	if h.Getenv(variable[1:]) == "" {
		return variable
	}
	return "${" + variable[1:] + "}"
}
