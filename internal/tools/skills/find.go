package skills

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxDepth   = 5    // of a skill below the folder that was named
	maxFolders = 5000 // looked into below it
)

// Find returns the skills in some folders, and an error for each that it leaves out.
// A folder is a skill, or holds some. Of two with one name, the first stays.
func Find(folders ...string) (found []Folder, problems []error) {
	f := finder{seen: map[string]bool{}}
	for _, folder := range folders {
		f.visits, f.met = 0, 0
		f.search(folder, 0)
		switch {
		case f.visits > maxFolders:
			f.report("%s holds more than the limit of %d folders, so skills may be missing: name theirs", folder, maxFolders)
		case f.met == 0:
			f.report("%s holds no skill: a skill is a folder with a %s", folder, MainFile)
		}
	}
	if len(f.found) > MaxSkills {
		f.report("%d skills are over the limit of %d, and are left out, from %s on",
			len(f.found)-MaxSkills, MaxSkills, f.found[MaxSkills].dir)
		f.found = f.found[:MaxSkills]
	}
	return f.found, f.problems
}

type finder struct {
	found    []Folder
	problems []error
	seen     map[string]bool // the real folders of skills, since a link may lead to one again
	visits   int
	met      int // skills below the current folder, good or not
}

func (f *finder) report(format string, args ...any) {
	f.problems = append(f.problems, fmt.Errorf(format, args...))
}

// search follows links, since installers link a skill to where they keep it.
func (f *finder) search(dir string, depth int) {
	f.visits++
	if f.visits > maxFolders || depth > maxDepth {
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		f.met++
		f.report("skills are left out: %w", err)
		return
	}
	isMain := func(e os.DirEntry) bool { return strings.EqualFold(e.Name(), MainFile) }
	if i := slices.IndexFunc(entries, isMain); i >= 0 {
		f.met++
		if err := f.add(dir, entries[i].Name()); err != nil {
			f.report("the skill %s is left out: %w", filepath.Join(dir, entries[i].Name()), err)
		}
		return
	}
	for _, e := range entries {
		below := filepath.Join(dir, e.Name())
		info, err := os.Stat(below)
		switch {
		case isForeign(e.Name()):
		case err != nil:
			f.report("skills may be left out: %w", err)
		case info.IsDir():
			f.search(below, depth+1)
		}
	}
}

// isForeign reports whether a folder is one that tools fill, and that no author wrote.
func isForeign(name string) bool {
	return slices.Contains([]string{".git", ".venv", "node_modules", "__pycache__", "__MACOSX"}, name)
}

func (f *finder) add(dir, main string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	folder := Folder{main: main}
	folder.dir, err = filepath.EvalSymlinks(dir)
	if err != nil || f.seen[folder.dir] {
		return err
	}
	f.seen[folder.dir] = true

	data, err := folder.read(main)
	if err != nil {
		return err
	}
	skill, _, err := Parse(data)
	if err != nil || skill.ForPeople {
		return err
	}
	skill.Name = cmp.Or(skill.Name, filepath.Base(dir))
	folder.Skill, err = skill.Tidy()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(f.found, func(other Folder) bool { return other.Name == folder.Name }); i >= 0 {
		return fmt.Errorf("%s has the name %q too", f.found[i].dir, folder.Name)
	}
	f.found = append(f.found, folder)
	return nil
}
