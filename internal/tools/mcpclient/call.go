package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/tool"
)

const (
	maxRounds    = 1000 // of sampling in one call, between two waits
	maxFaults    = 12   // in a row, while a parked call is resumed
	maxPutOffs   = 100  // by a server that neither answers nor asks
	maxParkDelay = 5 * time.Minute
)

// parked is what any process needs to resume a call. It is the State of a [tool.Pending].
type parked struct {
	In2026       bool                       `json:"modern,omitempty"` // it began under 2026-07-28
	Task         string                     `json:"task,omitempty"`
	RequestState *string                    `json:"request_state,omitempty"`
	Asked        map[string]json.RawMessage `json:"asked,omitempty"`     // the schema of each open question
	Responses    map[string]json.RawMessage `json:"responses,omitempty"` // not yet delivered
	Delivered    []string                   `json:"delivered,omitempty"` // keys that the task may still list
	Waits        int                        `json:"waits,omitempty"`     // on the clock, since the last news
	Faults       int                        `json:"faults,omitempty"`
	SigningIn    bool                       `json:"signing_in,omitempty"` // its user was asked to
}

func (p *parked) pending(after time.Duration, questions []tool.Question) *tool.Result {
	state, _ := json.Marshal(p) // strings, numbers and JSON that was read before
	return &tool.Result{Pending: &tool.Pending{Questions: questions, After: after, State: state, Repeatable: p.Task != ""}}
}

// wait parks the call for longer each time.
func (p *parked) wait(atLeast time.Duration) *tool.Result {
	p.Waits++
	return p.pending(max(atLeast, backoff(time.Second, p.Waits-1, maxParkDelay)), nil)
}

// call runs one of the server's tools, named without the server's prefix. It may change tc.
func (s *server) call(ctx context.Context, tc *tool.Call) (*tool.Result, error) {
	p := new(parked)
	if tc.Resume != nil {
		if err := json.Unmarshal(tc.Resume.State, p); err != nil {
			return nil, fmt.Errorf("server %q: reading the state of a parked call: %w", s.Name, err)
		}
		p.take(tc.Resume.Answers)
	}
	wasAsked := p.SigningIn
	if wasAsked && !tc.Resume.Cancel && !tc.Resume.Answers[SignInKey(s.Name)].Accepted {
		return tool.Error(fmt.Sprintf("The user declined to sign in to %s.", s.Name)), nil
	}
	p.SigningIn = false

	in, err := s.users.take(ctx, s.accountOf(tc.User))
	if err != nil {
		return s.failed(ctx, tc, p, unsentError{err})
	}
	defer s.users.release(in)
	in.called.Store(true)
	if wasAsked {
		in.changed() // whatever it knew is from before the login
	}

	result, session, err := in.attempt(ctx, tc, p)
	if errors.As(err, new(unsentError)) && session != nil && session.retired.Load() {
		result, _, err = in.attempt(ctx, tc, p) // the server had ended the session
	}
	switch {
	case err == nil:
	case s.wantsSignIn(err) && (errors.As(err, new(unsentError)) || p.Task != ""):
		result, err = in.askToSignIn(ctx, tc, p, wasAsked)
	default:
		in.refresh() // if the failure has put the server in question, find out now
		result, err = s.failed(ctx, tc, p, err)
	}
	if result != nil && (result.Pending != nil || tc.Resume != nil) {
		s.users.noteTask(in, tc.Key, result.Pending)
	}
	return result, err
}

// failed says what becomes of a call whose attempt failed.
func (s *server) failed(ctx context.Context, tc *tool.Call, p *parked, err error) (*tool.Result, error) {
	if refused, ok := errors.AsType[*refusedError](err); ok {
		return p.refused(refused), nil
	}
	unsent := errors.As(err, new(unsentError))
	underWay := tc.Resume != nil || p.RequestState != nil || p.Responses != nil
	switch {
	case unsent && !underWay:
		return nil, fmt.Errorf("%w: server %q: %w", tool.ErrNotStarted, s.Name, err)
	case (unsent || p.Task != "") && ctx.Err() == nil && p.Faults < maxFaults:
		p.Faults++ // neither a task nor a person's answer is lost to a transient error
		return p.wait(0), nil
	}
	return nil, fmt.Errorf("server %q: %w", s.Name, err)
}

