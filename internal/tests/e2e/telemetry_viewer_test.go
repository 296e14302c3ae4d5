//go:build unix

package e2e

import (
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// viewer is otel-tui: an OpenTelemetry Collector that draws the traces it receives. tmux holds its screen.
type viewer struct {
	user *user
	url  string
}

func (u *user) startViewer() *viewer {
	testenv.Program(u.t, "tmux", "install tmux")
	program := testenv.Program(u.t, "otel-tui", "install it from conda-forge")
	addr := testenv.FreeAddr(u.t)
	host, port, _ := strings.Cut(addr, ":")
	_, grpcPort, _ := strings.Cut(testenv.FreeAddr(u.t), ":")
	v := &viewer{u, "http://" + addr}
	pid := decode[int](u.t, v.tmux("new-session", "-d", "-x", "300", "-y", "60", "-P", "-F", "#{pane_pid}",
		program, "--host", host, "--http", port, "--grpc", grpcPort, "--disable-internal-metrics"))
	u.t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGKILL) }) // it would outlive tmux, which ends with it
	eventually(u.t, v, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return v
}

func (v *viewer) tmux(args ...string) string {
	cmd := v.user.command("tmux", append([]string{"-u", "-f", "/dev/null", "-S", "tmux.sock"}, args...)...)
	cmd.Env = append(cmd.Environ(), "LC_ALL=C.UTF-8")
	return v.user.startCommand(cmd).exits(0).stdout.String()
}

// String returns the screen.
func (v *viewer) String() string { return v.tmux("capture-pane", "-p") }

var spanRow = regexp.MustCompile(`(?m)^.│( *)(└?)[ ▼]([a-z[].*?) \d`)

// tree returns the names in the timeline, indented as they are drawn. A failed span has the mark [!].
func (v *viewer) tree() (tree string) {
	for _, row := range spanRow.FindAllStringSubmatch(v.String(), -1) {
		tree += strings.Repeat("  ", len([]rune(row[1]+row[2]))) + row[3] + "\n"
	}
	return tree
}

func TestARealReceiverDrawsATeamsRunAsOneTree(t *testing.T) {
	u := newUser(t)
	v := u.startViewer()
	u.set("OTEL_EXPORTER_OTLP_ENDPOINT=" + v.url).writeTracedTeam()
	u.troupe(4, "run", "go")
	u.troupe(0, "approvals", "approve", "last", "--resume")

	eventually(t, v, func() bool { return strings.Contains(v.String(), "invoke_agent desk ") })
	v.tmux("send-keys", "Enter", "Right", "Right", "Right") // opens the trace, and makes room for its names
	eventually(t, v, func() bool {
		return v.tree() == `invoke_agent desk
  chat script
  [!] execute_tool _OTHER
  chat script
  execute_tool team_mcp__clerk
    invoke_agent desk/clerk
      chat script
      wait approval l__pay
      execute_tool l__pay
      chat script
      execute_tool l__traceparent
      chat script
  chat script
`
	})
}
