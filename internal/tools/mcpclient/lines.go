package mcpclient

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var errTooLarge = fmt.Errorf("its answer is over the limit of %d MiB", maxMessage>>20)

// lines is MCP's stdio transport. Unlike the SDK's, it outlives a line that is not a message
// or is too long, and a write to a server that has stopped reading can time out.
type lines struct {
	session *session
	reader  *bufio.Reader
	out     chan []byte
	stop    func()      // ends the peer and waits for that; it may be called again
	ended   atomic.Bool // the peer closed its end first

	lastAnswer atomic.Pointer[jsonrpc.Response] // to a request of the peer's
}

func newLines(s *session, r io.Reader, w io.Writer, stop func()) *lines {
	l := &lines{session: s, reader: bufio.NewReaderSize(r, 64<<10), out: make(chan []byte), stop: stop}
	context.AfterFunc(s.ctx, stop) // which also frees a write that is stuck
	go func() {
		for {
			select {
			case line := <-l.out:
				_, _ = w.Write(line) // a dead peer shows as the end of its output
			case <-s.ctx.Done():
				return
			}
		}
	}()
	return l
}

func (l *lines) Connect(context.Context) (mcp.Connection, error) { return l, nil }

func (l *lines) SessionID() string { return "" }

func (l *lines) Close() error {
	l.session.end(errHungUp)
	return nil
}

func (l *lines) Write(ctx context.Context, msg jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	if ctx.Err() != nil || l.session.ctx.Err() != nil {
		return errHungUp
	}
	if answer, ok := msg.(*jsonrpc.Response); ok {
		l.lastAnswer.Store(answer)
	}
	ex := l.session.expect(ctx, msg)
	select {
	case l.out <- append(data, '\n'):
		if ex != nil {
			ex.sent.Store(true)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.session.ctx.Done():
		return errHungUp
	}
}

func (l *lines) Read(context.Context) (jsonrpc.Message, error) {
	for {
		line, err := readLine(l.reader)
		if err != nil && len(line) == 0 {
			l.ended.Store(l.session.ctx.Err() == nil)
			l.session.retired.Store(true)
			return nil, io.EOF
		}
		var msg jsonrpc.Message
		if errors.Is(err, errTooLarge) {
			msg = failureOf(line, err)
		} else {
			msg = l.decode(line)
		}
		if passed := l.session.intercept(msg, nil); passed != nil {
			return passed, nil
		}
	}
}

// decode returns the message on a line, or nil for what the server only meant to log.
func (l *lines) decode(line []byte) jsonrpc.Message {
	if start := bytes.IndexByte(line, '{'); start >= 0 { // a log line may lack its line break
		msg, err := decodeMessage(line[start:])
		if err == nil && l.isEcho(msg) {
			return nil
		}
		if err == nil {
			return msg
		}
		if failure := failureOf(line, invalidAnswer(line)); failure != nil {
			return failure
		}
	}
	if l.session.process != nil {
		l.session.process.Log(line)
	}
	return nil
}

// isEcho reports whether a message is troupe's own, from a server that logs what it receives.
// Each side numbers its own requests, so an echo could pass for the answer to a call.
func (l *lines) isEcho(msg jsonrpc.Message) bool {
	switch msg := msg.(type) {
	case *jsonrpc.Request:
		ex := l.session.awaiting(msg.ID)
		return ex != nil && ex.method == msg.Method
	case *jsonrpc.Response:
		if last := l.lastAnswer.Load(); last != nil && last.ID == msg.ID {
			sent, _ := jsonrpc.EncodeMessage(last) // both have been on the wire
			heard, _ := jsonrpc.EncodeMessage(msg)
			return bytes.Equal(sent, heard)
		}
	}
	return false
}

// readLine returns the next line, valid until the next read. Of one that is too long it keeps
// only both ends, and returns them with errTooLarge.
func readLine(r *bufio.Reader) ([]byte, error) {
	chunk, err := r.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return chunk, err
	}
	line, tooLong := bytes.Clone(chunk), false
	for errors.Is(err, bufio.ErrBufferFull) {
		chunk, err = r.ReadSlice('\n')
		line = append(line, chunk...)
		if tooLong || len(line) > maxMessage {
			line, tooLong = ends(line), true
		}
	}
	if tooLong {
		return line, errTooLarge
	}
	return line, err
}
