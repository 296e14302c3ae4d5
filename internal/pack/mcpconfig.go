package pack

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
)

// LoadMCPConfig reads the servers in a file of Claude Desktop, Claude Code, Cursor or
// VS Code. Put them in a pack's Servers, and its Secrets has theirs too.
func LoadMCPConfig(path string, opts Options) (servers map[string]*Server, warnings Problems, err error) {
	l, err := newLoader(path, opts)
	if err != nil {
		return nil, nil, err
	}
	if base := filepath.Base(l.Dir); base == ".vscode" || base == ".cursor" {
		l.Dir = filepath.Dir(l.Dir)
	}
	if root := l.parse(path); root != nil {
		l.decode(l.fromMCPConfig(root).Under("servers"))
	}
	if err := l.finish(); err != nil {
		return nil, nil, err
	}
	return l.Servers, l.Warnings, nil
}

func (l *loader) fromMCPConfig(root *node) *node {
	servers := &node{Kind: strictyaml.Map, Position: root.Position}
	theirs := cmp.Or(root.Get("mcpServers"), root.Get("servers"), root.Get("mcp").Get("servers"))
	if !theirs.Is(strictyaml.Map) {
		l.problems.Add(root.Position, `the file has no map of "mcpServers" or "servers" at its top level`)
		return servers
	}
	l.replaceEditorVariables(theirs)
	taken := map[string]bool{}
	for i, f := range theirs.Fields {
		if f.Key = legalName(f.Key, maxNameLength-8); f.Key == "" || taken[f.Key] {
			f.Key = fmt.Sprint(cmp.Or(f.Key, "server"), "-", i+1)
		}
		taken[f.Key] = true
		l.respell(f.Value)
		servers.Fields = append(servers.Fields, f)
	}
	return servers
}

// replaceEditorVariables fills in the placeholders that only editors know. What an editor
// would prompt for comes from the environment: ${input:api-key} is ${API_KEY}.
func (l *loader) replaceEditorVariables(servers *node) {
	literal := func(s string) string { return strings.ReplaceAll(s, "${", "$${") }
	known := strings.NewReplacer(
		"${workspaceFolder}", literal(l.Dir),
		"${workspaceFolderBasename}", literal(filepath.Base(l.Dir)),
		"${userHome}", "${HOME:${USERPROFILE}}",
		"${pathSeparator}", string(filepath.Separator),
		"${/}", string(filepath.Separator),
	)
	input := regexp.MustCompile(`\$\{input:([^}]+)\}`)
	servers.Walk(func(n *node) {
		n.Text = input.ReplaceAllStringFunc(known.Replace(n.Text), func(placeholder string) string {
			return "${" + variableFor(input.FindStringSubmatch(placeholder)[1]) + "}"
		})
	})
}

// variableFor names the variable that fills an input, a slot or a connector.
func variableFor(name string) string { return strings.ToUpper(Slug(name)) }

// respell turns another host's server into ours.
func (l *loader) respell(server *node) {
	if !server.Is(strictyaml.Map) {
		return
	}
	if address := cmp.Or(server.Take("serverUrl"), server.Take("httpUrl")); address != nil {
		server.Set("url", address)
	}
	if kind := cmp.Or(server.Take("type"), server.Take("transportType"), server.Take("transport")); kind != nil {
		if kind.Text = strings.ToLower(kind.Text); strings.HasPrefix(kind.Text, "streamable") {
			kind.Text = "http"
		}
		server.Set("transport", kind)
	}
	if timeout := server.Get("timeout"); timeout != nil {
		// Some hosts count seconds and some milliseconds; their ranges barely meet.
		if count, err := strconv.ParseFloat(timeout.Text, 64); err == nil && count > 3600 {
			timeout.Text += "ms"
		} else if err == nil {
			timeout.Text += "s"
		}
	}
	if enabled := server.Take("enabled"); enabled != nil && strings.EqualFold(enabled.Text, "false") {
		server.Set("disabled", &node{Kind: strictyaml.Scalar, Position: enabled.Position, Text: "true", Plain: true})
	}
	l.addEnvFile(server)
	keys, _ := strictyaml.Keys(reflect.TypeFor[Server]())
	server.Fields = slices.DeleteFunc(server.Fields, func(f strictyaml.Field) bool {
		// Other hosts have keys of these names, with other meanings.
		foreign := !slices.Contains(keys, f.Key) || f.Key == "oauth" || f.Key == "sampling"
		if foreign {
			l.Warnings.Add(f.Position, "%q is another host's setting, and is ignored", f.Key)
		}
		return foreign
	})
}

// addEnvFile puts the variables of a server's envFile behind those of its env.
func (l *loader) addEnvFile(server *node) {
	file := server.Take("envFile")
	if disabled := server.Get("disabled"); file.Absent() || disabled != nil && strings.EqualFold(disabled.Text, "true") {
		return
	}
	_ = strictyaml.Expand(file, l.Getenv) // its problems are in Unset too
	if l.problems = append(l.problems, file.Unset...); file.Text == "" {
		return
	}
	values := map[string]string{}
	l.readSettings(l.Resolve(file.Text), func(name, value string) { values[name] = value })
	env := &node{Kind: strictyaml.Map, Position: file.Position}
	for _, name := range names(values) {
		value := &node{Kind: strictyaml.Scalar, Position: file.Position, Text: values[name], Verbatim: true}
		env.Fields = append(env.Fields, strictyaml.Field{Key: name, Position: file.Position, Value: value})
	}
	server.Set("env", strictyaml.Merge(env, server.Get("env")))
}
