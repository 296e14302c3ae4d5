// Package openai spells OpenAI's chat and Responses formats, which many other servers speak too.
package openai

import (
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// Settings are what both formats need to know.
type Settings struct {
	Model           string
	Dialect         Dialect
	ReasoningEffort string
	MaxTokensField  string

	conceded wire.Conceded
}

// Dialect says whose server it is.
type Dialect int

// The dialects.
const (
	Compatible Dialect = iota // any other server
	Official                  // OpenAI, and Azure's versionless API
	DatedAzure                // Azure with an API version
	OpenRouter
)

func (s Settings) official() bool { return s.Dialect == Official || s.Dialect == DatedAzure }

// NeedsResponses reports whether a model's name is that of one which the chat API refuses, at
// least with tools. It is only a first guess, which the server's refusal corrects.
func NeedsResponses(name string) bool {
	name = strings.ToLower(name)
	version, isGPT := strings.CutPrefix(name, "gpt-")
	if !isGPT {
		return strings.Contains(name, "codex") || name == "o1-pro" || name == "o3-pro"
	}
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // the minor number may be missing
	const azuresGPT35 = 35
	switch {
	case major < 5, major == azuresGPT35, strings.Contains(name, "-chat"):
		return false
	case strings.Contains(name, "-codex"), strings.Contains(name, "-pro"):
		return true
	}
	return major > 5 || minor >= 5
}

// streaming is conceded to a server that will not stream a model, as OpenAI will not for unverified accounts.
const streaming = "streaming"

func streamingRemedy() wire.Remedy {
	return wire.Remedy{
		What: streaming, Change: "without streaming",
		Loss:  "replies are not streamed, since the server refuses to",
		Signs: []string{"to stream this model", "'stream' does not support", "streaming is not supported"},
	}
}

// reasons reports whether the model's name may be that of one of OpenAI's reasoning models.
func (s Settings) reasons() bool { return s.official() && !s.modelIs("gpt-3", "gpt-4") }

func (s Settings) rules(history string) wire.Rules {
	r := wire.Rules{History: history, Media: []string{wire.PNG, wire.JPEG, wire.GIF, wire.WebP}}
	if s.Dialect != Compatible {
		r.Media = append(r.Media, wire.PDF)
	}
	if s.official() {
		r.MaxTools = 128
	}
	if s.Dialect == DatedAzure {
		r.MaxDescription = 1024
	}
	return r
}

// outputFormat returns the turn's contract, or nil. Other servers enforce one by a
// grammar, which leaves the model no way to call a tool.
func (s Settings) outputFormat(t wire.Turn) wire.Object {
	if t.Output == nil || t.HasTools && !s.official() {
		return nil
	}
	return wire.Object{"name": "output", "schema": t.Output, "strict": wire.Strict(t.Output)}
}

// function describes a tool.
func function(t model.Tool) wire.Object {
	f := wire.Object{"name": t.Name, "description": t.Description, "parameters": t.Input}
	if t.Strict {
		f["strict"] = true
	}
	return f
}

// Functions returns tools as the chat format lists them.
func Functions(tools []model.Tool) (items []any) {
	for _, t := range tools {
		items = append(items, wire.Object{"type": "function", "function": function(t)})
	}
	return items
}

func writeDataURL(b *wire.Buffer, p model.Part) *wire.Buffer {
	return b.Base64("data:"+p.MIME+";base64,", p.Data)
}

func fileName(p model.Part) string {
	if p.Name == "" {
		return "document.pdf"
	}
	return p.Name
}

func (s Settings) modelIs(families ...string) bool {
	return wire.ContainsAny(strings.ToLower(s.Model), families...)
}
