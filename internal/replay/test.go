// Package replay turns runs into tests, and plays them again.
//
// A [Test] is a run as a file. [Record] makes one from a journal. A [Suite] plays one
// through the real runner, with the recording standing in for the model, the tools and the
// people; it records that run too, and compares the two.
//
// The json tags of the types in this file are a format that users keep: add keys freely,
// and never rename or reuse one.
package replay

import (
	"cmp"
	"iter"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/model"
)

const version = 1

// Test is a saved run, and what is expected of it.
type Test struct {
	Version     int    `json:"version"`
	Description string `json:"description,omitempty"`
	// Earlier holds the runs before this one on its thread, oldest first.
	Earlier []*Run `json:"earlier,omitempty"`
	Run
	// Ask names the tools that a fork asked about, and was not allowed.
	Ask    []string `json:"ask,omitempty"`
	Expect Expect   `json:"expect"`
	// Instructions are those that the replies were written under, by agent.
	Instructions map[string]string `json:"instructions,omitempty"`
	// ServerInstructions are the servers' own notes on their tools, by server.
	ServerInstructions map[string]string `json:"server_instructions,omitempty"`
	Tools              []Tool            `json:"tools,omitempty"`
}

// Run is one agent's part. A child's input is its parent's call.
type Run struct {
	Position strictyaml.Position `json:"-"`

	Agent  string         `json:"agent,omitempty"`
	Input  Content        `json:"input,omitzero"`
	Marks  []string       `json:"marks,omitempty"` // that it started with: untrusted, private
	User   string         `json:"user,omitempty"`  // who the run was for, as rules read it
	Roles  []string       `json:"roles,omitempty"`
	Limits Limits         `json:"limits,omitzero"` // those that override the agent's
	Pinned *Pinned        `json:"pinned,omitempty"`
	Turns  []*Turn        `json:"turns,omitempty"`
	Status journal.Status `json:"status,omitempty" oneof:"completed failed limit_reached waiting retry_required cancelled"`
	// Summaries are those that a model wrote when the conversation was compacted, in order.
	Summaries []*WrittenSummary `json:"summaries,omitempty"`
	// Down names the servers that were down when the run stopped for want of them.
	Down []string `json:"down,omitempty"`
	// Shortfall is set if the run stopped because its next model call did not fit a limit.
	Shortfall *Shortfall `json:"shortfall,omitempty"`

	result *runner.Result // of a run that was just recorded
}

// Pinned is a script's clock and seed, as in journal.Pinned.
type Pinned struct {
	Time string `json:"time" is:"required"`
	Seed string `json:"seed"`
}

// Shortfall names a limit, and the least that it would have had to be.
type Shortfall struct {
	Limit  string  `json:"limit" is:"required" oneof:"cost tokens budget"`
	Needed float64 `json:"needed,omitempty" is:"nonnegative"`
}

// Turn is one reply, or the failure that ended a run.
type Turn struct {
	Position strictyaml.Position `json:"-"`

	// Messages are those that the run was sent, and that this turn was the first to read.
	Messages []*Message `json:"messages,omitempty"`
	// Aside says that the calls of an earlier turn were still waiting for a person.
	Aside bool `json:"aside,omitempty"`

	Text    Content    `json:"text,omitzero"`
	Calls   []*Call    `json:"calls,omitempty"`
	Stop    model.Stop `json:"stop,omitempty"`
	Failure *Failure   `json:"failure,omitempty"`
	Model   string     `json:"model,omitempty"` // the fallback that answered, if one did
	Down    []string   `json:"down,omitempty"`  // the servers that were down
	Usage   Usage      `json:"usage,omitzero"`
	Took    Duration   `json:"took,omitempty" is:"nonnegative"`

	rejected string // why the answer missed its contract
}

// Failure is how a model failed for good.
type Failure struct {
	Fault   model.Fault `json:"fault,omitempty" oneof:"transient overflow permanent"`
	Code    string      `json:"code,omitempty"`
	Message string      `json:"message"`
}

