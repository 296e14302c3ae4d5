// Package wiretest stands in for providers in tests: it knows what each would refuse,
// and serves replies in each format. It shares no code with the encoders that it checks.
package wiretest

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Format names a wire format.
type Format string

// The formats.
const (
	Chat      Format = "chat"
	Responses Format = "responses"
	Anthropic Format = "anthropic"
	Gemini    Format = "gemini"
	Ollama    Format = "ollama"
)

// Formats lists them all.
var Formats = []Format{Chat, Responses, Anthropic, Gemini, Ollama}

var legalName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Check returns the reasons why a provider would answer 400 to a request's body.
func Check(format Format, body []byte) error {
	if !utf8.Valid(body) || !json.Valid(body) {
		return errors.New("the body is not JSON in UTF-8")
	}
	c := &checker{used: map[string]bool{}}
	request := gjson.ParseBytes(body)
	switch format {
	case Chat, Ollama:
		c.chat(request, format == Ollama)
	case Responses:
		c.responses(request)
	case Anthropic:
		c.anthropic(request)
	case Gemini:
		c.gemini(request)
	default:
		return fmt.Errorf("there is no format %q", format)
	}
	c.settled()
	return errors.Join(c.faults...)
}

// signed reports whether a call's ID carries [Signature], as those do that a proxy makes and takes back.
func signed(id string) bool { return strings.Contains(id, Signature) }

type checker struct {
	faults []error
	open   []string // calls that have no result yet
	used   map[string]bool
}

func (c *checker) need(ok bool, format string, args ...any) {
	if !ok {
		c.faults = append(c.faults, fmt.Errorf(format, args...))
	}
}

func (c *checker) list(from gjson.Result, field string) []gjson.Result {
	list := from.Get(field)
	c.need(list.IsArray() && len(list.Array()) > 0, "%s must be a list that is not empty", field)
	return list.Array()
}

func (c *checker) call(id, name string, arguments gjson.Result) {
	c.need(id != "" && !c.used[id], "call ID %q is empty or repeated", id)
	c.need(legalName.MatchString(name), "a call has the illegal name %q", name)
	c.need(arguments.IsObject() && json.Valid([]byte(arguments.Raw)), "the arguments of call %q are not an object", id)
	c.used[id], c.open = true, append(c.open, id)
}

func (c *checker) result(id string) {
	c.need(slices.Contains(c.open, id), "result %q answers no open call", id)
	c.open = slices.DeleteFunc(c.open, func(open string) bool { return open == id })
}

func (c *checker) settled() {
	c.need(len(c.open) == 0, "calls %q are not followed by their results", c.open)
	c.open = nil
}

func (c *checker) tools(request gjson.Result, path, schemaField string, limit int) {
	if request.Get("tools").Exists() {
		c.list(request, "tools")
	}
	tools, names := request.Get(path).Array(), map[string]bool{}
	c.need(len(tools) <= limit, "%d tools are more than %d", len(tools), limit)
	for _, t := range tools {
		name, schema := t.Get("name").Str, t.Get(schemaField)
		c.need(legalName.MatchString(name) && !names[name], "tool name %q is illegal or repeated", name)
		c.need(schema.Get("type").Str == "object" && schema.Get("properties").IsObject(),
			"%s: the schema is not an object with properties", name)
		for _, keyword := range []string{"oneOf", "anyOf", "allOf", "enum", "not", "$schema"} {
			c.need(!schema.Get(keyword).Exists(), "%s: %s is at the top of the schema", name, keyword)
		}
		c.arrays(name, schema)
		names[name] = true
	}
}

func (c *checker) arrays(tool string, schema gjson.Result) {
	c.need(schema.Get("type").Str != "array" || schema.Get("items").Exists(), "%s: an array has no items", tool)
	for _, property := range schema.Get("properties").Map() {
		c.arrays(tool, property)
	}
	if items := schema.Get("items"); items.IsObject() {
		c.arrays(tool, items)
	}
}

func (c *checker) image(mime string) {
	c.need(slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mime),
		"%q is not a type of image that is taken", mime)
}

func (c *checker) imageURL(url string) {
	mime, _, _ := strings.Cut(strings.TrimPrefix(url, "data:"), ";")
	c.image(mime)
}

func (c *checker) chat(request gjson.Result, ollama bool) {
	c.need(request.Get("model").Str != "", "model is missing")
	limit := 128
	if ollama {
		limit = 1 << 20
	}
	c.tools(request, `tools.#(type=="function")#.function`, "parameters", limit)
	for i, m := range c.list(request, "messages") {
		role, content := m.Get("role").Str, m.Get("content")
		if role == "tool" {
			c.result(m.Get("tool_call_id").Str)
			c.need(content.Type == gjson.String, "message %d: a result must be text", i)
			continue
		}
		c.settled()
		c.need(role == "user" || role == "assistant" || role == "system" && i == 0, "message %d has the role %q", i, role)
		c.need(content.Type == gjson.String || !ollama && (content.IsArray() || m.Get("tool_calls").Exists()),
			"message %d has no content", i)
		for _, url := range content.Get("#.image_url.url").Array() {
			c.imageURL(url.Str)
		}
		if !m.Get("tool_calls").Exists() {
			continue
		}
		for _, call := range c.list(m, "tool_calls") {
			id, arguments := call.Get("id").Str, call.Get("function.arguments")
			if !ollama {
				arguments = gjson.Parse(arguments.Str)
				c.need(len(id) <= 40 || signed(id), "call ID %q is over 40 characters", id)
			}
			c.call(id, call.Get("function.name").Str, arguments)
		}
	}
}

