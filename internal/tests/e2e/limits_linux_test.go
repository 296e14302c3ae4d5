package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/wiretest"
)

const (
	memoryCap = 320 << 20
	hugeBytes = 4 * memoryCap // so that holding such an input whole breaks the cap
)

// repeating reads as its text, over and over.
type repeating struct {
	text string
	at   int
}

func (r *repeating) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}

func huge(text string) io.Reader {
	return io.LimitReader(&repeating{text: strings.Repeat(text, 1+(32<<10)/len(text))}, hugeBytes)
}

// floods writes a start and then a text, until the reader hangs up.
func floods(start, text string) func(io.Writer) {
	return func(w io.Writer) { _, _ = io.Copy(w, io.MultiReader(strings.NewReader(start), huge(text))) }
}

func (u *user) writeHuge(name string) {
	if err := os.Truncate(u.write(name, "# huge\n"), hugeBytes); err != nil {
		u.t.Fatal(err)
	}
}

// underCap runs troupe to its end, and checks the most memory that it held.
func (u *user) underCap(stdin io.Reader, code int, args ...string) *process {
	u.t.Helper()
	cmd := u.command(program(u.t, "./internal/tests/e2e/peak"), append([]string{"troupe"}, args...)...)
	cmd.Stdin = stdin
	p := u.startCommand(cmd).exits(code)
	checkPeak(u.t, p.stderr.String())
	return p
}

func checkPeak(t testing.TB, report string) {
	t.Helper()
	kB, _ := strconv.Atoi(regexp.MustCompile(`(?:peak|VmHWM):\s+(\d+) kB`).FindStringSubmatch(report)[1])
	if t.Logf("peak: %d MiB", kB>>10); kB<<10 > memoryCap {
		t.Errorf("troupe held over %d MiB", memoryCap>>20)
	}
}

func numbered(n int, line func(i int) string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(line(i) + "\n")
	}
	return all.String()
}

func TestAFilePastALimitIsRefusedUnderACapOnMemory(t *testing.T) {
	const (
		isHuge = ""
		agent  = "version: 1\nagents:\n  a:\n    model: fixed\n"
	)
	check, test := []string{"check", "--offline"}, []string{"test"}
	withServers := []string{"run", "--mcp-config", "mcp.json", "Go."}
	nested := strings.Repeat("[", 400_000) + strings.Repeat("]", 400_000)
	aliases := "a0: &a0 [x, x]\n" + numbered(50, func(i int) string { return fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]", i+1, i) })
	for _, c := range []struct {
		name, file, content string
		args                []string
		says                string
	}{
		{"pack size", "troupe.yaml", isHuge, check, "limit"},
		{"pack nesting", "troupe.yaml", "agents: " + nested, check, "64 levels"},
		{"pack block nesting", "troupe.yaml", "agents:\n" + strings.Repeat("- ", 400_000) + "x", check, "64 levels"},
		{"pack aliases", "troupe.yaml", aliases, check, "aliases expand past the limit"},
		{"pack entries", "troupe.yaml", agent + numbered(30_000, func(i int) string { return fmt.Sprintf("  a%d: {model: fixed}", i) }), check, "1000 entries"},
		{"pack defaults", "troupe.yaml", agent + "    instructions: " + strings.Repeat("${A:", 100_000) + strings.Repeat("}", 100_000), check, "8 levels"},
		{"pack expansion", "troupe.yaml", agent + "    instructions: " + strings.Repeat("${LONG}", 100_000), check, "expand past the limit"},
		{"agent file size", "agents/b.md", isHuge, check, "limit"},
		{"dotenv size", ".env", isHuge, check, "limit"},
		{"server list size", "mcp.json", isHuge, withServers, "limit"},
		{"server list nesting", "mcp.json", `{"mcpServers":` + nested + "}", withServers, "64 levels"},
		{"test size", "tests/t.yaml", isHuge, test, "limit"},
		{"test nesting", "tests/t.yaml", "input: " + strings.Repeat("[", 30<<20), test, "64 levels"},
		{"test aliases", "tests/t.yaml", aliases, test, "aliases expand past the limit"},
		{"attachment size", "a.txt", isHuge, []string{"run", "--attach", "a.txt", "Go."}, "32 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := newUser(t).set("LONG=" + strings.Repeat("x", 20_000))
			u.write("troupe.yaml", agent)
			if u.write(c.file, c.content); c.content == isHuge {
				u.writeHuge(c.file)
			}
			u.underCap(nil, 2, c.args...).says(c.file, c.says)
		})
	}
}