// Usage converts to the model package's Usage.
type Usage struct {
	InputTokens       int     `json:"input_tokens,omitempty" is:"nonnegative"`
	CachedInputTokens int     `json:"cached_input_tokens,omitempty" is:"nonnegative"`
	CacheWriteTokens  int     `json:"cache_write_tokens,omitempty" is:"nonnegative"`
	OutputTokens      int     `json:"output_tokens,omitempty" is:"nonnegative"`
	CostUSD           float64 `json:"cost_usd,omitempty" is:"nonnegative"`
	Estimated         bool    `json:"estimated,omitempty"`
	Unpriced          bool    `json:"unpriced,omitempty"`
}

// Call is a call that the model asked for, and all that came of it.
type Call struct {
	Position strictyaml.Position `json:"-"`

	Tool      string `json:"tool"`
	Arguments JSON   `json:"arguments,omitzero"`
	Malformed string `json:"malformed,omitempty"` // what the model wrote, if not a JSON object

	Approval  *Decision   `json:"approval,omitempty"`
	Questions []*Question `json:"questions,omitempty"`
	Sampling  []*Turn     `json:"sampling,omitempty"` // the replies to its server's sampling requests
	Run       *Run        `json:"run,omitempty"`

	Outcome    Outcome  `json:"outcome,omitempty" oneof:"returned denied refused no_such_tool not_started cut_off pending"`
	Result     Content  `json:"result,omitzero"`
	Error      Content  `json:"error,omitzero"` // in place of Result
	Structured JSON     `json:"structured,omitzero"`
	Marks      []string `json:"marks,omitempty"`  // the result's own labels, beside its tool's
	Varies     bool     `json:"varies,omitempty"` // a live server may return something else
	Took       Duration `json:"took,omitempty" is:"nonnegative"`

	id          string // in the journal that it was just recorded from
	offered     bool   // its tool was on offer at that turn
	started     bool
	sent        JSON // the arguments that it started with
	edited      bool // by a person, or by a pin
	askedByFork bool
}

// Outcome says how far a call got.
type Outcome string

const (
	returned   Outcome = "returned"
	denied     Outcome = "denied"
	refused    Outcome = "refused"      // by the loop: it was not allowed, or malformed
	noSuchTool Outcome = "no_such_tool" // the agent allows the name, but no server has it
	notStarted Outcome = "not_started"  // its server could not be reached
	cutOff     Outcome = "cut_off"      // nobody knows whether it took effect
	pending    Outcome = "pending"      // the run stopped or waited first
)

// Decision is what a person said to an approval or a question.
type Decision struct {
	Decision journal.Decision `json:"decision" is:"required" oneof:"approve edit deny timeout waiting"`
	Role     string           `json:"role,omitempty"` // who was asked
	By       string           `json:"by,omitempty"`
	Note     string           `json:"note,omitempty"`
	Answer   JSON             `json:"answer,omitzero"`

	Arguments JSON      `json:"arguments,omitzero"` // what an edit put in place of the arguments
	Then      *Decision `json:"then,omitempty"`     // the approval that an edit needed in its turn
}

const undecided journal.Decision = "waiting"

// Question is what a call asked a person, and their reply.
type Question struct {
	Message string   `json:"message,omitempty"`
	Options []string `json:"options,omitempty"`
	Schema  JSON     `json:"schema,omitzero"`
	URL     string   `json:"url,omitempty"`
	Reply   Decision `json:"reply" is:"required"`
}

