package web

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/text/plainjson"
)

// heartbeat is short enough that proxies keep a quiet stream open.
const heartbeat = 15 * time.Second

// Stream writes server-sent events. After a write has failed, all do.
type Stream struct {
	w http.ResponseWriter

	mu   sync.Mutex
	beat *time.Timer
	err  error
}

// NewStream sends the headers of an event stream. Close it before the handler returns.
func NewStream(w http.ResponseWriter) *Stream {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
	s := &Stream{w: w}
	s.mu.Lock()
	s.beat = time.AfterFunc(heartbeat, func() { _ = s.write([]byte(": alive\n\n")) })
	s.mu.Unlock()
	_ = s.write() // the next write reports it
	return s
}

// Send writes v as the data of an event. A zero id or an empty name is left out.
func (s *Stream) Send(id int64, name string, v any) error {
	data, err := plainjson.Marshal(v)
	if err != nil {
		return err
	}
	var head []byte
	if id != 0 {
		head = fmt.Appendf(head, "id: %d\n", id)
	}
	if name != "" {
		head = fmt.Appendf(head, "event: %s\n", name)
	}
	return s.write(append(head, "data: "...), data, []byte("\n\n")) // data may be large, so it is not copied
}

// Done writes the mark with which OpenAI ends a stream.
func (s *Stream) Done() error { return s.write([]byte("data: [DONE]\n\n")) }

func (s *Stream) write(parts ...[]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	for _, part := range parts {
		if s.err == nil {
			_, s.err = s.w.Write(part)
		}
	}
	if s.err == nil {
		s.err = control.Flush()
	}
	if s.err == nil {
		_ = control.SetWriteDeadline(time.Time{}) // under HTTP/2 it would end an idle stream
		s.beat.Reset(heartbeat)
	}
	return s.err
}

// Close stops the heartbeat.
func (s *Stream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beat.Stop()
	s.err = http.ErrAbortHandler
}
