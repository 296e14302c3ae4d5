package pack

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
)

// translate turns another host's server into ours.
func (h *hostFile) translate(server *node) {
	rename(server, "url", "httpUrl", "serverUrl")
	rename(server, "headers", "http_headers")
	rename(server, "enabled_tools", "includeTools")
	rename(server, "disabled_tools", "excludeTools", "disabledTools")
	rename(server, "transport", "transportType", "type")
	if kind := server.Get("transport"); kind != nil {
		kind.Text = strings.ToLower(kind.Text)
		if strings.HasPrefix(kind.Text, "streamable") {
			kind.Text = "http"
		}
	}
	if enabled := server.Take("enabled"); enabled != nil && strings.EqualFold(enabled.Text, "false") {
		disable(server)
	}
	h.translateTimeouts(server)
	h.translateOAuth(server)
	h.addEnvFile(server)
	addNamedVariables(server)

	keys, _ := strictyaml.Keys(reflect.TypeFor[Server]())
	// VS Code has a key sampling with another meaning, and a sandbox of another shape.
	theirs := []string{"sampling"}
	if box := server.Get("sandbox"); box.Get("filesystem") != nil || box.Get("network").Get("allowedDomains") != nil {
		theirs = append(theirs, "sandbox")
	}
	h.ignoreAllBut(server, slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(theirs, key) }))
}

// rename moves the value of the first of some keys that a map has to our key.
func rename(n *node, ours string, theirs ...string) {
	for _, key := range slices.Backward(theirs) {
		if value := n.Take(key); value != nil {
			n.Set(ours, value)
		}
	}
}

func disable(server *node) {
	server.Set("disabled", &node{Kind: strictyaml.Scalar, Position: server.Position, Text: "true", Plain: true})
}

func (h *hostFile) ignoreAllBut(n *node, keys []string) {
	n.Fields = slices.DeleteFunc(n.Fields, func(f strictyaml.Field) bool {
		foreign := !slices.Contains(keys, f.Key)
		if foreign {
			h.Warnings.Add(f.Position, "%q is another host's setting, and is ignored", f.Key)
		}
		return foreign
	})
}

// translateTimeouts gives each timeout its unit.
func (h *hostFile) translateTimeouts(server *node) {
	if timeout := server.Get("timeout"); timeout != nil {
		// Some hosts count seconds and some milliseconds; their ranges barely meet.
		count, err := strconv.ParseFloat(timeout.Text, 64)
		switch {
		case err != nil:
		case count > 3600 || h.gemini:
			timeout.Text += "ms"
		default:
			timeout.Text += "s"
		}
	}
	for _, codex := range []struct{ theirs, ours, unit string }{
		{"tool_timeout_sec", "timeout", "s"},
		{"startup_timeout_ms", "start_timeout", "ms"},
		{"startup_timeout_sec", "start_timeout", "s"},
	} {
		if timeout := server.Take(codex.theirs); timeout != nil {
			timeout.Text += codex.unit
			server.Set(codex.ours, timeout)
		}
	}
}

// translateOAuth reads a fixed client as Claude Code, Gemini CLI, Codex and Cursor write it.
func (h *hostFile) translateOAuth(server *node) {
	if server.Get("auth").Get("CLIENT_ID") != nil {
		rename(server, "oauth", "auth")
	}
	oauth := server.Take("oauth")
	if !oauth.Is(strictyaml.Map) { // some hosts write true or false
		oauth = strictyaml.NewMap(server.Position)
	}
	if scopes := server.Take("scopes"); scopes != nil {
		oauth.Set("scopes", scopes)
	}
	oauth.Take("enabled") // troupe logs in only when told to
	rename(oauth, "client_id", "clientId", "CLIENT_ID")
	rename(oauth, "client_secret", "clientSecret", "CLIENT_SECRET")
	rename(oauth, "redirect_uri", "redirectUri", "callback_url")
	rename(oauth, "port", "callback_port")
	rename(oauth, "scopes", "scope")
	if port := oauth.Take("callbackPort"); !port.Absent() {
		// The client was registered with the redirect that Claude Code uses.
		redirect := "http://localhost:" + strings.TrimSuffix(port.Text, ".0") + "/callback"
		oauth.Set("redirect_uri", strictyaml.NewText(port.Position, redirect))
	}
	if uri := oauth.Get("redirect_uri"); uri != nil && !strings.Contains(uri.Text, "${") && !isLoopbackRedirect(uri.Text) {
		h.Warnings.Add(uri.Position, "this is not a port of this machine, so the login's redirect cannot go there")
		oauth.Take("redirect_uri")
	}
	if scopes := oauth.Get("scopes"); scopes.Is(strictyaml.Scalar) {
		oauth.Set("scopes", listOfWords(scopes, strings.Fields(scopes.Text)))
	}
	keys, _ := strictyaml.Keys(reflect.TypeFor[OAuth]())
	h.ignoreAllBut(oauth, keys)
	if len(oauth.Fields) > 0 {
		server.Set("oauth", oauth)
	}
}

// listOfWords returns the parts of a text as a list, at the text's position.
func listOfWords(text *node, words []string) *node {
	list := strictyaml.NewList(text.Position)
	for _, word := range words {
		list.Append(strictyaml.NewText(text.Position, word))
	}
	return list
}

// addNamedVariables reads the keys by which Codex names a variable in place of a value.
func addNamedVariables(server *node) {
	add := func(section, key string, at Position, template string) {
		entry := strictyaml.NewText(at, template).Under(key)
		server.Set(section, strictyaml.Merge(entry, server.Get(section)))
	}
	if name := server.Take("bearer_token_env_var"); name != nil {
		add("headers", "Authorization", name.Position, "Bearer ${"+name.Text+"}")
	}
	if headers := server.Take("env_http_headers"); headers != nil {
		for _, f := range headers.Fields {
			add("headers", f.Key, f.Position, "${"+f.Value.Text+":}")
		}
	}
	if names := server.Take("env_vars"); names != nil {
		for _, item := range names.Items {
			name := cmp.Or(item.Get("name"), item).Text
			add("env", name, item.Position, "${"+name+":}")
		}
	}
}

// addEnvFile puts the variables of a server's envFile behind those of its env.
func (h *hostFile) addEnvFile(server *node) {
	file, disabled := server.Take("envFile"), server.Get("disabled")
	if file.Absent() || disabled != nil && strings.EqualFold(disabled.Text, "true") {
		return
	}
	_ = strictyaml.Expand(file, h.Getenv) // its problems are in Unset too
	h.problems = append(h.problems, file.Unset...)
	if file.Text == "" {
		return
	}
	values := map[string]string{}
	h.readSettings(h.Resolve(file.Text), func(name, value string) { values[name] = value })
	env := strictyaml.NewMap(file.Position)
	for _, name := range names(values) {
		value := &node{Kind: strictyaml.Scalar, Position: file.Position, Text: values[name], Verbatim: true}
		env.Fields = append(env.Fields, strictyaml.Field{Key: name, Position: file.Position, Value: value})
	}
	server.Set("env", strictyaml.Merge(env, server.Get("env")))
}
