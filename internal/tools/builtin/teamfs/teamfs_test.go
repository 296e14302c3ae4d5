package teamfs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/tests/builtintest"
	"github.com/troupe/troupe/internal/tools/builtin/teamfs"
	"github.com/troupe/troupe/tool"
)

type args = builtintest.Args

func at(path string) args         { return args{"path": path} }
func with(path, text string) args { return args{"path": path, "content": text} }

func setup(t *testing.T) (builtintest.Client, string) {
	root := t.TempDir()
	return builtintest.Client{T: t, Set: teamfs.New(teamfs.Options{Root: root})}, root
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestADocumentGoesToReviewAndComesBackEdited(t *testing.T) {
	c, root := setup(t)
	c.Returns("fs__list", nil, `{"entries":[]}`)
	c.Returns("fs__write", with("./plan/a b.md", "caf"), `{"ok":true,"path":"plan/a b.md"}`)
	c.Text("fs__append_file", with("plan/a b.md", "é\r\n"))
	c.Text("fs__create_directory", at("plan/0/old"))
	c.Returns("fs__read", at("plan/a b.md"), `{"content":"café\r\n","size":7}`)
	c.Returns("fs__head", args{"path": "plan/a b.md", "maxBytes": 4}, `{"bytes":3,"content":"caf"}`)
	c.Returns("fs__head", args{"path": "plan/a b.md", "maxBytes": 0}, `{"bytes":0,"content":""}`)
	c.Returns("fs__stat", at("plan"), `{"path":"plan","isDir":true,"size":0}`)
	c.Returns("fs__list", at("plan/"), `{"entries":[{"name":"0","path":"plan/0","isDir":true,"size":0},{"name":"a b.md","path":"plan/a b.md","isDir":false,"size":7}]}`)
	if link := c.Text("fs__get_download_url", at("plan/a b.md")); !strings.Contains(link, `"file:///`) || !strings.Contains(link, "/workspace/plan/a%20b.md") {
		t.Error(link)
	}
	c.Text("fs__sync_to_review", at("."))
	must(t, os.Remove(filepath.Join(root, "review/plan/0/old")))
	must(t, os.WriteFile(filepath.Join(root, "review/plan/a b.md"), []byte("\xff\xfeo\x00k\x00"), 0o600))
	c.Text("fs__sync_from_review", at("plan"))
	c.Returns("fs__read", at("plan/a b.md"), `{"content":"ok","size":6}`)

	c.Fails("fs__read", at("absent"), "path not found: absent")
	c.Fails("fs__sync_from_review", at("absent"), "path not found: absent")
	c.Fails("fs__write", with("plan", "x"), "not a file")
	c.Fails("fs__list", at("plan/a b.md"), "io error")
}

func TestNoPathOrSymlinkLeadsOutside(t *testing.T) {
	c, root := setup(t)
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "secret"), []byte("secret"), 0o600))
	c.Text("fs__write", with("docs/a", "a"))
	c.Text("fs__write", with("drop/a", "a"))
	must(t, os.Symlink(outside, filepath.Join(root, "workspace/docs/link")))
	must(t, os.Symlink(outside, filepath.Join(root, "review/drop")))
	specs, _ := c.Set.List(t.Context())
	for _, spec := range specs[:10] {
		c.Fails(spec.Name, with("../review/x", "x"), "path escapes root")
		c.Fails(spec.Name, with(filepath.Join(outside, "secret"), "x"), "path escapes root")
		c.Fails(spec.Name, with("docs/link/secret", "x"), "path traverses a symlink: docs/link")
		c.Fails(spec.Name, with("a\x00", "x"), "invalid path")
	}
	c.Fails("fs__sync_to_review", at("docs"), "symlink")
	c.Fails("fs__sync_to_review", at("drop"), "symlink")
	c.Fails("fs__sync_from_review", at("drop/secret"), "symlink")
	if _, err := os.Stat(filepath.Join(root, "review/docs")); err == nil {
		t.Error("a refused folder was partly copied")
	}
}

func TestScopesAreApartUnlessSharedAndCanBeRemoved(t *testing.T) {
	c, root := setup(t)
	one, two, shared := c, c, c
	one.Base, two.Base, shared.Base = tool.Call{Scope: "one"}, tool.Call{Scope: "two"}, tool.Call{Scope: "one"}
	shared.Set = teamfs.New(teamfs.Options{Root: root, Shared: true})
	one.Text("fs__write", with("a", "1"))
	shared.Text("fs__write", with("a", "s"))
	two.Fails("fs__read", at("a"), "not found")
	one.Returns("fs__read", at("a"), `{"content":"1","size":1}`)
	for _, scope := range []string{"", ".", "..", "one/workspace", "workspace"} {
		if teamfs.Remove(root, scope) == nil {
			t.Errorf("removed %q", scope)
		}
	}
	must(t, teamfs.Remove(root, "one"))
	one.Fails("fs__read", at("a"), "not found")
	c.Returns("fs__read", at("a"), `{"content":"s","size":1}`)
}

func TestReadsListingsAndFilesAreBounded(t *testing.T) {
	c, root := setup(t)
	c.Text("fs__write", with("big", "start"))
	must(t, os.Truncate(filepath.Join(root, "workspace/big"), 300<<20))
	c.Fails("fs__read", at("big"), "use fs__head")
	c.Returns("fs__head", args{"path": "big", "maxBytes": 5}, `{"bytes":5,"content":"start"}`)
	c.Fails("fs__append_file", with("big", "x"), "larger than")
	c.Fails("fs__sync_to_review", at("."), "in parts")
	for i := range 1001 {
		must(t, os.WriteFile(filepath.Join(root, "workspace", fmt.Sprint(i)), []byte{0xff}, 0o600))
	}
	c.Fails("fs__read", at("0"), "not UTF-8")
	var listing struct {
		Entries   []any
		Truncated bool
	}
	c.Decode("fs__list", nil, &listing)
	if len(listing.Entries) != 1000 || !listing.Truncated {
		t.Errorf("listed %d, truncated %v", len(listing.Entries), listing.Truncated)
	}
}

func TestAReaderNeverSeesHalfAWrite(t *testing.T) {
	c, _ := setup(t)
	const size = 50_000
	c.Text("fs__write", with("a", strings.Repeat("x", size)))
	var wg sync.WaitGroup
	for _, letter := range []string{"y", "z", "w"} {
		wg.Go(func() {
			for range 10 {
				c.Text("fs__write", with("a", strings.Repeat(letter, size)))
				var file struct{ Content string }
				c.Decode("fs__read", at("a"), &file)
				if file.Content == "" || strings.Count(file.Content, file.Content[:1]) != size {
					t.Errorf("read a torn file of %d bytes", len(file.Content))
				}
			}
		})
	}
	wg.Wait()
}
