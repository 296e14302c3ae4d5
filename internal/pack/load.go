package pack

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/pack/pmcp"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/naming"
)

const (
	maxFileBytes = 1 << 20
	maxPackBytes = 16 << 20 // of all the files read
)

// LoadError is why a pack cannot be loaded. It wraps its Problems.
type LoadError struct {
	Problems Problems
	// Unset names the variables that its entries lack. They are not why it failed.
	Unset Problems
}

func (e *LoadError) Error() string { return e.Problems.Error() }
func (e *LoadError) Unwrap() error { return e.Problems }

// Load reads the pack at path: a folder, a YAML file, or a PMCP package in JSON. Its
// error is a [*LoadError], or wraps [ErrNoPack] if path is a folder with no pack in it.
func Load(path string, opts Options) (*Pack, error) {
	file, err := locate(cmp.Or(path, "."))
	if err != nil {
		return nil, err
	}
	l, err := newLoader(file, opts)
	if err != nil {
		return nil, err
	}
	l.readDotenv()
	root := l.readMain(file)
	if root != nil {
		station := l.readStation()
		l.checkStation(root, station)
		root = strictyaml.Merge(root, station)
	}
	switch {
	case !l.unreadable:
		l.decode(root)
	case root != nil:
		// What is missing would look like mistakes in the rest, so that is read only for its unset variables.
		found := l.problems
		l.decode(root)
		l.problems = found
	}
	if err := l.finish(); err != nil {
		return nil, err
	}
	l.Unnamed = l.Name == "" && l.Main == ""
	l.Name = cmp.Or(l.Name, DefaultName(l.Dir))
	l.Digest = fmt.Sprintf("sha256:%x", l.digest.Sum(nil))
	return l.Pack, nil
}

// Empty returns the pack of a run that has none. It reads no file, and knows the
// secrets among troupe's own variables.
func Empty(opts Options) *Pack {
	dir, _ := os.Getwd() // without one, paths stay relative
	l := &loader{Pack: &Pack{Version: 1, Name: DefaultName(dir), Dir: dir, env: newEnvironment(opts.Environ)}}
	l.check(nil)
	return l.Pack
}

// MainFiles returns the names that make a folder a pack. The first that is there counts.
func MainFiles() []string {
	return []string{"troupe.yaml", "troupe.yml", "team.package.json", "agent.package.json"}
}

func locate(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path, nil //nolint:nilerr // reading the file reports it
	}
	for _, name := range MainFiles() {
		if _, err := os.Lstat(filepath.Join(path, name)); err == nil {
			return filepath.Join(path, name), nil
		}
	}
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	return "", fmt.Errorf("%w in %s: it has no troupe.yaml or agent.package.json; troupe init writes one", ErrNoPack, path)
}

// DefaultName gives each absolute folder its own name, by whichever link it is reached.
func DefaultName(dir string) string {
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		dir = target
	}
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("%s-%x", cmp.Or(naming.Legal(filepath.Base(dir), 40), "pack"), sum[:4])
}

// loader is a pack being loaded.
type loader struct {
	*Pack
	dataDir  string
	resolver Resolver
	shownDir string // Dir as the user spelled it, for messages
	digest   hash.Hash
	bytes    int

	problems   Problems
	unreadable bool              // some file could not be read to its end
	misread    map[Position]bool // where decoding found problems

	serverNames []string
	roles       map[string]bool   // that some user has
	memberIDs   map[string]string // by agent, in a PMCP team
}

func newLoader(file string, opts Options) (*loader, error) {
	abs, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	p := &Pack{Version: 1, Path: abs, Dir: filepath.Dir(abs), Station: opts.Station, env: newEnvironment(opts.Environ)}
	return &loader{
		Pack: p, dataDir: opts.DataDir, resolver: opts.Resolve, shownDir: filepath.Dir(file), digest: sha256.New(),
	}, nil
}

// Resolve makes a path in the pack absolute. A leading ~/ is the home folder.
func (p *Pack) Resolve(path string) string { return p.under(p.Dir, path) }

// shown gives a path in the pack as the user would type it.
func (l *loader) shown(path string) string { return l.under(l.shownDir, path) }

