package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/mcpwire"
)

// errProbe marks a process that ignored 2026-07-28's probe, or did not survive it.
var errProbe = errors.New("no answer to server/discover")

// connect opens a session, by an older protocol or transport if the newer one fails.
func (in *instance) connect(ctx context.Context, auth authorizer) (*session, error) {
	s := in.server
	if versions := mcp.SupportedProtocolVersions(); s.Protocol != "" && !slices.Contains(versions, s.Protocol) {
		return nil, fmt.Errorf("protocol %q is not one of %s", s.Protocol, strings.Join(versions, ", "))
	}
	if s.Transport == viaStdio {
		select {
		case s.pool.starts <- struct{}{}:
			defer func() { <-s.pool.starts }()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.StartTimeout, fmt.Errorf("it did not start within %v", s.StartTimeout))
	defer cancel()

	protocol := s.Protocol
	if in != s.operator && s.ignoresProbe.Load() {
		protocol = mcpwire.Protocol2025
	}
	session, err := in.open(ctx, s.Transport, protocol, auth)
	var status *statusError
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, errProbe):
		session, err = in.open(ctx, s.Transport, mcpwire.Protocol2025, auth)
		s.ignoresProbe.Store(err == nil)
	case s.Transport == viaHTTP && errors.As(err, &status) && status.suggestsSSE():
		legacy, legacyErr := in.open(ctx, viaSSE, s.Protocol, auth)
		if legacyErr == nil || errors.Is(legacyErr, ErrLogin) {
			session, err = legacy, legacyErr
		}
	}
	return session, err
}

// open makes one attempt at a session.
func (in *instance) open(ctx context.Context, transport, protocol string, auth authorizer) (*session, error) {
	session := newSession(in, transport)
	link, err := session.dial(auth)
	if err != nil {
		session.end(err)
		return nil, err
	}
	if transport == viaSSE {
		protocol = min(cmp.Or(protocol, mcpwire.Protocol2025), mcpwire.Protocol2025)
	}
	stop := context.AfterFunc(ctx, func() { session.end(context.Cause(ctx)) })
	session.sdk, err = session.client().Connect(ctx, link, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
	stop()
	if err == nil && !in.spawn(session.watch) {
		session.end(errClosed)
		session.watch()
		return nil, errClosed
	}
	if err != nil {
		if errors.Is(session.probeErr, ErrLogin) {
			err = session.probeErr // it says more than 2025-11-25's refusal
		}
		err = session.explain(cmp.Or(context.Cause(ctx), err))
		session.end(err)
		session.hangUp()
		if session.process != nil && session.probeErr != nil && ctx.Err() == nil {
			return nil, errProbe
		}
		return nil, err
	}
	session.instructions = shortened(session.sdk.InitializeResult().Instructions)
	return session, nil
}

// shortened keeps a server's instructions from filling the model's window.
func shortened(instructions string) string {
	instructions = strings.TrimSpace(instructions)
	if len(instructions) <= maxInstructions {
		return instructions
	}
	return strings.ToValidUTF8(instructions[:maxInstructions], "") + " [truncated]"
}

// dial returns the session's transport, after starting its process if it has one.
func (s *session) dial(auth authorizer) (mcp.Transport, error) {
	config := s.server
	switch s.transport {
	case viaStdio:
		process, err := s.instance.startProcess()
		if err != nil {
			return nil, err
		}
		s.process, s.lines = process, newLines(s, process.Stdout, process.Stdin, process.Stop)
		return s.lines, nil
	case viaInProcess:
		return s.dialInProcess()
	case viaHTTP, viaSSE:
		web, err := newWeb(s, auth)
		if err != nil {
			return nil, err
		}
		client := &http.Client{Transport: web}
		if s.transport == viaSSE {
			sse := &mcp.SSEClientTransport{Endpoint: config.URL, HTTPClient: client, MaxEventSize: 2 * maxMessage}
			return &legacySSE{session: s, transport: sse}, nil
		}
		return &mcp.StreamableClientTransport{Endpoint: config.URL, HTTPClient: client, MaxEventSize: 2 * maxMessage}, nil
	}
	return nil, fmt.Errorf("transport %q is not stdio, http or sse", s.transport)
}

func (s *session) dialInProcess() (mcp.Transport, error) {
	fromServer, serverOut := io.Pipe()
	serverIn, toServer := io.Pipe()
	transport := &mcp.IOTransport{Reader: serverIn, Writer: serverOut, MaxLineLength: maxMessage}
	if _, err := s.server.InProcess.Connect(s.ctx, transport, nil); err != nil {
		return nil, err
	}
	s.lines = newLines(s, fromServer, toServer, func() {
		toServer.Close()
		fromServer.Close()
	})
	return s.lines, nil
}

// probe bounds server/discover, which an older server may never answer. The clock runs only
// once a process has read the request, so a slow start is not taken for an old server.
func (s *session) probe(ctx context.Context, send func(context.Context) (mcp.Result, error)) (mcp.Result, error) {
	const ticks = 20
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for silent := 0; silent < ticks; silent++ {
			if ctxtime.Sleep(ctx, s.server.pool.pace.probe/ticks) != nil {
				return
			}
			if s.process != nil && !s.process.HasReadInput() {
				silent = -1
			}
		}
		cancel()
	}()
	probeCtx, ex := withExchange(ctx, &exchange{method: methodDiscover})
	result, err := send(probeCtx)
	s.probeErr = err
	if s.process != nil && ex.reply.Load() == nil {
		// It may be wedged as well as silent, so 2025-11-25 gets a new process.
		s.probeErr = errProbe
		s.end(errProbe)
	}
	s.forget(ex)
	return result, err
}

// listen keeps 2026-07-28's stream of changes open, which the SDK opens only once.
func (s *session) listen(ctx context.Context, send func(context.Context) (mcp.Result, error)) (mcp.Result, error) {
	for failures := 0; ; failures++ {
		began := time.Now()
		streamCtx, ex := withExchange(ctx, &exchange{method: methodListen})
		result, err := send(streamCtx)
		s.forget(ex)
		if s.listening.Swap(false) {
			s.changed()
		}
		if time.Since(began) > shortLife {
			failures = 0
		}
		if ex.refusal() != nil || ctxtime.Sleep(s.ctx, backoff(s.server.pool.pace.retry/10, failures, maxRetryDelay)) != nil {
			return result, err
		}
	}
}
