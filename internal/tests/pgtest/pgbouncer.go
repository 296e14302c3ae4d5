package pgtest

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// Pooler is a real PgBouncer in front of a Server.
type Pooler struct{ addr string }

// StartPooler starts a PgBouncer for all the server's databases. Each setting is a line of its
// configuration, such as "pool_mode = session".
func (s *Server) StartPooler(t testing.TB, settings ...string) Pooler {
	t.Helper()
	program := "/usr/sbin/pgbouncer" // where Debian puts it, off an ordinary user's PATH
	if _, err := os.Stat(program); err != nil {
		program = testenv.Program(t, "pgbouncer", "install PgBouncer")
	}
	dir, err := os.MkdirTemp(s.dir, "pgbouncer")
	if err != nil {
		t.Fatal(err)
	}
	pooler := Pooler{testenv.FreeAddr(t)}
	host, port, _ := net.SplitHostPort(pooler.addr)
	serverHost, serverPort, _ := net.SplitHostPort(s.addr)
	config := []string{
		"[databases]", fmt.Sprintf("* = host=%s port=%s", serverHost, serverPort),
		"[pgbouncer]", "listen_addr = " + host, "listen_port = " + port, "unix_socket_dir =",
		"auth_type = plain", "auth_file = users", "logfile = log",
	}
	for name, content := range map[string]string{
		"config": strings.Join(append(config, settings...), "\n"),
		"users":  fmt.Sprintf("%q %q\n", superuser, Password),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	cmd := exec.Command(program, "config")
	cmd.Dir = dir
	if err := confine(cmd); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		conn, err := pgconn.Connect(context.Background(), pooler.URL(s.URL))
		if err == nil {
			_ = conn.Close(context.Background())
			return pooler
		}
		if time.Since(start) > time.Minute {
			log, _ := os.ReadFile(filepath.Join(dir, "log"))
			t.Fatalf("PgBouncer did not start: %v\n%s", err, log)
		}
	}
}

// URL returns the URL that reaches a database through the pooler, given the one that reaches it directly.
func (p Pooler) URL(direct string) string {
	u, _ := url.Parse(direct) // the Server made it
	u.Host = p.addr
	return u.String()
}