func (p *Pack) under(dir, path string) string {
	home := cmp.Or(p.Getenv("HOME"), p.Getenv("USERPROFILE"))
	if first, rest, _ := strings.Cut(filepath.ToSlash(path), "/"); first == "~" && home != "" {
		return filepath.Join(home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// text reads a file that counts towards the digest.
func (l *loader) text(path string) (string, Problems) {
	if l.bytes >= maxPackBytes {
		message := fmt.Sprintf("the pack's files pass the limit of %d bytes in all", maxPackBytes)
		return "", Problems{{Position: Position{File: path}, Message: message}}
	}
	text, problems := strictyaml.ReadText(path, maxFileBytes)
	l.count(path, text)
	return text, problems
}

func (l *loader) count(path, text string) {
	l.bytes += len(text)
	fmt.Fprintf(l.digest, "%s %d\n%s", filepath.Base(path), len(text), text)
}

// readReferenced reads a file that the pack names at some position.
func (l *loader) readReferenced(path string, at Position) (string, bool) {
	text, problems := l.text(l.shown(path))
	for _, p := range problems {
		l.problems.Add(at, "cannot read the file %q: %s", path, p.Message)
	}
	return text, problems == nil
}

// parse reads a file that must hold a map.
func (l *loader) parse(path string) *node {
	text, problems := l.text(path)
	if problems != nil {
		return l.keep(nil, problems)
	}
	return l.keepMap(strictyaml.ParseNamed(path, text))
}

func (l *loader) keep(n *node, problems Problems) *node {
	l.problems = append(l.problems, problems...)
	l.unreadable = l.unreadable || n == nil
	return n
}

func (l *loader) keepMap(n *node, problems Problems) *node {
	switch {
	case n == nil:
	case n.Kind == strictyaml.Null:
		n.Kind = strictyaml.Map
	case n.Kind != strictyaml.Map:
		problems.Add(n.Position, `the file must hold lines of "key: value"`)
		n = nil
	}
	return l.keep(n, problems)
}

func (l *loader) readMain(file string) *node {
	read := l.parse
	if isMarkdown(file) {
		read = l.readAgent
	}
	root := read(file)
	switch {
	case root == nil:
		return nil
	case pmcp.Is(root):
		return l.fromPMCP(root)
	case isMarkdown(file), root.Get("model") != nil && root.Get("agents") == nil && filepath.Base(l.Dir) == "agents":
		const fix = "this is one agent, and not a pack: keep it in agents/ beside a troupe.yaml, " +
			"name the folder of that, and pick it with -a"
		return l.keep(nil, Problems{{Position: Position{File: file}, Message: fix}})
	}
	l.addAgentFiles(root)
	if len(root.Fields) == 0 {
		l.problems.Add(Position{File: file}, "the pack is empty; troupe init writes one that runs")
	}
	return root
}

func (l *loader) decode(root *node) {
	root.Fields = slices.DeleteFunc(root.Fields, func(f strictyaml.Field) bool {
		return strings.HasPrefix(f.Key, "x-") // a place for anchors
	})
	for _, f := range root.Fields {
		if len(f.Value.Fields) > maxEntries {
			l.problems.Add(f.Position, "%s has more than the limit of %d entries", f.Key, maxEntries)
			return
		}
	}
	root.Walk(l.checkBraces)
	l.problems = append(l.problems, strictyaml.Expand(root, l.Getenv)...)
	d := strictyaml.Decoder{Spellings: spellings()}
	d.Decode(root, l.Pack)
	l.misread = map[Position]bool{}
	for _, p := range d.Problems {
		l.misread[p.Position] = true
	}
	l.problems = append(l.problems, d.Problems...)
	l.check(root)
}

// checkBraces warns of a value that a shell would take for a variable. As a token, it is one that anyone can guess.
func (l *loader) checkBraces(n *node) {
	name, ok := strings.CutPrefix(strings.TrimPrefix(n.Text, "Bearer "), "$")
	if ok && !n.Verbatim && strictyaml.IsVariableName(name) && (name == strings.ToUpper(name) || l.Getenv(name) != "") {
		l.Warnings.Add(n.Position, "this is taken as typed: a variable needs braces, as in ${NAME}")
	}
}

// finish returns the problems, and takes the secrets out of them and of the warnings.
func (l *loader) finish() error {
	if len(l.problems)+len(l.Warnings) == 0 {
		return nil
	}
	secrets := redact.New(l.Secrets()...)
	for _, list := range []Problems{l.problems, l.Warnings} {
		for i := range list {
			list[i].Message = shorten(secrets.String(list[i].Message))
		}
	}
	l.Warnings = l.Warnings.Sorted()
	if len(l.problems) == 0 {
		return nil
	}
	return &LoadError{Problems: l.problems.Sorted(), Unset: l.unset()}
}

// unset returns the variables that any entry needs and lacks.
func (l *loader) unset() Problems {
	unset := slices.Concat(unsetIn(l.Models), unsetIn(l.Servers), unsetIn(l.Agents), unsetIn(l.Teams), unsetIn(l.Users))
	for _, m := range l.Models {
		unset = append(unset, m.UnsetKey...)
	}
	unset = append(unset, unsetIn(l.Triggers)...)
	if slack := l.Slack(); slack != nil {
		unset = append(unset, slack.Unset...)
	}
	if l.Notify != nil {
		unset = append(unset, l.Notify.Unset...)
	}
	return unset.Sorted()
}

func unsetIn[E entry](entries map[string]E) (unset Problems) {
	for _, e := range entries {
		unset = append(unset, e.entry().Unset...)
	}
	return unset
}

// shorten drops the middle of a message that quotes a long value.
func shorten(message string) string {
	const half = 300
	if len(message) <= 2*half {
		return message
	}
	return strings.ToValidUTF8(message[:half]+" … "+message[len(message)-half:], "")
}
