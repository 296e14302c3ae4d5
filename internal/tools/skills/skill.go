// Package skills gives an agent Agent Skills (agentskills.io), from folders and from MCP servers, as one tool.
//
// The tool's description lists each skill's name and description. A call returns a skill's
// instructions, or one of its files. No other field of a skill is acted on, so allowed-tools approves nothing.
package skills

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/troupe/troupe/internal/text/frontmatter"
	"github.com/troupe/troupe/internal/text/media"
	"github.com/troupe/troupe/internal/text/textfile"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const (
	// MainFile makes a folder a skill.
	MainFile = "SKILL.md"
	// MaxSkills bounds those of an agent's folders, and those of each server. Every request lists them.
	MaxSkills = 200
	// MaxFileBytes bounds a file of a skill.
	MaxFileBytes = 16 << 20

	maxMainBytes   = 1 << 20
	maxFrontBytes  = 64 << 10
	maxName        = 64   // characters
	maxDescription = 1024 // characters
	maxListedFiles = 100
)

// Skill is what a model knows of a skill before it loads it.
type Skill struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// ForPeople is Claude Code's mark on a skill that only a person may invoke.
	ForPeople bool `json:"disable-model-invocation" yaml:"disable-model-invocation"`
}

// Parse reads a SKILL.md. The skill is as it was written: see [Skill.Tidy].
func Parse(data []byte) (s Skill, body string, err error) {
	if len(data) > maxMainBytes {
		return s, "", fmt.Errorf("it is over the limit of %d MiB: move the details to other files", maxMainBytes>>20)
	}
	text, err := textfile.DecodeConfig(data)
	if err != nil {
		return s, "", err
	}
	front, body, closed := frontmatter.Split(text)
	switch {
	case !closed:
		return s, "", errors.New("its front matter has no closing --- line")
	case front == "":
		return s, "", errors.New("it must begin with a name and a description, between two --- lines")
	case len(front) > maxFrontBytes:
		return s, "", fmt.Errorf("its front matter is over the limit of %d KiB", maxFrontBytes>>10)
	}
	// Other hosts read a description that holds a colon and has no quotes.
	err = yaml.Unmarshal([]byte(front), &s)
	if err != nil && yaml.Unmarshal([]byte(frontmatter.QuoteDescription(front)), &s) != nil {
		return s, "", fmt.Errorf("its front matter cannot be read: %s", oneLine(err.Error()))
	}
	return s, strings.TrimSpace(body), nil
}

// Tidy returns the skill as one line of a list can hold it, or why it cannot be listed.
// It lets a name stray from the standard's, as published ones do.
func (s Skill) Tidy() (Skill, error) {
	s.Name = oneLine(s.Name)
	s.Description = fmt.Sprintf("%.*s", maxDescription, oneLine(s.Description))
	switch {
	case s.Name == "" || utf8.RuneCountInString(s.Name) > maxName || strings.Contains(s.Name, "/"):
		return s, fmt.Errorf("its name must have 1 to %d characters, and no slash", maxName)
	case s.Description == "":
		return s, errors.New("it has no description, by which a model would know when to use it")
	}
	return s, nil
}

func oneLine(text string) string {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	return strings.Join(strings.FieldsFunc(text, isGap), " ")
}

// Request is the arguments of a call.
type Request struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
}

// Path returns the file that is asked for, as a clean path in the skill's folder.
func (r Request) Path() (string, error) {
	if r.File == "" {
		return MainFile, nil
	}
	clean := path.Clean(strings.ReplaceAll(r.File, `\`, "/"))
	if !fs.ValidPath(clean) {
		return "", errors.New("a file's path is relative to its skill's folder, and cannot leave it")
	}
	return clean, nil
}

// Instructions returns a skill's body, followed by the names of its other files.
func Instructions(body string, files []string) string {
	if len(files) == 0 {
		return body
	}
	var text strings.Builder
	text.WriteString(body + "\n\nThe skill's other files, which you can load by the argument file:")
	for _, file := range files[:min(len(files), maxListedFiles)] {
		text.WriteString("\n- " + oneLine(file))
	}
	if len(files) > maxListedFiles {
		text.WriteString("\n- and more")
	}
	return text.String()
}

// File returns a file of a skill as a model can take it: text, an image or a PDF.
func File(name string, data []byte) *tool.Result {
	kind := media.Type(data, "")
	if media.Provable(kind) {
		return &tool.Result{Content: []model.Part{{Type: model.MediaPart, MIME: kind, Data: data}}}
	}
	text, err := textfile.Decode(data)
	if err != nil || !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return tool.Error(fmt.Sprintf("%s has %d bytes that are not text, an image or a PDF.", name, len(data)))
	}
	return tool.Text(text)
}
