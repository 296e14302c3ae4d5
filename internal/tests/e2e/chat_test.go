//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

const (
	chatPrompt = "\n> "
	chatKey    = "sk-0123456789abcdef"
)

// reply is a model's answer that a test streams piece by piece.
type reply struct {
	w http.ResponseWriter
	r *http.Request
}

func (r reply) say(text string) {
	content, _ := json.Marshal(text) // a string always encodes
	fmt.Fprintf(r.w, "data: {\"choices\":[{\"delta\":{\"content\":%s}}]}\n\n", content)
	r.w.(http.Flusher).Flush()
}

func (r reply) pause(until <-chan struct{}) {
	select {
	case <-until:
	case <-r.r.Context().Done():
	}
}

func (r reply) end() {
	fmt.Fprint(r.w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":100,"completion_tokens":10}}`+"\n\ndata: [DONE]\n\n")
}

// talksTo gives the user an agent whose models, small and large, are played by answer. It returns their requests.
func (u *user) talksTo(answer func(r reply, request string)) *output {
	requests := new(output)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(requests, "%s\n", body)
		w.Header().Set("Content-Type", "text/event-stream")
		answer(reply{w, r}, string(body))
	}))
	u.t.Cleanup(server.Close)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
models:
  small: {provider: openai-compat, base_url: %[1]q, model: s1, api_key: %[2]s, price: {input: 100, output: 0}}
  large: {provider: openai-compat, base_url: %[1]q, model: l1}
servers: {toolbox: {builtin: toolbox}}
agents: {helper: {model: small, tools: [toolbox__calculate]}}
`, server.URL, chatKey))
	return requests
}

func lastLine(o *output) string {
	text := strings.TrimSpace(o.String())
	return text[strings.LastIndex(text, "\n")+1:]
}

func agrees(r reply, _ string) {
	r.say("Very **well**.")
	r.end()
}

// enters types a line at the next prompt.
func (y *tty) enters(line string) *tty {
	y.t.Helper()
	return y.shows(chatPrompt).types(line + "\r")
}

func (y *tty) leaves() *process {
	y.t.Helper()
	return y.shows(chatPrompt).types(ctrlD).exits(0)
}

func TestChatRendersBlocksAsTheyArriveAndShowsTheAnswerOnce(t *testing.T) {
	u, release, attempts := newUser(t), make(chan struct{}), new(atomic.Int32)
	u.talksTo(func(r reply, _ string) {
		if attempts.Add(1) == 1 {
			r.say("False start.\n\n```\nnever fin")
			return
		}
		r.say("# Plan\n\n- **one**\n- tw")
		r.pause(release)
		r.say("o \x1b[2J")
		r.end()
	})
	y := u.onTerminal("chat").enters("hello").shows("broke off", "Plan\r\n")
	y.shows("- tw") // on the status line
	close(release)
	y.leaves().says("\x1b[1mone")
	contains(t, y.screen(), "\nPlan\n\n• one\n• two \\u001b[2J\n✓ completed")
	if screen := y.screen(); strings.Count(screen, "Plan") != 1 || strings.Contains(screen, "never fin") {
		t.Errorf("the screen is:\n%s", screen)
	}
}

func TestCtrlCStopsTheTurnAndKeepsTheConversation(t *testing.T) {
	u := newUser(t)
	requests := u.talksTo(func(r reply, request string) {
		if strings.Contains(request, "ramble") && !strings.Contains(request, "enough") {
			r.say("On and on.\n\n")
			r.pause(nil)
		}
		agrees(r, request)
	})
	y := u.onTerminal("chat").enters("I am Ada")
	for range 2 {
		y.enters("ramble").shows("On and on.\r\n").types(ctrlC).shows("cancelled")
	}
	y.shows(chatPrompt).types("never sent" + ctrlC).shows("Ctrl-D leaves")
	y.enters("enough").shows("Very well.").leaves()
	contains(t, lastLine(requests), "I am Ada", "enough")
	if strings.Contains(requests.String(), "never sent") {
		t.Error("a line that was given up was sent")
	}

	back := strings.Fields(y.prints(`troupe (chat .*)`))
	u.onTerminal(back...).enters("Who am I?").shows("Very well.").leaves()
	contains(t, lastLine(requests), "I am Ada", "Who am I?")
}

