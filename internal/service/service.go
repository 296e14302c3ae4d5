// Package service stands between every front end and the engine. It decides who may do what, how
// much work is let in and which limits may be asked for, so that a front end only translates: it
// names the [User], calls a method, and words the result or the [Refusal] in its own protocol.
//
//	user.go, permission.go   who is calling, and every rule on what they may do
//	guest.go                 what a guest is shown
//	start.go, repeat.go      starting a run, at most once for an idempotency key
//	admission.go, limits.go  the bounds on the queue and on open requests; the ceilings on limits
//	runs.go, waits.go        reading runs, and deciding what they wait for
//	page.go, refusal.go      how a list is cut into pages; why a request is turned down
//	send.go, attachment.go   messages to a run that is under way; files that come with a request
//	search.go                finding runs and threads by their words
//	review.go, actions.go    what a decision needs, and what came of it; what can be done to a run
//	control.go, fork.go      resuming, cancelling and forking
//	watch.go, feed.go        following a run as it goes
//	replies.go, relay.go     replies as they are written, here and in other processes
//	complete.go              asking a model outside any run
//	work.go                  which runs this process works on, and how it stops
//	threads.go               listing, reading and deleting a user's conversations
//	batches.go, check.go     what is kept of a batch; judging a request without starting it
//	readers.go               the bound on what slow readers hold
//	spending.go              what has been spent, by whom, and of which budget
//	login.go, key.go         a user's sign-in to a server; the key that signs what a client holds
//	webhook.go               sending the pack's events
//	destructive.go           whether an agent may destroy something unasked
//	program.go               users whom a Go program vouches for
//	retention.go             deleting runs by their age
//	prune.go, forget.go      deleting old runs, and all that is stored of a user
package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/engine/share"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// What the service takes and returns, named here so that a front end needs no other import.
type (
	// Agent is an agent or a team that may be started.
	Agent = app.Entry
	// Result is where a run stands.
	Result = runner.Result
	// Wait is something that a run needs from a person, or from its caller's model.
	Wait = runner.Wait
	// Decision is a person's answer to a Wait.
	Decision = runner.Decision
	// Resumption changes a run as it is resumed or forked.
	Resumption = runner.Resumption
	// Forking says where a fork leaves its original, and what it changes.
	Forking = runner.Forking
	// Delta is a piece of a reply, or a tool's report of progress.
	Delta = runner.Delta
	// Observer hears what this process does.
	Observer = runner.Observer
)

// The defaults of a Load.
const (
	DefaultMaxRunning = 64
	DefaultMaxQueued  = 1000
)

// Load bounds the work that a service takes on. A zero stands for the default.
type Load struct {
	// MaxRunning bounds the runs that are worked on at once, and also the requests held open for one.
	MaxRunning int
	// MaxQueued bounds the runs that wait for a worker.
	MaxQueued int
}

// Check refuses a bound that makes no sense.
func (l Load) Check() error {
	if l.MaxRunning < 0 || l.MaxQueued < 0 {
		return Refuse(Invalid, "the limits on running runs and queued runs cannot be negative")
	}
	return nil
}

// Config sets up a Service. Only Runner and Store are required.
type Config struct {
	Runner *runner.Runner
	Store  store.Store // the one that Runner writes to
	Agents []Agent
	Users  []string // the names of the pack's own
	// Models returns an alias's model, and then its fallbacks.
	Models func(alias string) ([]model.Model, error)
	// Limits replace those of the named agents, both as the defaults and as the ceilings.
	Limits map[string]journal.Limits
	// DataDir holds the teams' workspaces.
	DataDir string
	// Retention is how long finished runs are kept. Zero is for ever.
	Retention time.Duration
	Webhook   Webhook
	// Logins completes users' logins to servers. It may be nil.
	Logins *app.Logins
	// Export returns a run as the file of a saved test.
	Export func(ctx context.Context, id string) ([]byte, error)
	// Document returns the file that a run's question is about, if there is one. It may be nil.
	Document func(run *journal.RunStarted, question *journal.WaitOpened) *app.Document
	// ForgetRecords deletes what a user has in the store outside their runs.
	ForgetRecords func(ctx context.Context, id string) (memories, logins int, err error)

	Load
	Takes Takes
	// Unqueued keeps every run that this service starts from workers. See Request.Unqueued.
	Unqueued bool
	// Fault hears when work on a run fails. The run is taken again later.
	Fault func(run string, err error)
}