func (c *checker) responses(request gjson.Result) {
	c.need(request.Get("model").Str != "", "model is missing")
	c.tools(request, "tools", "parameters", 128)
	items := c.list(request, "input")
	for i, item := range items {
		switch id := item.Get("call_id").Str; item.Get("type").Str {
		case "function_call":
			c.need(len(id) <= 64 || signed(id), "call ID %q is over 64 characters", id)
			c.call(id, item.Get("name").Str, gjson.Parse(item.Get("arguments").Str))
		case "function_call_output":
			c.result(id)
		case "reasoning":
			c.need(item.Get("encrypted_content").Str != "",
				"item %d: reasoning that is not stored needs its encrypted content", i)
			c.need(i+1 < len(items) && items[i+1].Get("role").Str != "user",
				"item %d: reasoning lacks the item that followed it", i)
		case "message":
			if item.Get("role").Str == "user" {
				c.settled()
			}
			for _, url := range item.Get("content.#.image_url").Array() {
				c.imageURL(url.Str)
			}
		default:
			c.need(false, "item %d is of no known type", i)
		}
	}
}

func (c *checker) anthropic(request gjson.Result) {
	c.need(request.Get("model").Str != "" && request.Get("max_tokens").Int() > 0, "model or max_tokens is missing")
	c.need(strings.Count(request.Raw, `"cache_control":{`) <= 4, "there are more than four cache marks")
	if budget := request.Get("thinking.budget_tokens"); budget.Exists() {
		c.need(budget.Int() >= 1024 && budget.Int() < request.Get("max_tokens").Int(), "the thinking budget is out of range")
	}
	c.need(!request.Get("thinking").Exists() || !request.Get("temperature").Exists(), "temperature is set beside thinking")
	c.tools(request, "tools", "input_schema", 1<<20)
	for i, m := range c.list(request, "messages") {
		role := m.Get("role").Str
		c.need(role == "user" || role == "assistant", "message %d has the role %q", i, role)
		if role == "assistant" {
			c.settled()
		}
		for _, block := range c.list(m, "content") {
			if role == "user" && block.Get("type").Str != "tool_result" {
				c.settled()
			}
			c.anthropicBlock(block)
		}
		if role == "user" {
			c.settled()
		}
	}
}

func (c *checker) anthropicBlock(block gjson.Result) {
	switch block.Get("type").Str {
	case "text":
		c.need(strings.TrimSpace(block.Get("text").Str) != "", "a text block is blank")
	case "thinking":
		c.need(block.Get("signature").Str != "" && !block.Get("cache_control").Exists(), "thinking is unsigned or marked")
	case "image":
		c.image(block.Get("source.media_type").Str)
	case "tool_use":
		c.need(legalName.MatchString(block.Get("id").Str) || signed(block.Get("id").Str),
			"call ID %s is illegal", block.Get("id").Raw)
		c.call(block.Get("id").Str, block.Get("name").Str, block.Get("input"))
	case "tool_result":
		c.result(block.Get("tool_use_id").Str)
		for _, inner := range block.Get("content").Array() {
			if inner.IsObject() {
				c.anthropicBlock(inner)
			}
		}
	case "document", "redacted_thinking", "server_tool_use":
	default:
		c.need(false, "a block is of no known type: %.80s", block.Raw)
	}
}

func (c *checker) gemini(request gjson.Result) {
	c.tools(request, "tools.0.functionDeclarations", "parametersJsonSchema", 512)
	for i, content := range c.list(request, "contents") {
		role, calls := content.Get("role").Str, 0
		c.need(role == "user" || role == "model", "content %d has the role %q", i, role)
		if role == "model" {
			c.settled()
		}
		for _, part := range c.list(content, "parts") {
			switch call, response := part.Get("functionCall"), part.Get("functionResponse"); {
			case call.Exists():
				c.need(i > 0, "a call comes before any user turn")
				c.need(calls > 0 || part.Get("thoughtSignature").Str != "",
					"content %d: the first call has no thought signature", i)
				c.call(call.Get("id").Str, call.Get("name").Str, call.Get("args"))
				calls++
			case response.Exists():
				c.need(legalName.MatchString(response.Get("name").Str) && response.Get("response").IsObject(),
					"content %d: a response lacks its name or object", i)
				c.result(response.Get("id").Str)
			default:
				c.need(part.Get("text").Str != "" || part.Get("inlineData.data").Str != "", "content %d has an empty part", i)
			}
		}
		if role == "user" {
			c.settled()
		}
	}
}
