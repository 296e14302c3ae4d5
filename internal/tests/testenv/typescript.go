package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// TypeScript returns the arguments with which node runs a TypeScript file that imports the
// packages of .ci/package.json. The file's folder is copied to where those imports resolve.
func TypeScript(t testing.TB, file string) []string {
	t.Helper()
	modules, dir := NodeModules(t), t.TempDir()
	err := os.CopyFS(dir, os.DirFS(filepath.Dir(file)))
	if err == nil {
		err = os.Symlink(modules, filepath.Join(dir, "node_modules"))
	}
	if err != nil {
		t.Fatal(err)
	}
	return []string{"--experimental-strip-types", "--no-warnings", filepath.Join(dir, filepath.Base(file))}
}