// ConfigOf returns the Config for a pack.
func ConfigOf(a *app.App) Config {
	return Config{
		Runner:        a.Runner,
		Retention:     a.Pack.Retention,
		Store:         a.Store,
		Agents:        a.Entries(),
		Users:         slices.Collect(maps.Keys(a.Pack.Users)),
		Models:        a.OwnModels,
		DataDir:       a.Options().DataDir,
		Document:      a.DocumentOf,
		ForgetRecords: a.ForgetRecords,
		Webhook:       webhookOf(a),
		Logins:        a.Pool,
		Unqueued:      a.Options().Overrides(), // of which a server on the same store knows nothing
		Fault:         func(run string, err error) { a.Warn("run " + run + ": " + err.Error()) },
	}
}

// Service offers one pack's runs to its users. It is safe for concurrent use.
type Service struct {
	config    Config
	runner    *runner.Runner
	runs      *runner.Reader
	retention *runner.Retention
	worker    *runner.Worker
	replies   *replies
	backlog   backlog
	readers   readers

	evaluations *runner.Reader // of the runs of the pack's evaluations, which are only read

	held      *share.Pool // the requests that are held open
	warnUnset sync.Once
}

// New returns a Service. It starts no goroutine. The Load must have passed its Check.
func New(c Config) *Service {
	c.MaxRunning = cmp.Or(c.MaxRunning, DefaultMaxRunning)
	c.MaxQueued = cmp.Or(c.MaxQueued, DefaultMaxQueued)
	s := &Service{
		config:    c,
		runner:    c.Runner,
		runs:      c.Runner.Runs,
		retention: runner.NewRetention(c.Store, c.Runner.Runs.Pack()),
		replies:   newReplies(),
		held:      share.NewPool(c.MaxRunning),
		readers:   newReaders(),
		backlog:   backlog{starting: map[string]int{}},
	}
	s.evaluations = runner.NewReader(c.Store, s.Pack()+store.EvaluationSuffix)
	s.worker = c.Runner.NewWorker(c.MaxRunning, s.reportFault)
	return s
}

// Pack returns the name of the pack, which is empty for a service of every pack's runs.
func (s *Service) Pack() string { return s.runs.Pack() }

// Agents returns what the user may start, in the pack's order.
func (s *Service) Agents(user User) []Agent {
	return slices.DeleteFunc(slices.Clone(s.config.Agents), func(a Agent) bool { return !user.Reaches(a) })
}

// Agent returns one of Agents. One that the user may not start is refused as one that does not exist.
func (s *Service) Agent(user User, name string) (Agent, error) {
	i := slices.IndexFunc(s.config.Agents, func(a Agent) bool { return a.Name == name && user.Reaches(a) })
	if i < 0 {
		return Agent{}, noAgent(name, s.agentNames(user))
	}
	return s.config.Agents[i], nil
}

func (s *Service) agentNames(user User) (names []string) {
	for _, agent := range s.Agents(user) {
		names = append(names, agent.Name)
	}
	return names
}

// NewID returns an ID for a run that is yet to be started.
func NewID() string { return runner.NewID() }

// Redact removes the known secrets from text that has not been through a journal.
func (s *Service) Redact(text string) string { return s.runner.Redactor.String(text) }

// RedactJSON is Redact for a JSON value.
func (s *Service) RedactJSON(data json.RawMessage) json.RawMessage {
	data, _ = s.runner.Redactor.JSON(data)
	return data
}

// storeTimeout bounds the reads that tell whether the store is well.
const storeTimeout = 3 * time.Second

// Ping fails if the store cannot be read or written. It asks for a run that does not exist, which any store can answer.
func (s *Service) Ping(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, storeTimeout)
	defer stop()
	if _, err := s.config.Store.Get(ctx, "ping"); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return cmp.Or(s.runner.WriteFault(), s.checkRoom())
}

// checkRoom fails if the store is on a disk of this machine's, and that is full.
func (s *Service) checkRoom() error {
	if onDisk, ok := s.config.Store.(interface{ CheckRoom() error }); ok {
		return onDisk.CheckRoom()
	}
	return nil
}