func (in *instance) attempt(ctx context.Context, tc *tool.Call, p *parked) (*tool.Result, *session, error) {
	if p.Task == "" { // a task's questions name it
		release, err := in.takeTurn(ctx)
		if err != nil {
			return nil, nil, unsentError{err}
		}
		defer release()
	}
	s := in.server
	st, err := in.live(ctx)
	if err != nil {
		return nil, nil, unsentError{err}
	}
	if s.perUserLogin && tc.Name == policy.SignIn {
		result, err := in.signIn(ctx)
		return result, nil, err
	}
	c := st.session.open(ctx, tc, s.Timeout)
	defer c.close()
	c.stamp()

	var result *tool.Result
	tc.Name = s.ownName(st.catalog, tc.Name)
	how, known := st.catalog.how[tc.Name]
	switch {
	case tc.Resume != nil && p.In2026 && !st.session.in2026():
		err = unsentError{errors.New("it no longer speaks the protocol that the call began in")}
	case tc.Resume != nil && tc.Resume.Cancel:
		c.cancelTask(p.Task)
		result = tool.Error("The task was cancelled.")
	case p.Task != "":
		result, err = c.follow(p)
		if ctx.Err() != nil && result == nil && !errors.Is(context.Cause(ctx), tool.ErrLeaving) {
			c.cancelTask(p.Task)
		}
	case !known:
		err = unsentError{fmt.Errorf("it has no tool named %q", tc.Name)}
	case !p.In2026 && p.declined():
		result = tool.Error("The server needs a person to visit its page first, and they declined.")
	default:
		p.In2026 = st.session.in2026()
		result, err = c.start(how, p)
	}
	return result, st.session, err
}

// stamp makes the _meta of the call's requests.
func (c *call) stamp() {
	c.meta = mcpwire.WithLabels(mcp.Meta{}, c.Labels)
	if extra := c.session.server.pool.opts.Meta; extra != nil {
		maps.Copy(c.meta, extra(c.ctx, c.Call))
	}
	c.meta["progressToken"] = c.id
	if c.Key != "" {
		c.meta[mcpwire.CallIDKey] = c.Key
	}
	if u := c.User; u.ID != "" {
		c.meta[mcpwire.UserKey] = mcpwire.User{ID: u.ID, Name: u.Name, Via: u.Via, Roles: u.Roles}
	}
}

func (c *call) start(how calling, p *parked) (*tool.Result, error) {
	if how.skills != nil {
		return c.loadSkill(how.skills)
	}
	if how.method != methodCallTool {
		return c.browse(how.method, p)
	}
	request := &params{Name: c.Name, Arguments: c.Arguments}
	if len(c.Arguments) == 0 {
		request.Arguments = emptyObject
	}
	if how.asTask {
		request.Task = new(struct{})
	}
	return c.rounds(methodCallTool, request, p)
}

// rounds repeats a request until the server has all the input it wants, or a person must give it.
func (c *call) rounds(method string, request *params, p *parked) (*tool.Result, error) {
	for range maxRounds {
		if p.In2026 {
			request.RequestState, request.InputResponses = p.RequestState, p.Responses
		}
		raw, err := c.send(method, request)
		if err != nil {
			return nil, err
		}
		out := decodeOutcome(raw)
		*p = parked{In2026: p.In2026, RequestState: as[*string](out.RequestState), Task: out.taskID(), Waits: p.Waits}
		requests := as[map[string]inputRequest](out.InputRequests)
		switch {
		case p.Task != "":
			return p.pending(firstPoll, nil), nil // the task's ID goes into the journal first
		case as[string](out.ResultType) != "input_required":
			return out.result(), nil
		case len(requests) == 0 && p.Waits >= maxPutOffs:
			return tool.Error(fmt.Sprintf("The server put the call off %d times.", maxPutOffs)), nil
		case len(requests) == 0:
			return p.wait(0), nil
		}
		if stop, err := c.gather(requests, p); stop != nil || err != nil {
			return stop, err
		}
	}
	return tool.Error(fmt.Sprintf("The server still wanted input after %d rounds.", maxRounds)), nil
}
