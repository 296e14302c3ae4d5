package web

import (
	"errors"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestAQuietStreamBeatsUntilItIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := httptest.NewRecorder()
		s := NewStream(w)
		time.Sleep(2*heartbeat + time.Second)
		if err := s.Send(7, "note", "two\nlines"); err != nil {
			t.Fatal(err)
		}
		s.Close()
		time.Sleep(time.Hour)
		if want := ": alive\n\n: alive\n\nid: 7\nevent: note\ndata: \"two\\nlines\"\n\n"; w.Body.String() != want {
			t.Errorf("got %q, want %q", w.Body, want)
		}
	})
}

// stalled is a client that takes the headers, and then nothing until the write's deadline.
type stalled struct {
	*httptest.ResponseRecorder
	deadline time.Time
}

func (s *stalled) SetWriteDeadline(t time.Time) error {
	s.deadline = t
	return nil
}

func (s *stalled) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	time.Sleep(time.Until(s.deadline))
	return 0, errors.New("i/o timeout")
}

func TestAStreamGivesUpOnAStalledClientAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		s := NewStream(&stalled{ResponseRecorder: httptest.NewRecorder()})
		defer s.Close()
		s.beat.Stop() // it would wait on a mutex, which stops the fake clock
		if s.Send(1, "a", 1) == nil || s.Send(2, "b", 2) == nil || time.Since(began) != writeTimeout {
			t.Errorf("two writes took %v, want both to fail within %v", time.Since(began), writeTimeout)
		}
	})
}
