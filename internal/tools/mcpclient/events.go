package mcpclient

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/ctxtime"
)

// drainTimeout is how long a stream gets to end after its answer, so that its connection is reused.
const drainTimeout = 20 * time.Millisecond

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

// events is a stream of server-sent events with every message intercepted. It yields whole events only.
type events struct {
	session *session
	via     *exchange // nil unless the stream answers one request
	body    io.ReadCloser
	reader  *bufio.Reader // nil once err is set
	ready   bytes.Buffer
	err     error
}

var eventReaders = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

func newEvents(s *session, body io.ReadCloser, via *exchange) *events {
	reader := eventReaders.Get().(*bufio.Reader)
	reader.Reset(body)
	return &events{session: s, via: via, body: body, reader: reader}
}

func (e *events) Close() error { return e.body.Close() }

func (e *events) Read(p []byte) (int, error) {
	e.await()
	if e.ready.Len() == 0 {
		return 0, e.err
	}
	return e.ready.Read(p)
}

// await blocks until there is an event for the SDK, or the stream has ended.
func (e *events) await() {
	for e.ready.Len() == 0 && e.err == nil {
		e.next()
	}
	if e.err != nil && e.reader != nil {
		e.reader.Reset(nil)
		eventReaders.Put(e.reader)
		e.reader = nil
	}
}

// next reads one event.
func (e *events) next() {
	var fields, data []byte
	isMessage, tooLarge := true, false
	for e.err == nil {
		var line []byte
		line, e.err = readLine(e.reader)
		if errors.Is(e.err, errTooLarge) || len(fields)+len(data)+len(line) > maxMessage {
			if e.via != nil {
				e.overflow()
				return
			}
			// Other answers follow on this stream, so only this event is lost.
			fields, data, tooLarge = nil, ends(data), true
			e.err = nil
		}
		line = bytes.TrimRight(line, "\r\n")
		if len(line) == 0 {
			break
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(name) {
		case "data":
			data = append(append(data, value...), '\n')
		case "event":
			isMessage = len(value) == 0 || string(value) == "message"
			fallthrough
		case "id", "retry":
			fields = append(append(fields, line...), '\n')
		}
	}
	switch {
	case tooLarge:
		data = e.intercept(failureOf(data, errTooLarge))
	case isMessage:
		data = e.intercept(e.decode(e.session.instance.hide(data)))
	}
	if len(data) == 0 && (e.err != nil || len(fields) == 0) {
		return // a comment, or an event that was cut off
	}
	e.ready.Write(fields)
	for line := range bytes.Lines(data) {
		e.ready.WriteString("data: ")
		e.ready.Write(line)
	}
	e.ready.WriteByte('\n')
}

// overflow ends the stream, and with it the one call that it answers.
func (e *events) overflow() {
	e.err = errTooLarge
	if e.via.call != nil {
		e.via.call.cancel(errTooLarge)
	}
}

// decode returns nil for data that is not a message.
func (e *events) decode(data []byte) jsonrpc.Message {
	if len(data) <= len("\n") {
		return nil
	}
	msg, err := decodeMessage(data)
	if err != nil && e.err != nil {
		return nil // it was cut off, and a resumed stream may bring it whole
	} else if err != nil {
		return failureOf(data, invalidAnswer(data))
	}
	return msg
}

// intercept returns the data that the SDK should see of a message, if any.
func (e *events) intercept(msg jsonrpc.Message) []byte {
	msg = e.session.intercept(msg, e.via)
	if msg == nil {
		return nil
	}
	if _, answered := msg.(*jsonrpc.Response); answered && e.via != nil {
		giveUp := time.AfterFunc(drainTimeout, func() { e.body.Close() })
		_, _ = e.reader.Discard(maxErrorBody) // ends with the stream
		giveUp.Stop()
		e.err = io.EOF
	}
	data, _ := jsonrpc.EncodeMessage(msg) // it was decoded just now
	return append(data, '\n')
}

// standalone gives the SDK 2025-11-25's stream for messages that belong to no request, as one
// that is open at once and never breaks. The SDK would wait for the real one before anything
// else, and end the session once a proxy had cut it a few times.
func (w *web) standalone(req *http.Request) *http.Response {
	ctx, cancel := context.WithCancel(req.Context())
	context.AfterFunc(w.session.ctx, cancel)
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.Close() })
	go func() {
		for failures := 0; ; failures++ {
			began := time.Now()
			if !w.relay(req.Clone(ctx), writer, failures > 0) {
				return
			}
			if time.Since(began) > shortLife {
				failures = 0
			}
			if ctxtime.Sleep(ctx, backoff(w.session.server.pool.pace.retry/10, failures, maxRetryDelay)) != nil {
				return
			}
		}
	}()
	header := http.Header{"Content-Type": {"text/event-stream"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: reader, Request: req}
}

// relay copies the real stream for as long as it lasts, and reports whether to open it again.
func (w *web) relay(req *http.Request, to io.Writer, reopened bool) (again bool) {
	resp, _, err := w.sendOnce(req, nil)
	if err != nil {
		return true
	}
	defer resp.Body.Close()
	if reopened && resp.StatusCode < http.StatusInternalServerError {
		w.session.changed() // nobody was listening, and the server may have restarted
	}
	if resp.StatusCode != http.StatusOK || !isEventStream(resp) {
		return isTransient(resp.StatusCode) || reopened && resp.StatusCode == http.StatusConflict
	}
	w.session.listening.Store(true)
	_, _ = io.Copy(to, newEvents(w.session, resp.Body, nil)) // however it ends, it is opened again
	w.session.listening.Store(false)
	w.session.changed()
	return true
}

// codeRejected tells the SDK that a failed write costs its one message, and not the session.
const codeRejected = -32005

// legacySSE is the transport of 2024-11-05, on which all answers share one stream.
type legacySSE struct {
	mcp.Connection
	session   *session
	transport mcp.Transport
}

func (l *legacySSE) Connect(ctx context.Context) (conn mcp.Connection, err error) {
	l.Connection, err = l.transport.Connect(ctx)
	return l, err
}

func (l *legacySSE) Write(ctx context.Context, msg jsonrpc.Message) error {
	l.session.expect(ctx, msg)
	err := l.Connection.Write(ctx, msg)
	if err == nil || err == io.EOF { //nolint:errorlint // unwrapped, it is the stream that has ended
		return err
	}
	return fmt.Errorf("%w: %w", err, &jsonrpc.Error{Code: codeRejected, Message: "not accepted"})
}