func TestChatEditsPastesAndRemembersLinesWithoutTheirSecrets(t *testing.T) {
	u := newUser(t)
	requests := u.talksTo(agrees)
	long := strings.Repeat("é", 5000)
	y := u.onTerminal("chat").enters("world " + chatKey + ctrlA + "hello ")
	y.enters("See \x1b[200~a\r\tb\r\n" + long + "\x1b[201~\x1b\rend").leaves()
	contains(t, lastLine(requests), `"hello world `, `"See a\n\tb\n`+long+`\nend"`)

	u.onTerminal("chat").enters(arrowUp).leaves()
	contains(t, lastLine(requests), `"See a\n\tb\n`)
	path := filepath.Join(u.dataDir, "chat_history")
	saved, _ := os.ReadFile(path)
	contains(t, string(saved), "hello world ")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || strings.Contains(string(saved), chatKey) {
		t.Errorf("got %v, %v, holding %.80q", info, err, saved)
	}
}

func TestChatCommands(t *testing.T) {
	u := newUser(t)
	requests := u.talksTo(agrees)
	u.troupe(2, "chat", "hello").says("or any argument")
	y := u.onTerminal("chat").enters("/help").shows("/cost").enters("/tools").shows("toolbox__calculate")
	y.enters("/cots").shows("did you mean", "/cost").enters("/model").shows("runs on small")
	y.enters("/etc/hosts is odd").enters("/model huge").shows("error:").enters("/model large").enters("second")
	y.enters("/cost").shows("2 messages · 2 turns · 200 tokens in", "$0.0100")
	contains(t, lastLine(requests), `"model":"l1"`, "/etc/hosts is odd", "second")
	u.troupe(0, "runs", "show", "last", "--events").says(`"model":"large"}`)

	y.enters("/new").enters("third").shows("Very well.", chatPrompt).signal(syscall.SIGTERM)
	y.exits(143).says("--model large")
	if strings.Contains(lastLine(requests), "second") {
		t.Error("a new conversation remembers the old one")
	}
}

func TestChatAsksInPlaceAndOffersAWaitingRunAgain(t *testing.T) {
	u := newUser(t).set("TROUPE_PACK=" + example("shop"))
	y := u.onTerminal("chat", "--thread", "t").enters("Refund order 1002").shows("Approve?").types("l\r").shows("asked again")
	y.enters("Hello?").shows("still waiting for an approval", "Approve?").types("l\r").leaves()

	y = u.onTerminal("chat", "--thread", "t").shows(`"amount": 250`, "Approve?").types("y\r").shows("I have refunded 250")
	// The second line is typed before the question appears, so it is a message and not the answer.
	y.enters("Refund order 1002\ry").shows("Approve?").types("n\r").shows("A note").types("\r").shows("denied", chatPrompt+"y")
	y.enters("Refund order 1002").shows("Approve?").types("l\r").enters("/withdraw").shows("withdrew")
	y.enters("/withdraw").shows("nothing to withdraw")
	y.enters("Refund order 1002").shows("Approve?").types(ctrlC).shows("cancelled").leaves()
}

func TestChatInAPipeTakesAMessageALine(t *testing.T) {
	u := newUser(t).set("TROUPE_PACK=" + example("shop"))
	u.stdin = "\uFEFFWhere is order 1001?\r\n\n/cost\nHow long does delivery take?"
	p := u.troupe(0, "chat").says("1 message")
	if lines := strings.Split(p.stdout.String(), "\n"); len(lines) != 3 || lines[1] != "Delivery takes two to four working days." {
		t.Errorf("stdout is %q", lines)
	}
	u.stdin = "Refund order 1002\ny\n"
	u.troupe(4, "chat", "--json").says(`"status":"waiting"`, "troupe approvals approve")
}
