package cli

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/pack"
)

//go:embed starter
var starter embed.FS

func initCommand(out *printer, global *globalFlags) *cobra.Command {
	return &cobra.Command{
		Use: "init [DIR]", Short: "Write a small pack that runs at once, with a test", Args: takes("[DIR]"),
		RunE: action(func(_ context.Context, args []string) error {
			dir := cmp.Or(strings.Join(args, ""), ".")
			files, err := readTree(starter, "starter")
			if err != nil {
				return err
			}
			// A troupe.yaml would hide any other pack in its folder.
			for _, name := range slices.AppendSeq(pack.MainFiles(), maps.Keys(files)) {
				if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
					return usage("%s already exists, and init overwrites nothing: name a new folder, as in troupe init hello",
						filepath.Join(dir, name))
				}
			}
			absolute, err := filepath.Abs(dir)
			if err != nil {
				return err
			}
			// Packs share a store, so two folders of one name must not give one pack's name.
			name := "name: " + pack.DefaultName(absolute)
			files["troupe.yaml"] = strings.Replace(files["troupe.yaml"], "name: NAME", name, 1)
			if err := writeTree(dir, files); err != nil {
				return err
			}
			switch added, err := ignoreInGit(dir, privatePatterns(absolute, global.dataDir())); {
			case err != nil: // the pack is written, and init would refuse a second try
				out.warn("add .env to " + gitignore + " yourself: " + err.Error())
			case added != "":
				files[gitignore] = added
			}
			next := "  troupe run \"How many words are in this question?\"\n  troupe test"
			if dir != "." {
				next = "  cd " + shellQuote(dir) + "\n" + next
			}
			return out.reportFiles(dir, files, "Wrote "+filepath.Join(dir, "troupe.yaml")+" and a test. Next:\n"+next)
		}),
	}
}

// reportFiles prints advice on what was written into dir or, with --json, the files' names.
func (p *printer) reportFiles(dir string, files map[string]string, advice string) error {
	if p.json {
		return p.printJSON(map[string]any{"dir": dir, "files": slices.Sorted(maps.Keys(files))})
	}
	return p.print(advice)
}

// readTree returns the files under root, by their paths from there.
func readTree(fsys fs.FS, root string) (map[string]string, error) {
	files := map[string]string{}
	return files, fs.WalkDir(fsys, root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(fsys, path)
		files[strings.TrimPrefix(path, root+"/")] = string(data)
		return err
	})
}

// writeTree writes files into dir, following no link out of it.
func writeTree(dir string, files map[string]string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range files {
		if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o755), root.WriteFile(name, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	return nil
}