func TestInputPastALimitIsRefusedUnderACapOnMemory(t *testing.T) {
	u := newUser(t)
	u.underCap(huge("x"), 2, "run", "--model", "fixed").says("32 MiB")
	u.write("a.txt", strings.Repeat("x", 20<<20))
	u.underCap(nil, 2, append([]string{"run", "--model", "fixed"}, slices.Repeat([]string{"--attach=a.txt"}, 50)...)...).says("limit")
}

func TestABodyPastALimitIsRefusedUnderACapOnMemory(t *testing.T) {
	p, url := newUser(t).standInPack("provider: fixed", "builtin: toolbox").serve()
	for _, path := range []string{"/run", "/v1/runs", "/v1/chat/completions"} {
		resp, err := http.Post(url+path, "application/json", io.MultiReader(strings.NewReader(`{"input":"`), huge("x")))
		if err != nil {
			t.Fatal(err)
		}
		if resp.Body.Close(); resp.StatusCode != http.StatusRequestEntityTooLarge {
			t.Errorf("%s: a huge body got %s", path, resp.Status)
		}
		if status, body := request(t, http.MethodPost, url+path, "", `{"input":`+strings.Repeat("[", 7<<20)); status != http.StatusBadRequest {
			t.Errorf("%s: a nested body got %d %s", path, status, body)
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		t.Fatal(err)
	}
	checkPeak(t, string(status))
}

func TestAReplyPastALimitIsRefusedUnderACapOnMemory(t *testing.T) {
	const chunk = "data: {\"choices\":[{\"delta\":{%s}}]}\n\n"
	for name, reply := range map[string]func(io.Writer){
		"one line":   floods(`data: {"choices":"`, "x"),
		"much text":  floods("", fmt.Sprintf(chunk, `"content":"`+strings.Repeat("x", 4000)+`"`)),
		"many parts": floods("", fmt.Sprintf(chunk, `"content":"x"`)+fmt.Sprintf(chunk, `"reasoning":"x"`)),
	} {
		t.Run(name, func(t *testing.T) {
			s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { reply(w) }))
			defer s.Close()
			newUser(t).underCap(nil, 1, "run", "--json", "--quiet", "--model", "m", "--endpoint", s.URL, "Go.").says("over 16 MiB or 2048 parts")
		})
	}
}

func TestAServersAnswerPastALimitCostsOnlyItselfUnderACapOnMemory(t *testing.T) {
	for name, c := range map[string]struct {
		list, call func(io.Writer)
		says       string
	}{
		"result size": {listsTools(1, 0), floods(`{"content":[{"type":"text","text":"`, "x"), "32 MiB"},
		"list size":   {floods(`{"tools":[{"name":"`, "x"), nil, "32 MiB"},
		"list length": {listsTools(10_001, 0), nil, "10000 entries"},
	} {
		t.Run(name, func(t *testing.T) {
			s := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(callOf("s__t0", "{}"), allDone))
			u := newUser(t).standInPack(alias(s), webServer(t, c.list, c.call))
			if c.call == nil { // without its list, the agent has no tool left
				u.underCap(nil, 5, "run", "Go.").says(c.says, "retry_required")
				return
			}
			u.underCap(nil, 0, "run", "Go.").says(c.says, allDone.Text)
		})
	}
}
