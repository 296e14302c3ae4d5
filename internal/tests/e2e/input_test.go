package e2e

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/stores/sqlstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// lastInput returns what the latest run was given, as its journal has it.
func (u *user) lastInput() []model.Part {
	u.t.Helper()
	s, err := sqlstore.OpenSQLite(u.t.Context(), u.dataDir)
	if err != nil {
		u.t.Fatal(err)
	}
	defer s.Close()
	runs, err := s.List(u.t.Context(), store.Filter{Limit: 1})
	if err != nil {
		u.t.Fatal(err)
	}
	events, err := s.Events(u.t.Context(), runs[0].ID, 0, 1)
	if err != nil {
		u.t.Fatal(err)
	}
	return decode[journal.RunStarted](u.t, string(events[0].Data)).Input
}

func TestPipedInputArrivesAsSent(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for piped, want := range map[string]string{
		"-a\r\n+a\n":           "-a\r\n+a\n",
		" M file\n\tx \rend\n": " M file\n\tx \rend\n",
		"one\x00two\x00":       "one\x00two\x00",
		"+caf\xe9\r\n":         "+caf\ufffd\r\n",
		"\ufeff{}":             "{}",
	} {
		u.stdin = piped
		u.troupe(0, "run", "--model", "fixed", "Review this.")
		if got := model.TextOf(u.lastInput()); got != "Review this.\n\n"+want {
			t.Errorf("%q arrived as %q", piped, got)
		}
	}
	u.stdin = "caf\xe9"
	u.troupe(0, "run", "--model", "fixed").says("not UTF-8")
	u.stdin = "\xff\xfeh\x00i\x00"
	u.troupe(2, "run", "--model", "fixed").says("UTF-16", "--attach")
}

func TestAnAttachmentIsKnownByItsBytesAndKeepsItsLineEnds(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for content, want := range map[string]string{
		"BMW\r\nsales\n":           "Attached file f.png:\nBMW\r\nsales\n",
		"caf\xe9":                  "Attached file f.png:\ncaf\ufffd",
		"\xff\xfeh\x00i\x00":       "Attached file f.png:\nhi",
		"\xff\xd8\xff\xe0\x00\x10": "image/jpeg",
	} {
		u.troupe(0, "run", "--model", "fixed", "--attach", u.write("f.png", content))
		if got := u.lastInput()[0]; got.Text+got.MIME != want {
			t.Errorf("%q arrived as %+v", content, got)
		}
	}
	u.troupe(2, "run", "--model", "fixed", "--attach", u.write("f.zip", "PK\x03\x04\x00\xff")).says("application/zip")
}

func TestAnHTTPBodyIsNotRewritten(t *testing.T) {
	t.Parallel()
	u := newUser(t).withPack(`agents: {helper: {model: fixed}}`)
	_, url := u.serve()
	post := func(body string) (int, string) { return request(t, "POST", url+"/run", "", body) }
	for encoding, body := range map[string]string{
		"Latin-1": "{\"agent\": \"helper\", \"input\": \"caf\xe9\"}",
		"UTF-16":  "\xff\xfe{\x00}\x00",
	} {
		if status, answer := post(body); status != 400 || !strings.Contains(answer, "UTF-8") {
			t.Errorf("a body in %s gave %d: %s", encoding, status, answer)
		}
	}
	if status, answer := post("{\"agent\": \"helper\",\r\n\"input\": \"-a\\r\\n+a\"}"); status != 200 {
		t.Fatalf("%d: %s", status, answer)
	}
	if got := model.TextOf(u.lastInput()); got != "-a\r\n+a" {
		t.Errorf("the input arrived as %q", got)
	}
}