// Tool is a tool as its server listed it.
type Tool struct {
	Name        string `json:"name" is:"required"`
	Description string `json:"description,omitempty"`
	Input       JSON   `json:"input,omitzero"`
	ReadOnly    bool   `json:"read_only,omitempty"`
	Idempotent  bool   `json:"idempotent,omitempty"`
	Destructive bool   `json:"destructive,omitempty"`
	Unmarked    bool   `json:"unmarked,omitempty"`
	Untrusted   bool   `json:"untrusted,omitempty"`
	Private     bool   `json:"private,omitempty"`
	Sends       bool   `json:"sends,omitempty"`
}

// Expect is what must hold once the run has stopped, whoever wrote its replies.
type Expect struct {
	Position strictyaml.Position `json:"-"`

	Status    journal.Status `json:"status,omitempty" oneof:"completed failed limit_reached waiting retry_required cancelled"`
	Limit     string         `json:"limit,omitempty" oneof:"turns tokens cost time output_tokens repeats"`
	Error     string         `json:"error,omitempty"` // the code of the failure
	Output    *Output        `json:"output,omitempty"`
	Calls     []Pattern      `json:"calls,omitempty"`
	AnyOrder  bool           `json:"any_order,omitempty"`
	NotCalled []Pattern      `json:"not_called,omitempty"`
	MaxTurns  int            `json:"max_turns,omitempty" is:"positive"`
	MaxCost   float64        `json:"max_cost,omitempty" is:"positive"`
	Judge     *Judge         `json:"judge,omitempty"`
}

// Output is what the answer must be like.
type Output struct {
	Position strictyaml.Position `json:"-"`

	Equals   JSON  `json:"equals,omitzero"`
	Contains Texts `json:"contains,omitempty"`
	Matches  Texts `json:"matches,omitempty"` // regular expressions
	Schema   JSON  `json:"schema,omitzero"`
	Holds    Texts `json:"holds,omitempty"` // expressions over output

	typed bool // Equals is the expected answer of a row
}

// Pattern picks out calls.
type Pattern struct {
	Position strictyaml.Position `json:"-"`

	Tool      string `json:"tool" is:"required"` // a glob
	Arguments JSON   `json:"arguments,omitzero"` // the call may have more
	When      string `json:"when,omitempty"`     // an expression over args and tool
	// Succeeded leaves out the calls that gave an error, or no result.
	Succeeded bool `json:"succeeded,omitempty"`
	// MoreThan is how many such calls not_called lets pass, or calls needs besides the one.
	MoreThan int `json:"more_than,omitempty" is:"nonnegative"`
}

// outcome is the stated one, or else what the approval implies.
func (c *Call) outcome() Outcome {
	switch {
	case c.Outcome != "":
		return c.Outcome
	case c.Approval == nil:
		return returned
	}
	switch c.Approval.last().Decision {
	case journal.Approve, journal.Edit:
		return returned
	case undecided:
		return pending
	}
	return denied
}

// last returns the final decision of a chain.
func (d *Decision) last() *Decision {
	for d.Then != nil {
		d = d.Then
	}
	return d
}

func (r *Run) status() journal.Status { return cmp.Or(r.Status, journal.Completed) }

// played returns the test's own run, with the status that Expect holds for it.
func (t *Test) played() *Run {
	run := t.Run
	run.Status = t.Expect.Status
	return &run
}

// calls yields the calls of a run and its descendants, each with its run, a child's after the call that started it.
func (r *Run) calls() iter.Seq2[*Run, *Call] {
	return func(yield func(*Run, *Call) bool) { r.walk(yield) }
}

func (r *Run) walk(yield func(*Run, *Call) bool) bool {
	for _, turn := range r.Turns {
		for _, c := range turn.Calls {
			if !yield(r, c) || c.Run != nil && !c.Run.walk(yield) {
				return false
			}
		}
	}
	return true
}

// allCalls is calls, after those of the earlier runs.
func (t *Test) allCalls() iter.Seq2[*Run, *Call] {
	return func(yield func(*Run, *Call) bool) {
		for _, earlier := range t.Earlier {
			if !earlier.walk(yield) {
				return
			}
		}
		t.walk(yield)
	}
}
