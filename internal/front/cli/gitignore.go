package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const gitignore = ".gitignore"

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// privatePatterns returns what git must leave out of the pack in dir: its variables, and the data folder if that is there.
func privatePatterns(dir, dataDir string) []string {
	patterns := []string{".env"}
	inside := dataDir // a relative path follows the user into the pack
	if absolute, err := filepath.Abs(dataDir); err == nil {
		if relative, err := filepath.Rel(dir, absolute); err == nil && filepath.IsLocal(relative) {
			inside = relative
		}
	}
	inside = filepath.Clean(inside)
	if filepath.IsLocal(inside) && inside != "." {
		patterns = append(patterns, "/"+escapeGlob.Replace(filepath.ToSlash(inside))+"/")
	}
	return patterns
}

// ignoreInGit appends to dir's .gitignore the patterns that it says nothing of, and returns what it has added.
func ignoreInGit(dir string, patterns []string) (added string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	before, err := root.ReadFile(gitignore)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	lines := strings.Split(string(before), "\n")
	for _, pattern := range patterns {
		names := func(line string) bool { return strings.Trim(line, "!/ \r") == strings.Trim(pattern, "/") }
		if !slices.ContainsFunc(lines, names) {
			added += pattern + "\n"
		}
	}
	if added == "" {
		return "", nil
	}
	if lines[len(lines)-1] != "" {
		added = "\n" + added
	}
	file, err := root.OpenFile(gitignore, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(added)
	return added, errors.Join(err, file.Close())
}
