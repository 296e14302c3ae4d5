// Package pgtest runs a real Postgres on loopback for a test.
package pgtest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// Password is in every URL, so that a test can check that it never shows.
const Password = "pg-test-password"

// superuser is not named troupe, whose default search path would find the schema of that name by itself.
const superuser = "tester"

// Server is a Postgres that lasts until its test ends.
type Server struct {
	URL  string // of an empty database
	Sync bool   // sync to disk, from the next Start

	t         testing.TB
	bin, dir  string
	addr      string
	process   *exec.Cmd
	databases atomic.Int64
}

// Start creates and starts a server. It does not sync to disk.
func Start(t testing.TB) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "pgtest") // not t.TempDir, which another user cannot enter
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &Server{t: t, bin: programs(t), dir: dir, addr: testenv.FreeAddr(t)}
	s.URL = s.url("postgres")
	if err := os.WriteFile(filepath.Join(dir, "password"), []byte(Password), 0o644); err != nil {
		t.Fatal(err)
	}
	initdb := s.command("initdb", "-D", "data", "-U", superuser, "--pwfile=password", "--auth=password",
		"-E", "UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	t.Cleanup(s.Stop)
	s.Start()
	return s
}

// programs returns the folder of the server's programs, which Debian keeps off PATH.
func programs(t testing.TB) string {
	t.Helper()
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(testenv.Program(t, "initdb", "install Postgres"))
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", superuser, Password, s.addr, database)
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir = s.dir
	if err := confine(cmd); err != nil {
		s.t.Fatal(err)
	}
	return cmd
}

// Start starts a stopped server on the same port, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(s.addr)
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	cmd := s.command("postgres", "-D", "data", "-h", host, "-p", port, "-k", "",
		"-c", fmt.Sprint("fsync=", s.Sync), "-N", "200", "-c", "shared_buffers=64MB")
	cmd.Stdout = log
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.process = cmd
	for start := time.Now(); s.exec(`SELECT`) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			out, _ := os.ReadFile(log.Name())
			s.t.Fatalf("Postgres did not start:\n%s", out)
		}
	}
}

// Stop stops the server as a crash would: connections break, and the next start recovers.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Signal(crash)
		_ = s.process.Wait()
		s.process = nil
	}
}

// PID returns the process whose children are the server's other processes.
func (s *Server) PID() int { return s.process.Process.Pid }

// NewDatabase returns the URL of another empty database, which is quicker than another server.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", s.databases.Add(1))
	if err := s.exec(`CREATE DATABASE ` + name + ` TEMPLATE template0`); err != nil {
		t.Fatal(err)
	}
	return s.url(name)
}

func (s *Server) exec(sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}
