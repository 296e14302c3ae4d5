// Package testenv finds the outside programs that tests run against.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Missing skips the test, or fails it under CI=true, saying what to install.
func Missing(t testing.TB, what, install string) {
	t.Helper()
	message := fmt.Sprintf("%s is not installed: %s, or run .ci/install and source .ci/env", what, install)
	if os.Getenv("CI") == "true" {
		t.Fatal(message)
	}
	t.Skip(message)
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name, install string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name, install)
	}
	return path
}

// NodeModules returns the folder that holds the npm packages of .ci/package.json.
func NodeModules(t testing.TB) string {
	t.Helper()
	Program(t, "node", "install Node 22 or later")
	dir := os.Getenv("TROUPE_TEST_NODE_MODULES")
	if _, err := os.Stat(filepath.Join(dir, "@modelcontextprotocol")); dir == "" || err != nil {
		Missing(t, "npm's MCP packages", "npm install what .ci/package.json lists and set TROUPE_TEST_NODE_MODULES")
	}
	return dir
}

// NodeProgram returns the path of a command that one of those packages provides.
func NodeProgram(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(NodeModules(t), ".bin", name)
}

// Python returns the interpreter that has the packages of .ci/requirements.txt.
func Python(t testing.TB) string {
	t.Helper()
	path, err := exec.LookPath(os.Getenv("TROUPE_TEST_PYTHON"))
	if err != nil {
		Missing(t, "Python with the test packages", "pip install -r .ci/requirements.txt and set TROUPE_TEST_PYTHON")
	}
	return path
}

// Root returns the top folder of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatalf("go env GOMOD: %v", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out)))
}
