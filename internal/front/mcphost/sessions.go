package mcphost

import (
	"container/list"
	"context"
	"encoding/json"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// maxSessionBytes bounds the memory of all sessions together.
	maxSessionBytes = 64 << 20
	// sessionOverhead is about what a session takes, beside what its client said of itself.
	sessionOverhead = 16 << 10
	// maxGreetingBytes bounds what a client says of itself, which its session keeps.
	maxGreetingBytes = 256 << 10
)

// sessions keeps the sessions over HTTP within a size. To make room, it ends the longest idle session of
// the user who holds most. The protocol allows that: such a client gets 404, and opens a new session.
type sessions struct {
	limit int

	mu     sync.Mutex
	bytes  int
	all    map[*mcp.ServerSession]*session
	byUser map[string]*userSessions
}

type userSessions struct {
	bytes int
	idle  list.List // of *session, the longest idle first
}

type session struct {
	*mcp.ServerSession
	user     string
	bytes    int
	requests int           // that are open
	idle     *list.Element // nil while a request is open
}

func newSessions(limit int) *sessions {
	return &sessions{limit: limit, all: map[*mcp.ServerSession]*session{}, byUser: map[string]*userSessions{}}
}

// bounding is the middleware that counts sessions in, and notes when each is in use.
func (all *sessions) bounding(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		s := req.GetSession().(*mcp.ServerSession)
		if method == "initialize" && s.ID() != "" {
			if err := all.open(s, clientOf(ctx).Name, req.GetParams()); err != nil {
				return nil, err // the SDK ends a session that was not initialized
			}
		}
		all.use(s, 1)
		defer all.use(s, -1)
		return next(ctx, method, req)
	}
}

func (all *sessions) open(sdk *mcp.ServerSession, user string, greeting mcp.Params) error {
	encoded, _ := json.Marshal(greeting) // it has just been decoded
	if len(encoded) > maxGreetingBytes {
		return wireError(jsonrpc.CodeInvalidParams, "the params of initialize may be up to %d bytes", maxGreetingBytes)
	}
	// Decoded JSON takes several times the room of its text.
	s := &session{ServerSession: sdk, user: user, bytes: sessionOverhead + 8*len(encoded)}

	all.mu.Lock()
	defer all.mu.Unlock()
	if all.all[sdk] != nil {
		return nil // the SDK refuses a second initialize
	}
	for all.bytes+s.bytes > all.limit {
		victim := all.leastMissed(user)
		if victim == nil {
			return wireError(jsonrpc.CodeInternalError, "too many sessions are in use: end one, or try again later")
		}
		all.remove(victim)
		go victim.Close()
	}
	if all.byUser[user] == nil {
		all.byUser[user] = &userSessions{}
	}
	all.all[sdk] = s
	all.bytes += s.bytes
	all.byUser[user].bytes += s.bytes
	go func() {
		_ = sdk.Wait() // however it ends
		all.mu.Lock()
		defer all.mu.Unlock()
		all.remove(s)
	}()
	return nil
}

// leastMissed returns the session to end for a user's new one. It is never one of a user who holds less.
func (all *sessions) leastMissed(asker string) *session {
	var most *userSessions
	for _, user := range all.byUser {
		if user.idle.Len() > 0 && (most == nil || user.bytes > most.bytes) {
			most = user
		}
	}
	if own := all.byUser[asker]; most == nil || own != nil && own.bytes > most.bytes {
		return nil
	}
	return most.idle.Front().Value.(*session)
}

func (all *sessions) remove(s *session) {
	if all.all[s.ServerSession] == nil {
		return
	}
	delete(all.all, s.ServerSession)
	user := all.byUser[s.user]
	if s.idle != nil {
		user.idle.Remove(s.idle)
	}
	all.bytes -= s.bytes
	user.bytes -= s.bytes
	if user.bytes == 0 {
		delete(all.byUser, s.user)
	}
}

// use counts a request in or out.
func (all *sessions) use(sdk *mcp.ServerSession, n int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.all[sdk]
	if s == nil {
		return
	}
	idle := &all.byUser[s.user].idle
	if s.idle != nil {
		idle.Remove(s.idle)
		s.idle = nil
	}
	s.requests += n
	if s.requests == 0 {
		s.idle = idle.PushBack(s)
	}
}
