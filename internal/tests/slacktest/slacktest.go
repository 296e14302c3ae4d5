// Package slacktest stands in for Slack on loopback: the four methods that troupe calls, and Socket Mode.
// It holds messages to the limits in Slack's Block Kit reference.
package slacktest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
)

// What the stand-in expects.
const (
	BotToken = "xoxb-for-the-stand-in"
	AppToken = "xapp-for-the-stand-in"
	Channel  = "C0APPROVALS"
)

// Text is a text object.
type Text struct {
	Type, Text string
	Emoji      *bool
}

// Block is a section, or a row of texts or buttons.
type Block struct {
	Text     *Text
	Elements []struct {
		Type, Value, URL string
		ActionID         string `json:"action_id"`
		Emoji            *bool
		Text             json.RawMessage
	}
}

// Button is a button of a Message.
type Button struct{ Label, Action, Value string }

// Message is a message as it now stands.
type Message struct {
	TS      string
	User    string // the only one who sees it, if it is ephemeral
	Title   string // the field text, in which Slack finds mentions and markup
	Texts   []Text
	Buttons []Button
}

func (m Message) String() string {
	var all []string
	for _, text := range m.Texts {
		all = append(all, text.Text)
	}
	for _, button := range m.Buttons {
		all = append(all, "["+button.Label+"]")
	}
	return strings.Join(all, "\n")
}

// Server is the stand-in.
type Server struct {
	URL string // of its API

	t        testing.TB
	mu       sync.Mutex
	messages []Message
	sockets  []*websocket.Conn
	clicks   int
	acks     int
	refusal  string
}

// Start starts a Server that stops with the test.
func Start(t testing.TB) *Server {
	s := &Server{t: t}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/{method}", s.call)
	mux.HandleFunc("GET /socket", s.connect)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL + "/api/"
	return s
}

// Refuse has every chat method fail with an error code, or with none work again.
func (s *Server) Refuse(code string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = code
}

func (s *Server) call(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := map[string]any{"channel": Channel}
	token := r.FormValue("token") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	var failure string
	switch method := r.PathValue("method"); {
	case method == "apps.connections.open" && token == AppToken:
		answer["url"] = "ws://" + r.Host + "/socket"
	case !strings.HasPrefix(method, "chat.") || token != BotToken:
		failure = "invalid_auth"
	case r.FormValue("channel") != Channel:
		failure = "channel_not_found"
	case s.refusal != "":
		failure = s.refusal
	default:
		answer["ts"], failure = s.chat(method, r)
	}
	answer["ok"], answer["error"] = failure == "", failure
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // the caller may have been killed
}

func (s *Server) chat(method string, r *http.Request) (ts, failure string) {
	m := Message{TS: r.FormValue("ts"), User: r.FormValue("user"), Title: r.FormValue("text")}
	if err := m.readBlocks(r.FormValue("blocks")); err != nil {
		s.t.Errorf("%s: %v", method, err)
		return "", "invalid_blocks"
	}
	if method != "chat.update" {
		m.TS = fmt.Sprintf("1700000000.%06d", len(s.messages))
		s.messages = append(s.messages, m)
		return m.TS, ""
	}
	i := slices.IndexFunc(s.messages, func(old Message) bool { return old.TS == m.TS })
	if i < 0 {
		return "", "message_not_found"
	}
	s.messages[i] = m
	return m.TS, ""
}

func (m *Message) readBlocks(data string) error {
	var blocks []Block
	if err := json.Unmarshal([]byte(data), &blocks); err != nil {
		return err
	}
	for _, block := range blocks {
		if block.Text != nil {
			m.Texts = append(m.Texts, *block.Text)
		}
		for _, element := range block.Elements {
			text := Text{Type: element.Type, Emoji: element.Emoji}
			if element.Type != "button" {
				_ = json.Unmarshal(element.Text, &text.Text) // an empty one is refused below
				m.Texts = append(m.Texts, text)
				continue
			}
			_ = json.Unmarshal(element.Text, &text)
			if text.Type != "plain_text" || !within(text.Text, 75) || !within(element.Value, 2000) {
				return fmt.Errorf("a button is out of bounds: %s", element.Text)
			}
			m.Buttons = append(m.Buttons, Button{text.Text, element.ActionID, element.Value})
		}
	}
	if len(m.Buttons) > 25 || slices.ContainsFunc(m.Texts, func(t Text) bool { return !within(t.Text, 3000) }) {
		return fmt.Errorf("a block is out of bounds: %.200s", data)
	}
	return nil
}

func within(text string, most int) bool { return text != "" && utf8.RuneCountInString(text) <= most }

func (s *Server) connect(w http.ResponseWriter, r *http.Request) {
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
	socket, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer socket.Close()
	_ = socket.WriteJSON(map[string]string{"type": "hello"}) // a failure shows in the read
	s.mu.Lock()
	s.sockets = append(s.sockets, socket)
	s.mu.Unlock()

	pings := time.NewTicker(5 * time.Second)
	defer pings.Stop()
	go func() {
		for {
			select {
			case <-pings.C:
				_ = socket.WriteControl(websocket.PingMessage, nil, time.Time{})
			case <-r.Context().Done():
				return
			}
		}
	}()
	for {
		var ack struct {
			EnvelopeID string `json:"envelope_id"`
		}
		err := socket.ReadJSON(&ack)
		s.mu.Lock()
		if err != nil {
			s.sockets = slices.DeleteFunc(s.sockets, func(other *websocket.Conn) bool { return other == socket })
			s.mu.Unlock()
			return
		}
		if strings.HasPrefix(ack.EnvelopeID, "click-") {
			s.acks++
		}
		s.mu.Unlock()
	}
}

// Connections returns how many sockets are open.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sockets)
}

// Unacknowledged returns how many clicks have had no acknowledgement.
func (s *Server) Unacknowledged() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clicks - s.acks
}

// Messages returns those that only user sees or, for no user, those in the channel. The oldest is first.
func (s *Server) Messages(user string) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.messages), func(m Message) bool { return m.User != user })
}

// Click sends a user's click down the next of the open sockets.
func (s *Server) Click(user string, m Message, button Button) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sockets) == 0 {
		s.t.Fatal("no socket is open")
	}
	s.clicks++
	type object = map[string]any
	err := s.sockets[s.clicks%len(s.sockets)].WriteJSON(object{
		"type": "interactive", "envelope_id": fmt.Sprint("click-", s.clicks),
		"payload": object{
			"type":      "block_actions",
			"user":      object{"id": user},
			"container": object{"type": "message", "channel_id": Channel, "message_ts": m.TS},
			"actions":   []object{{"type": "button", "block_id": "b", "action_id": button.Action, "value": button.Value}},
		},
	})
	if err != nil {
		s.t.Fatal(err)
	}
}

// Disconnect asks every client to connect afresh, as Slack does every few hours.
func (s *Server) Disconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.sockets {
		_ = socket.WriteJSON(map[string]string{"type": "disconnect", "reason": "refresh_requested"}) // it may have gone
	}
	s.sockets = nil
}
