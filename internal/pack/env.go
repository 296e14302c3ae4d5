package pack

import (
	"os"
	"runtime"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/naming"
)

// environment is the real variables, and those of .env behind them.
type environment struct {
	real, dotenv map[string]string
	secretNames  []string        // variables that hold secrets, whatever they are called
	used         map[string]bool // the variables that the pack's files refer to
}

func newEnvironment(environ []string) environment {
	if environ == nil {
		environ = os.Environ()
	}
	env := environment{real: map[string]string{}, dotenv: map[string]string{}, used: map[string]bool{}}
	for _, setting := range environ {
		name, value, _ := strings.Cut(setting, "=")
		env.real[foldVariable(name)] = value
	}
	return env
}

func foldVariable(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// Getenv returns a variable of the real environment, or else of the pack's .env.
func (p *Pack) Getenv(name string) string {
	if value := p.env.real[foldVariable(name)]; value != "" {
		return value
	}
	return p.env.dotenv[foldVariable(name)]
}

// Environ returns all that Getenv knows, in the form of [os.Environ].
func (p *Pack) Environ() []string {
	environ := []string{}
	for _, name := range names(p.env.real) {
		environ = append(environ, name+"="+p.Getenv(name))
	}
	for _, name := range names(p.env.dotenv) {
		if _, listed := p.env.real[name]; !listed {
			environ = append(environ, name+"="+p.env.dotenv[name])
		}
	}
	return environ
}

func (l *loader) readDotenv() {
	path := l.shown(".env")
	if info, err := os.Stat(path); err != nil || info.IsDir() { // Python keeps virtual environments there
		return
	}
	l.readSettings(path, func(name, value string) { l.env.dotenv[foldVariable(name)] = value })
}

// readSettings reads a file like .env by hand, because the usual library expands the $ in a
// password and quotes values in its errors.
func (l *loader) readSettings(path string, set func(name, value string)) {
	text, problems := strictyaml.ReadText(path, maxFileBytes)
	l.problems = append(l.problems, problems...)
	for at := (Position{File: path, Line: 1, Column: 1}); text != ""; {
		name, value, rest, fault := nextSetting(text)
		if fault != "" {
			l.problems.Add(at, "%s", fault)
		} else if name != "" {
			set(name, value)
		}
		at.Line += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
}

// nextSetting reads one line of .env, or more if its value is in quotes.
func nextSetting(text string) (name, value, rest, fault string) {
	line, rest, _ := strings.Cut(text, "\n")
	if isComment(line) {
		return "", "", rest, ""
	}
	left, value, ok := strings.Cut(line, "=")
	words := strings.Fields(left)
	if len(words) == 2 && words[0] == "export" {
		words = words[1:]
	}
	// Other programs share the file, and some have dots and dashes in their names.
	if !ok || len(words) != 1 || naming.Legal(words[0], len(left)) == "" {
		return "", "", rest, "a line must be NAME=value"
	}
	quoted := strings.TrimLeft(text[len(left)+1:], " \t")
	if strings.HasPrefix(quoted, `"`) || strings.HasPrefix(quoted, `'`) {
		value, rest, fault = unquote(quoted)
		return words[0], value, rest, fault
	}
	for _, comment := range []string{" #", "\t#"} {
		value, _, _ = strings.Cut(value, comment)
	}
	return words[0], strings.TrimSpace(value), rest, ""
}

func isComment(line string) bool {
	return isBlank(line) || strings.TrimSpace(line)[0] == '#'
}

func unquote(text string) (value, rest, fault string) {
	const escapes, meanings = `n"\$`, "\n\"\\$"
	var b strings.Builder
	for i, quote := 1, text[0]; i < len(text); i++ {
		if text[i] == quote {
			after, rest, _ := strings.Cut(text[i+1:], "\n")
			if !isComment(after) {
				return "", rest, "text follows the value's closing quote"
			}
			return b.String(), rest, ""
		}
		if quote == '"' && text[i] == '\\' && i+1 < len(text) {
			if k := strings.IndexByte(escapes, text[i+1]); k >= 0 {
				b.WriteByte(meanings[k])
				i++
				continue
			}
		}
		b.WriteByte(text[i])
	}
	return "", "", "the value has no closing quote"
}
