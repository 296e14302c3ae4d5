package replay

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/clip"
)

// MaxFileBytes is the size of the largest test. It has room for the largest input, in base64.
const MaxFileBytes = 64 << 20

// Find returns the files that paths name, and the YAML files anywhere in the folders that they name.
func Find(paths ...string) ([]string, error) {
	var files []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, runner.Invalid("%s: %v", path, errors.Unwrap(err))
		}
		if !info.IsDir() {
			files = append(files, filepath.Clean(path))
			continue
		}
		err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
			switch ext := strings.ToLower(filepath.Ext(name)); {
			case err != nil || name == ".":
			case entry.Name()[0] == '.' && entry.IsDir():
				return fs.SkipDir
			case entry.Name()[0] != '.' && !entry.IsDir() && (ext == ".yaml" || ext == ".yml"):
				files = append(files, filepath.Join(path, name))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

// Read reads a test. Its error is [strictyaml.Problems].
func Read(path string) (*Test, error) {
	root, problems := strictyaml.ReadFile(path, MaxFileBytes)
	if root == nil {
		return nil, problems.Err()
	}
	if v := root.Get("version"); !v.Absent() && v.Text != strconv.Itoa(version) {
		problems.Add(v.Position, "this troupe reads tests of version %d: upgrade it, or save the run again", version)
		return nil, problems.Err()
	}
	if !root.Is(strictyaml.Map) {
		problems.Add(root.Position, `a test is lines of "key: value", such as input, turns and expect`)
		return nil, problems.Err()
	}
	d := newDecoder(problems)
	t := &Test{Version: version}
	t.Expect.Position = root.Position
	d.Decode(root, t)
	checkMarks(d, root)
	if t.Status != "" {
		d.Problems.Add(root.Get("status").Position, "the status of the test's own run goes under expect")
	}
	checkCallsListed(d, root.Get("expect"))
	if d.Problems == nil && t.Input == nil {
		d.Problems.Add(root.Position, "input is missing")
	}
	if d.Problems == nil {
		t.singlePrefixes()
	}
	return t, d.Problems.Err()
}

func newDecoder(problems strictyaml.Problems) *strictyaml.Decoder {
	return &strictyaml.Decoder{Problems: problems, Spellings: map[string][]string{
		"prompt": {"input"}, "replies": {"turns"}, "steps": {"turns"}, "reply": {"text"}, "args": {"arguments"},
		"name": {"tool", "description"}, "expected": {"expect"}, "assert": {"expect"}, "output": {"expect.output", "result"},
		"regex": {"matches"}, "pattern": {"matches"}, "expr": {"holds"}, "expression": {"holds"}, "text": {"equals"},
		"called": {"calls"}, "turns": {"max_turns"}, "cost": {"max_cost"}, "content": {"answer", "result"},
	}}
}

func checkCallsListed(d *strictyaml.Decoder, expect *strictyaml.Node) {
	if calls := expect.Get("calls"); calls.Is(strictyaml.List) && len(calls.Items) == 0 {
		d.Problems.Add(calls.Position, `every run meets an empty list of calls: to expect none, write not_called: ["*"]`)
	}
}

// UnmarshalNode also reads a bare text, and call as one of calls.
func (t *Turn) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	n = under(n, "text")
	if call := n.Get("call"); call != nil && n.Get("calls") == nil {
		n.Set("calls", n.Take("call").AsList())
	}
	d.Struct(n, t)
	if t.Failure != nil && (t.Text != nil || t.Calls != nil) {
		d.Problems.Add(n.Position, "a turn is a reply or a failure, not both")
	}
}

// UnmarshalNode also reads a bare name.
func (c *Call) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	n = under(n, "tool")
	before := len(d.Problems)
	switch d.Struct(n, c); {
	case len(d.Problems) > before:
	case n.Get("tool").Absent():
		d.Problems.Add(n.Position, "tool is missing")
	case c.Result != nil && c.Error != nil:
		d.Problems.Add(n.Position, "a call has a result or an error, not both")
	}
	checkArguments(d, n, c.Arguments)
	checkMarks(d, n)
}

func checkArguments(d *strictyaml.Decoder, n *strictyaml.Node, arguments JSON) {
	if arguments != nil && arguments[0] != '{' {
		d.Problems.Add(n.Get("arguments").Position, "arguments must be a map such as {key: value}")
	}
}

// UnmarshalNode also reads a bare decision.
func (c *Decision) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	d.Struct(under(n, "decision"), c)
}

// UnmarshalNode also reads a bare glob.
func (p *Pattern) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	d.Struct(under(n, "tool"), p)
	checkArguments(d, n, p.Arguments)
	if _, err := filepath.Match(p.Tool, ""); err != nil {
		d.Problems.Add(n.Position, "%q is not a glob: close each [", p.Tool)
	}
	if when, err := policy.NewCondition(p.When); err != nil {
		d.Problems.Add(n.Get("when").Position, "when does not compile: %v", err)
	} else if when.Reads("user") || when.Reads("input") {
		d.Problems.Add(n.Get("when").Position, "an expectation's when reads only args and tool")
	}
}

// UnmarshalNode also reads a bare text, which the answer must equal.
func (o *Output) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	d.Struct(under(n, "equals"), o)
	for _, pattern := range o.Matches {
		if _, err := regexp.Compile(pattern); err != nil {
			d.Problems.Add(n.Get("matches").Position, "matches does not compile: %v", err)
		}
	}
	for _, source := range o.Holds {
		if _, err := contract.CompileCondition(source); err != nil {
			d.Problems.Add(n.Get("holds").Position, "holds does not compile: %s", clip.Error(err))
		}
	}
	if o.Schema != nil {
		if _, err := contract.Compile([]byte(o.Schema)); err != nil {
			d.Problems.Add(n.Get("schema").Position, "this is not a usable JSON Schema: %v", err)
		}
	}
}

// under expands a bare value into a map that has it under the given key.
func under(n *strictyaml.Node, key string) *strictyaml.Node {
	if n.Kind == strictyaml.Scalar {
		return n.Under(key)
	}
	return n
}
