package pack

import (
	"os"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
)

// Paths is a path, or a list of them.
type Paths []Text

// UnmarshalNode implements [strictyaml.Unmarshaler].
func (p *Paths) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	if n.Kind == strictyaml.Scalar {
		n = n.AsList()
	}
	d.Decode(n, (*[]Text)(p))
	*p = slices.DeleteFunc(*p, func(path Text) bool { return path.Value == "" })
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (l *loader) isFile(path string) bool {
	info, err := os.Stat(l.shown(path))
	return err == nil && !info.IsDir()
}

// readInstructions puts the prompt files before the instructions, and finds either key used for the other.
func (l *loader) readInstructions(a *Agent) {
	if a.Instructions != "" && l.isFile(a.Instructions) {
		l.problems.Add(a.At("instructions"),
			"the model would get this path, and not what the file holds; a path goes under prompt")
	}
	var parts []string
	for _, file := range a.Prompt {
		parts = append(parts, l.readPrompt(file))
	}
	parts = slices.DeleteFunc(append(parts, a.Instructions), isBlank)
	for i := range len(parts) - 1 {
		parts[i] = strings.TrimRight(parts[i], "\n")
	}
	a.Instructions = strings.Join(parts, "\n\n")
}

func (l *loader) readPrompt(file Text) string {
	path, at := file.Value, file.Position
	if strings.ContainsAny(path, " \n") && !strings.HasSuffix(path, ".md") && !l.isFile(path) {
		l.problems.Add(at, "prompt is the path of a file, and there is no such file; text goes under instructions")
		return ""
	}
	text, ok := l.readReferenced(path, at)
	if ok && isBlank(text) {
		l.Warnings.Add(at, "the file %q is empty, so it gives the agent no instructions", path)
	}
	return text
}

// checkSkills makes the folders absolute. What is in them is read when the agent is built.
func (l *loader) checkSkills(a *Agent) {
	for i, folder := range a.Skills {
		a.Skills[i].Value = l.Resolve(folder.Value)
		if !isFolder(a.Skills[i].Value) {
			l.problems.Add(folder.Position,
				"there is no folder %q: name one that has a SKILL.md, or that holds such folders", folder.Value)
		}
	}
}
