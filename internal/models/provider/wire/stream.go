package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/model"
)

const (
	maxChunkBytes  = 16 << 20
	maxStreamBytes = 256 << 20
)

var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

// read fills a draft from a response's body. The content tells whether that is server-sent
// events, JSON lines or one JSON value, since servers label these loosely.
func read(body io.Reader, format Format, draft *Draft) error {
	r := readers.Get().(*bufio.Reader)
	r.Reset(body)
	defer func() {
		r.Reset(nil)
		readers.Put(r)
	}()
	s := stream{lines: r, draft: draft, read: format.Reader(draft)}
	err := s.run()
	switch {
	case err != nil && !errors.Is(err, errBroken):
		return err
	case draft.Stop == "":
		return Fail(model.Transient, "the reply broke off before its end")
	}
	return nil // a break after the stop reason loses the usage at most
}

var errBroken = errors.New("the stream broke")

type stream struct {
	lines   *bufio.Reader
	draft   *Draft
	read    func(gjson.Result) error
	size    int
	started bool   // a line that is not blank has come
	plain   bool   // the body is bare JSON, not events
	first   string // the first chunk
	chunks  int    // how many have been read
	failing bool   // the current event is named "error"
	pending []byte // lines that are not yet a whole value
}

func (s *stream) run() error {
	for !s.draft.Done {
		line, err := s.nextLine()
		if len(line) > 0 {
			if err := s.line(bytes.TrimSpace(line)); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return s.end()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) nextLine() ([]byte, error) {
	var long []byte
	for {
		line, err := s.lines.ReadSlice('\n')
		s.size += len(line)
		if len(s.pending)+len(long)+len(line) > maxChunkBytes || s.size > maxStreamBytes {
			return nil, errTooLarge()
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			long = append(long, line...)
			continue
		}
		if long != nil {
			line = append(long, line...)
		}
		if err != nil && err != io.EOF {
			err = errBroken
		}
		return line, err
	}
}

func (s *stream) line(line []byte) error {
	if !s.started {
		line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		if len(line) == 0 {
			return nil
		}
		s.started, s.plain = true, line[0] == '{' || line[0] == '['
		if !s.plain && !startsEvent(line) {
			rest, _ := s.lines.Peek(s.lines.Buffered())
			return notAReply(string(line) + " " + string(rest))
		}
	}
	if s.plain {
		return s.data(line)
	}
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimSpace(value)
	switch {
	case len(line) == 0:
		return s.endEvent()
	case string(field) == "event":
		s.failing = string(value) == "error"
	case string(field) == "error":
		s.failing = true
		return s.data(value)
	case string(field) == "data":
		return s.data(value)
	case line[0] == '{': // a proxy that fails midway appends a bare error
		return s.data(line)
	}
	return nil
}

func startsEvent(line []byte) bool {
	field, _, found := bytes.Cut(line, []byte(":"))
	switch string(field) {
	case "", "data", "event", "id", "retry", "error":
		return found
	}
	return bytes.HasPrefix([]byte("event"), line) || bytes.HasPrefix([]byte("data"), line) // cut short
}

// data handles a value as soon as it is whole, since some servers put no blank line between events.
func (s *stream) data(data []byte) error {
	if len(s.pending) == 0 {
		text := string(data)
		s.draft.Done = text == "[DONE]"
		if text == "" || s.draft.Done {
			return nil
		}
		if Valid(text) {
			return s.value(text)
		}
	}
	s.pending = append(append(s.pending, data...), '\n')
	return nil
}

func (s *stream) endEvent() error {
	text, failing := string(s.pending), s.failing
	defer func() { s.pending, s.failing = s.pending[:0], false }()
	switch {
	case Valid(text):
		return s.value(text)
	case text != "" && failing:
		return ErrorIn(gjson.Parse(string(Marshal(Object{"error": text}))))
	case strings.HasPrefix(text, "{") && s.draft.Stop == "":
		return Fail(model.Transient, "the reply holds a broken chunk: %s", excerpt(text))
	}
	return nil // a keep-alive, such as "data: ping"
}

func (s *stream) end() error {
	if err := s.endEvent(); err != nil {
		return err
	}
	if s.plain && s.chunks == 1 && s.draft.Stop == "" && len(s.draft.blocks) == 0 {
		return notAReply(s.first)
	}
	return nil
}

func (s *stream) value(text string) error {
	value := gjson.Parse(text)
	if !value.IsArray() {
		return s.chunk(value)
	}
	for _, chunk := range value.Array() {
		if err := s.chunk(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) chunk(chunk gjson.Result) error {
	s.chunks++
	if s.chunks == 1 {
		s.first = chunk.Raw
	}
	if s.failing || strings.Contains(chunk.Raw, `"error"`) && isError(chunk) {
		if s.plain && s.chunks == 1 { // nothing was generated, so the request or its address is at fault
			return errorIn(chunk, http.StatusBadRequest)
		}
		return ErrorIn(chunk)
	}
	if err := s.read(chunk); err != nil {
		return err
	}
	if s.draft.size > maxChunkBytes || len(s.draft.blocks) > maxBlocks {
		return errTooLarge()
	}
	return nil
}

func isError(chunk gjson.Result) bool {
	detail := chunk.Get("error")
	return detail.Str != "" || detail.IsObject() && len(detail.Map()) > 0 ||
		chunk.Get("type").Str == "error" || chunk.Get("object").Str == "error"
}

func errTooLarge() error {
	return Fail(model.Permanent, "the reply is over %d MiB or %d parts; set max_tokens", maxChunkBytes>>20, maxBlocks)
}
