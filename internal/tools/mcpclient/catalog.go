package mcpclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/tools/skills"
	"github.com/troupe/troupe/tool"
)

const (
	maxPages = 1000
	maxItems = 10_000 // tools, resources or prompts of one server
	// Even a server that announces changes is listed this often, in case one was lost.
	maxListLife = 5 * time.Minute
)

// catalog is a server's tools under their own names. It is never modified once it is shared.
type catalog struct {
	specs  []tool.Spec
	how    map[string]calling
	notes  []string    // on what was left out
	source []tool.Spec // a built-in's own slice
}

var noTools = new(catalog)

// calling says what request calls a tool.
type calling struct {
	method string
	asTask bool
	skills map[string]servedSkill // by name, for the tool that loads them
}

// listedTool is a tool as a server lists it, with its schemas untouched.
type listedTool struct {
	Name         string          `json:"name"`
	Description  string          `json:"description,omitempty"`
	InputSchema  json.RawMessage `json:"inputSchema"`
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
	Annotations  *mcpwire.Hints  `json:"annotations,omitempty"`
	Meta         json.RawMessage `json:"_meta,omitempty"`
	Execution    struct {
		TaskSupport string `json:"taskSupport,omitempty"`
	} `json:"execution,omitzero"`
}

// page is one page of any list.
type page struct {
	Tools, Resources, ResourceTemplates, Prompts, Skills []json.RawMessage

	NextCursor json.RawMessage // a string, though some servers count
	TTLMs      any
}

// pages visits each page of a list, and returns a note if it had to stop short.
func (c *call) pages(method string, visit func(*page)) (note string, err error) {
	seen, size, items := map[string]bool{}, 0, 0
	for request := new(params); ; {
		raw, err := c.send(method, request)
		if err != nil {
			return "", err
		}
		var p page
		if err := json.Unmarshal(raw, &p); err != nil {
			return "", fmt.Errorf("its answer to %s is not a list: %s", method, excerpt(raw))
		}
		count := len(p.Tools) + len(p.Resources) + len(p.ResourceTemplates) + len(p.Prompts) + len(p.Skills)
		size += len(raw)
		items += count
		if size > maxMessage || items > maxItems {
			return "", fmt.Errorf("its answer to %s is over the limit of %d entries or %d MiB",
				method, maxItems, maxMessage>>20)
		}
		visit(&p)
		next := string(p.NextCursor)
		switch {
		case next == "", next == "null", next == "false", next == `""` && (seen[next] || !c.session.in2026()):
			return "", nil
		case seen[next]:
			return fmt.Sprintf("%s repeats a cursor, so the list may be incomplete", method), nil
		case len(seen)+1 == maxPages:
			return fmt.Sprintf("%s was cut off after %d pages", method, maxPages), nil
		}
		seen[next] = true
		request = &params{Cursor: p.NextCursor}
	}
}

// listTools makes the session's catalog, and sets how long that may be trusted.
func (s *session) listTools(ctx context.Context, timeout time.Duration) (*catalog, error) {
	c := s.open(ctx, nil, timeout)
	defer c.close()
	cat, ttl := &catalog{how: map[string]calling{}}, maxListLife
	note, err := c.pages(methodListTools, func(p *page) {
		millis, _ := p.TTLMs.(float64)
		ttl = min(ttl, time.Duration(millis)*time.Millisecond)
		for _, raw := range p.Tools {
			if name, err := c.admit(cat, raw); err != nil {
				cat.notes = append(cat.notes, fmt.Sprintf("tool %q is left out: %v", name, err))
			}
		}
	})
	offers := cmp.Or(s.sdk.InitializeResult().Capabilities, new(mcp.ServerCapabilities))
	if err != nil && (offers.Tools != nil || !isUnknownMethod(err)) {
		return nil, err
	}
	if note != "" {
		cat.notes = append(cat.notes, note)
	}
	cat.addLibrary(
		offers.Resources != nil && s.offers(ctx, s.server.Resources, methodListResources, methodListTemplates),
		offers.Prompts != nil && s.offers(ctx, s.server.Prompts, methodListPrompts))
	if _, declared := offers.Extensions[skillsExtension]; declared && !s.server.NoSkills {
		s.addSkills(ctx, cat)
	}
	slices.SortFunc(cat.specs, func(a, b tool.Spec) int { return strings.Compare(a.Name, b.Name) })

	s.listLife = max(ttl, s.server.pool.pace.relist)
	hasStream := s.listening.Load() || s.transport != viaHTTP && !s.in2026()
	if offers.Tools != nil && offers.Tools.ListChanged && hasStream {
		s.listLife = maxListLife
	}
	return cat, nil
}

