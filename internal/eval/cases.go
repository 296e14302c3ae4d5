package eval

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack/rows"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/replay"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/internal/text/textfile"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// MaxRuns bounds cases times variants times repeats, since a report is held in memory.
const MaxRuns = 100_000

// Columns are those that say what is expected of a row. They are never part of its input.
var Columns = []string{"expect", "expected"}

// settings are the columns that say how a case is run. Without an input column they are data like any other.
var settings = []string{"agent", "user", "roles", "marks", "approval"}

type testCase struct {
	*replay.Case
	line int
	// key finds the case in another result: its ID or, so that it may move in the file, a hash of its input.
	key string
}

func (c *testCase) result() *Case {
	const inputBytes = 16 << 10
	expect, _ := plainjson.Marshal(c.Expect) // it was read from JSON or YAML
	return &Case{
		Name: c.name(), Key: c.key, Line: c.line,
		Input: clip.Bytes(model.TextOf(c.Input), inputBytes), Expect: expect,
	}
}

func (c *testCase) name() string { return cmp.Or(c.ID, fmt.Sprint("line ", c.line)) }

func (e *Evaluation) request(c *testCase) service.Request {
	req := e.Request
	req.Agent, req.Parts = cmp.Or(c.Agent, req.Agent), c.Input
	req.Labels = req.Labels.Or(policy.LabelsNamed(c.Marks))
	if c.User != "" {
		req.For = &service.User{Name: c.User, Roles: c.Roles}
	}
	return req
}

// Load reads the cases, and finds what is wrong with any before anything is spent.
func (e *Evaluation) Load(ctx context.Context) (err error) {
	if err := e.CheckParallel(); err != nil {
		return err
	}
	e.Parallel = cmp.Or(e.Parallel, e.defaultParallel())
	lines, repeats := map[string]int{}, map[string]int{}
	e.Layout, err = e.File.Each(func(row rows.Row) error {
		c, err := e.readCase(row)
		if err != nil {
			return err
		}
		c.key = c.ID
		if c.ID == "" {
			asked := runner.HashID(c.Agent, c.User, model.TextOf(c.Input))
			repeats[asked]++
			c.key = asked + "-" + strconv.Itoa(repeats[asked])
		}
		if first, taken := lines[c.key]; taken {
			return row.Problem("the row on line %d has the id %q too: give each its own", first, c.ID)
		}
		lines[c.key] = row.Line
		if e.Only != nil && !e.Only.MatchString(c.name()) {
			return nil
		}
		e.cases = append(e.cases, c)
		if len(e.cases)*len(e.Variants)*e.Repeat > MaxRuns {
			return row.Problem("that makes more than %d runs: split the file, or lower --repeat", MaxRuns)
		}
		return e.check(ctx, row, c)
	})
	if err == nil && e.cases == nil {
		err = runner.Invalid("no case's id matches --only %s", e.Only)
	}
	return err
}

func (e *Evaluation) readCase(row rows.Row) (*testCase, error) {
	input, err := e.Inputs.Of(row.Without(Columns...))
	if err != nil {
		return nil, err
	}
	n := strictyaml.NewMap(row.Position).Set("input", input)
	keys := []string{"id", "expect"}
	if row.Column("input") != nil {
		keys = append(keys, settings...)
	}
	for _, key := range keys {
		value := row.Given(key)
		if value != nil && row.Cells && slices.Contains([]string{"expect", "roles", "marks", "approval"}, key) {
			var problems strictyaml.Problems
			value, problems = strictyaml.Parse(e.File.Name, value.Text)
			if problems != nil {
				return nil, row.Problem("%s is not YAML or JSON: %s", key, problems[0].Message)
			}
			rows.Place(value, e.File.Name, row.Line)
		}
		if value != nil {
			n.Set(key, value)
		}
	}
	c, problems := replay.ReadCase(n, row.Given("expected"))
	return &testCase{Case: c, line: row.Line}, problems.Err()
}

// check refuses a case that could not run, or that expects something of a tool which no variant has.
func (e *Evaluation) check(ctx context.Context, row rows.Row, c *testCase) error {
	req := e.request(c)
	var tools []string
	for _, v := range e.Variants {
		agent, err := v.App.Choose(req.Agent)
		if err != nil {
			return row.Problem("%v", err)
		}
		req.Agent = cmp.Or(req.Agent, agent)
		if err := e.checkRequest(v, req); err != nil {
			return row.Problem("%v", err)
		}
		if len(c.Expect.Calls)+len(c.Expect.NotCalled) > 0 {
			user := tool.User{ID: c.User, Name: c.User, Roles: c.Roles}
			offered, err := v.tools(tool.WithUser(ctx, user), req.Agent)
			if err != nil {
				return err
			}
			tools = append(tools, offered...)
		}
	}
	c.Agent = req.Agent
	for _, p := range c.Expect.Unoffered(tools) {
		if p.Tool != "*" && !strings.HasPrefix(p.Tool, "troupe__") {
			return row.Problem("%s has no tool %s, so no run could call it%s", req.Agent, p.Tool, suggest.Hint(p.Tool, tools))
		}
	}
	if judge := c.Expect.Judge; judge != nil {
		if err := e.checkRequest(e.Variants[0], service.Request{Agent: judge.Agent()}); err != nil {
			return row.Problem("the judge: %v", err)
		}
	}
	return nil
}

func (e *Evaluation) checkRequest(v *Variant, req service.Request) error {
	if err := v.App.Buildable(req.Agent); err != nil {
		return err
	}
	if err := v.service.CheckPriced(req.Agent, e.Budget); err != nil {
		return err
	}
	return v.service.CheckInput(e.User, req)
}

// tools returns the names of the tools of an agent, and of all that it can hand work to.
func (v *Variant) tools(ctx context.Context, lead string) (names []string, err error) {
	for agents, i := []string{lead}, 0; i < len(agents); i++ {
		agent, err := v.App.Agent(agents[i])
		if err != nil {
			return nil, err
		}
		set, err := v.App.Runner.Toolset(ctx, agent)
		if err != nil {
			return nil, err
		}
		for _, spec := range set.Specs {
			names = append(names, spec.Name)
		}
		for _, member := range agent.Members {
			if !slices.Contains(agents, member.Agent) {
				agents = append(agents, member.Agent)
			}
		}
	}
	return names, nil
}

// Add appends a recorded run to a data set in JSON Lines, which need not exist yet.
func Add(path string, recorded *replay.Test, secrets *redact.Redactor) error {
	c, err := recorded.AsCase()
	if err != nil {
		return err
	}
	old, err := os.ReadFile(path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case !utf8.Valid(old):
		return runner.Invalid("%s is not UTF-8: save it as that first", path)
	case bytes.Contains(old, []byte(strconv.Quote(c.ID))):
		return runner.Invalid("%s has run %s already", path, c.ID)
	case len(old) > 0 && !bytes.HasSuffix(old, []byte("\n")):
		old = append(old, '\n')
	}
	line, err := plainjson.Marshal(c)
	if err != nil {
		return err
	}
	line, _ = secrets.JSON(line)
	return textfile.Write(path, slices.Concat(old, line, []byte("\n")))
}
