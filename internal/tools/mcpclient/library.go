package mcpclient

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/tool"
)

const glanceTimeout = 3 * time.Second

// offers reports whether resources or prompts are to be offered. Unless the pack says, they are
// if the server lists any: many declare both and have neither.
func (s *session) offers(ctx context.Context, chosen *bool, methods ...string) bool {
	if chosen != nil {
		return *chosen
	}
	return slices.ContainsFunc(methods, func(method string) bool { return s.listsAny(ctx, method) })
}

// listsAny glances at a list once a session, so that the tools stay the same from turn to turn.
func (s *session) listsAny(ctx context.Context, method string) bool {
	if stocked, known := s.stocked.Load(method); known {
		return stocked.(bool)
	}
	c := s.open(ctx, nil, glanceTimeout)
	defer c.close()
	var first page
	raw, err := c.send(method, new(params))
	stocked := err == nil && json.Unmarshal(raw, &first) == nil && len(first.library()) > 0
	s.stocked.Store(method, stocked)
	return stocked
}

func (p *page) library() []json.RawMessage {
	return slices.Concat(p.Resources, p.ResourceTemplates, p.Prompts)
}

// addLibrary offers a server's resources and prompts as tools, under the names that it left free.
func (cat *catalog) addLibrary(resources, prompts bool) {
	const noInput = `{"type":"object","properties":{}}`
	labels := cat.libraryLabels()
	add := func(name, method, description, input string) {
		if _, taken := cat.how[name]; !taken {
			cat.how[name] = calling{method: method}
			spec := tool.Spec{Name: name, Description: description, Input: json.RawMessage(input), ReadOnly: true}
			spec.Untrusted, spec.Private = labels.Untrusted, labels.Private
			spec.Sends = labels.Sends && input != noInput
			cat.specs = append(cat.specs, spec)
		}
	}
	if resources {
		add("list_resources", methodListResources,
			"Lists this server's resources, and the URI templates of further ones.", noInput)
		add("read_resource", methodReadResource, "Reads one of this server's resources.",
			`{"type":"object","properties":{"uri":{"type":"string"}},"required":["uri"]}`)
	}
	if prompts {
		add("list_prompts", methodListPrompts, "Lists this server's prompts and their arguments.", noInput)
		add("get_prompt", methodGetPrompt, "Fills in one of this server's prompts and returns its messages.",
			`{"type":"object","properties":{"name":{"type":"string"},`+
				`"arguments":{"type":"object","additionalProperties":{"type":"string"}}},"required":["name"]}`)
	}
}

// browse runs one of the tools that addLibrary offers.
func (c *call) browse(method string, p *parked) (*tool.Result, error) {
	var args struct {
		URI, Name string
		Arguments map[string]json.RawMessage
	}
	_ = json.Unmarshal(c.Arguments, &args) // what is missing is named below
	switch {
	case method == methodListResources:
		return c.index(methodListResources, methodListTemplates)
	case method == methodListPrompts:
		return c.index(methodListPrompts)
	case method == methodReadResource && args.URI == "":
		return tool.Error("uri must be a string that names a resource"), nil
	case method == methodReadResource:
		return c.rounds(method, &params{URI: args.URI}, p)
	case args.Name == "":
		return tool.Error("name must be a string that names a prompt"), nil
	}
	texts := map[string]string{} // a prompt takes only strings, and models also send numbers
	for name, value := range args.Arguments {
		text := string(value)
		_ = json.Unmarshal(value, &text)
		texts[name] = text
	}
	arguments, _ := json.Marshal(texts)
	return c.rounds(method, &params{Name: args.Name, Arguments: arguments}, p)
}

// index lists resources or prompts, one to a line, without their icons and metadata.
func (c *call) index(methods ...string) (*tool.Result, error) {
	var text strings.Builder
	seen := map[string]bool{}
	for _, method := range methods {
		note, err := c.pages(method, func(p *page) {
			for _, raw := range p.library() {
				var entry struct {
					URI         string          `json:"uri,omitempty"`
					URITemplate string          `json:"uriTemplate,omitempty"`
					Name        string          `json:"name,omitempty"`
					Description string          `json:"description,omitempty"`
					MIMEType    string          `json:"mimeType,omitempty"`
					Arguments   json.RawMessage `json:"arguments,omitempty"`
				}
				_ = json.Unmarshal(raw, &entry) // a field of the wrong type is left out
				if !seen[string(raw)] {
					seen[string(raw)] = true
					line, _ := plainjson.Marshal(entry) // it was decoded from JSON
					text.WriteString(string(line) + "\n")
				}
			}
		})
		if err != nil && (method != methodListTemplates || !isUnknownMethod(err)) {
			return nil, err
		}
		if note != "" {
			text.WriteString("(" + note + ")\n")
		}
	}
	if text.Len() == 0 {
		return tool.Text("(none)"), nil
	}
	return tool.Text(text.String()), nil
}