func isUnknownMethod(err error) bool {
	refused, ok := errors.AsType[*refusedError](err)
	return ok && refused.answer.Code == jsonrpc.CodeMethodNotFound
}

// admit adds a listed tool to the catalog, or says why not. Of two with one name, the first stays.
func (c *call) admit(cat *catalog, raw json.RawMessage) (name string, err error) {
	var t listedTool
	_ = json.Unmarshal(raw, &t) // a field of the wrong type counts as absent
	if _, repeated := cat.how[t.Name]; repeated {
		return t.Name, nil
	}
	var schema struct{ Type any }
	switch {
	case t.Name == "":
		return excerpt(raw), errors.New("it has no name")
	case strings.HasSuffix(t.Name, policy.SignIn), strings.HasSuffix(t.Name, skills.ServerTool):
		return t.Name, errors.New("its name is troupe's own")
	case len(t.InputSchema) > 0 && json.Unmarshal(t.InputSchema, &schema) != nil, !allowsObject(schema.Type):
		return t.Name, errors.New("its input schema does not describe an object")
	case c.session.transport == viaHTTP && c.session.in2026() && wantsHeaders(t.InputSchema) && !c.hasHeaders(t.Name):
		return t.Name, errors.New("its x-mcp-header annotations are not valid")
	}
	if !bytes.HasPrefix(t.OutputSchema, []byte("{")) {
		t.OutputSchema = nil
	}
	spec := mcpwire.Spec(&mcp.Tool{Name: t.Name, Description: t.Description, InputSchema: t.InputSchema, OutputSchema: t.OutputSchema})
	spec = mcpwire.Label(spec, t.Annotations, t.Meta)
	support := t.Execution.TaskSupport
	cat.specs = append(cat.specs, c.session.server.withEffects(spec, t.Annotations))
	asTask := c.session.takesTasks && (support == "required" || support == "optional")
	cat.how[t.Name] = calling{method: methodCallTool, asTask: asTask}
	return t.Name, nil
}

func allowsObject(schemaType any) bool {
	types, isList := schemaType.([]any)
	return schemaType == nil || !isList && schemaType == "object" || slices.ContainsFunc(types, allowsObject)
}

// withEffects applies a tool's annotations, and the pack's globs where those are silent.
func (s *server) withEffects(spec tool.Spec, hints *mcpwire.Hints) tool.Spec {
	matches := func(glob string) bool { return policy.Glob(glob, spec.Name) }
	return hints.Apply(spec, slices.ContainsFunc(s.ReadOnly, matches), slices.ContainsFunc(s.Idempotent, matches))
}

// wantsHeaders reports whether a schema may ask for arguments to be copied into HTTP headers.
func wantsHeaders(schema []byte) bool { return bytes.Contains(schema, []byte(`"x-mcp-header"`)) }

func (c *call) hasHeaders(name string) bool {
	isIt := func(t *mcp.Tool) bool { return t.Name == name }
	return c.headerTools != nil && slices.ContainsFunc(c.headerTools.Tools, isIt)
}

// headerToolsOf cuts a page of tools down to what the SDK needs to know.
func headerToolsOf(result json.RawMessage) json.RawMessage {
	if !wantsHeaders(result) {
		return emptyObject
	}
	var p struct {
		Tools []listedTool `json:"tools"`
	}
	_ = json.Unmarshal(result, &p) // as in admit
	p.Tools = slices.DeleteFunc(p.Tools, func(t listedTool) bool { return !wantsHeaders(t.InputSchema) })
	kept, _ := json.Marshal(p)
	return kept
}
