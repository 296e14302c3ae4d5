package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// pages returns the text of each Markdown page, by its path in the checkout.
func pages(t *testing.T) map[string]string {
	all := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "examples/*.md", "examples/*/README.md"} {
		paths, _ := filepath.Glob(filepath.Join(checkout, pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			all[strings.TrimPrefix(path, checkout+string(filepath.Separator))] = string(text)
		}
	}
	if len(all) == 0 {
		t.Fatal("found no pages")
	}
	return all
}

// linesOf returns the lines of a page's code blocks in one language.
func linesOf(page, language string) (lines []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)\n```").FindAllStringSubmatch(page, -1) {
		lines = append(lines, strings.Split(strings.ReplaceAll(block[1], "\\\n", ""), "\n")...)
	}
	return lines
}

func TestDocsSessionsPrintWhatTheyShow(t *testing.T) {
	testenv.Program(t, "sh", "install a POSIX shell")
	for name, page := range pages(t) {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			if err := os.Symlink(example(""), filepath.Join(u.dir, "examples")); err != nil {
				t.Skip(err)
			}
			for _, file := range regexp.MustCompile("(?s)```yaml\n# (\\S+\\.yaml)\n(.*?)```").FindAllStringSubmatch(page, -1) {
				u.write(file[1], file[2])
			}
			var last *process
			for _, line := range linesOf(page, "console") {
				if command, ok := strings.CutPrefix(line, "$ "); ok {
					if last = u.startCommand(u.command("sh", "-c", command)); last.wait() == 2 {
						t.Fatalf("%s\n%s", line, last)
					}
				} else if shown := strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*"); !regexp.MustCompile(shown).MatchString(last.String()) {
					t.Errorf("%s did not print %q:\n%s", last.cmd.Args[2], line, last)
				}
			}
		})
	}
}

func TestDocsShowOnlyCommandsAndFlagsThatExist(t *testing.T) {
	u := newUser(t)
	command, flag := regexp.MustCompile(`(?:^|[ /])troupe((?: [a-z]+){1,2})(.*)`), regexp.MustCompile(` (--[a-z-]+)`)
	for name, page := range pages(t) {
		for _, line := range linesOf(page, "sh") {
			line, _, _ = strings.Cut(line, " # ")
			match := command.FindStringSubmatch(line)
			if match == nil || strings.HasPrefix(line, "#") {
				continue
			}
			help := u.troupe(0, append(strings.Fields(match[1]), "--help")...).String()
			ownArguments, _, _ := strings.Cut(match[2], " | ")
			for _, used := range flag.FindAllStringSubmatch(ownArguments, -1) {
				if !strings.Contains(help, " "+used[1]+" ") {
					t.Errorf("%s: troupe%s has no flag %s", name, match[1], used[1])
				}
			}
		}
	}
}

func TestDocsLinkOnlyToWhatExists(t *testing.T) {
	all := pages(t)
	for name, page := range all {
		for _, link := range regexp.MustCompile(`\]\(([^:)#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(page, -1) {
			target, anchor := name, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			if _, err := os.Stat(filepath.Join(checkout, target)); err != nil {
				t.Errorf("%s links to %s", name, link[1])
			} else if anchor != "" && !slices.Contains(anchorsOf(all[target]), anchor) {
				t.Errorf("%s links to %s#%s, and there is no such heading", name, link[1], anchor)
			}
		}
	}
}

// anchorsOf returns the anchors that GitHub gives a page's headings.
func anchorsOf(page string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^a-z0-9_ -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
