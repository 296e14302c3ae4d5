package skills

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/tests/builtintest"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/tool"
)

type args = builtintest.Args

func write(t *testing.T, files map[string]string) string {
	t.Helper()
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	return dir
}

func named(name string) string {
	return "---\nname: " + name + "\ndescription: About " + name + ".\n---\nDo " + name + ".\n"
}

func clientOf(t *testing.T, dirs ...string) (builtintest.Client, []Folder, string) {
	found, problems := Find(dirs...)
	return builtintest.Client{T: t, Set: With(nil, nil, found)}, found, fmt.Sprint(errors.Join(problems...))
}

func TestASkillReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "---\nname: pdf\ndescription: 'Forms: fill them.'\n---\n# PDF\n\nFill it.\n"
	for form, text := range map[string]string{
		"clean":    clean,
		"Windows":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":   "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"unquoted": strings.ReplaceAll(clean, "'", ""),
		"spaced":   "\n" + strings.ReplaceAll(clean, "---\n", "--- \n\n"),
		"folded":   strings.Replace(clean, "'Forms: fill them.'", ">\n  Forms:\n  fill them.", 1),
		"nameless": strings.Replace(clean, "name: pdf\n", "", 1),
		"more":     strings.Replace(clean, "name:", "allowed-tools: [Bash]\nmetadata: {version: 1.0}\nname:", 1),
	} {
		c, found, problems := clientOf(t, write(t, map[string]string{"pdf/skill.md": text}))
		if len(found) != 1 || found[0].Skill != (Skill{Name: "pdf", Description: "Forms: fill them."}) {
			t.Fatalf("%s: got %+v, %s", form, found, problems)
		}
		c.Returns(policy.LoadSkill, args{"name": "pdf"}, "# PDF\n\nFill it.")
	}
}

func TestABrokenSkillCostsOnlyItselfAndIsNamed(t *testing.T) {
	broken := map[string][2]string{
		"bare":     {"# Title", "must begin with"},
		"open":     {"---\nname: open", "no closing"},
		"mute":     {"---\nname: mute\n---\nText.", "no description"},
		"garbled":  {"---\nname: [\ndescription: x\n---", "cannot be read"},
		"latin":    {named("caf\xe9"), "not valid UTF-8"},
		"imposter": {named("docs/pdf"), "no slash"},
		"twin":     {named("good"), `the name "good" too`},
		"huge":     {named("huge") + strings.Repeat("x", maxMainBytes), "over the limit"},
	}
	files := map[string]string{
		"a/deep/good/SKILL.md": named("good"), "a/deep/good/inner/SKILL.md": named("inner"),
		"node_modules/x/SKILL.md": named("x"),
		"manual/SKILL.md":         "---\ndescription: Deploys.\ndisable-model-invocation: true\n---",
	}
	for name, c := range broken {
		files[name+"/SKILL.md"] = c[0]
	}
	dir := write(t, files)
	found, problems := Find(dir, filepath.Join(dir, "a"), t.TempDir())
	if len(found) != 1 || found[0].Name != "good" || len(problems) != len(broken)+1 {
		t.Fatalf("got %+v, %q", found, problems)
	}
	for _, problem := range problems[:len(broken)] {
		name, _, _ := strings.Cut(strings.TrimPrefix(filepath.ToSlash(problem.Error()), "the skill "+filepath.ToSlash(dir)+"/"), "/")
		if c, known := broken[name]; !known || !strings.Contains(problem.Error(), c[1]) {
			t.Error(problem)
		}
	}
	if last := problems[len(broken)]; !strings.Contains(last.Error(), "holds no skill") {
		t.Error(last)
	}
}

func TestAPathCannotLeaveItsSkill(t *testing.T) {
	dir := write(t, map[string]string{
		"secret": "secret", "elsewhere/SKILL.md": named("elsewhere"), "skills/a/SKILL.md": named("a"),
		"skills/a/ref/x.md": "more", "skills/a/.env": "secret", "skills/a/font.ttf": "\x00\x01\xff",
		"skills/a/logo.png": "\x89PNG\r\n\x1a\n",
	})
	for link, target := range map[string]string{"skills/a/out": "../..", "skills/b": "../elsewhere", "skills/loop": "."} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Skip(err)
		}
	}
	c, found, problems := clientOf(t, filepath.Join(dir, "skills"))
	if len(found) != 2 {
		t.Fatalf("got %+v, %s", found, problems)
	}
	c.Returns(policy.LoadSkill, args{"name": "elsewhere"}, "Do elsewhere.")
	c.Returns(policy.LoadSkill, args{"name": "a", "file": `.\ref\x.md`}, "more")
	if text := c.Text(policy.LoadSkill, args{"name": "a"}); !strings.Contains(text, "\n- ref/x.md") || strings.Contains(text, ".env") {
		t.Error(text)
	}
	if image := c.Call(policy.LoadSkill, args{"name": "a", "file": "logo.png"}); image.Content[0].MIME != "image/png" {
		t.Errorf("got %+v", image)
	}
	for file, want := range map[string]string{
		"../../secret": "cannot leave", filepath.Join(dir, "secret"): "cannot leave", "out/secret": "escapes",
		".env": "no such file", "gone.md": "no such file", "ref": "not a file", "font.ttf": "not text",
	} {
		c.Fails(policy.LoadSkill, args{"name": "a", "file": file}, want)
	}
	c.Fails(policy.LoadSkill, args{"name": "elsewere"}, `did you mean "elsewhere"`)

	a := filepath.Join(dir, "skills", "a")
	if err := errors.Join(os.RemoveAll(a), os.Symlink(dir, a)); err != nil {
		t.Fatal(err)
	}
	c.Fails(policy.LoadSkill, args{"name": "a", "file": "secret"}, "has become a link")
}

func TestAnAgentHasTheSkillsOfOnlyThoseServersThatItHasAToolOf(t *testing.T) {
	var available []tool.Spec
	for _, server := range []string{"docs", "hr"} {
		loader := ServerSpec([]Skill{{Name: "guide", Description: "From " + server + "."}})
		loader.Name = policy.Join(server, ServerTool)
		available = append(available, loader, tool.Spec{Name: server + "__search"})
	}
	specs := Specs(available, []string{"docs__search"}, nil)
	if got := strings.Join(policy.Names(specs), " "); got != "docs__search hr__search troupe__load_skill" {
		t.Fatal(got)
	}
	if text := specs[2].Description; !strings.Contains(text, "- docs/guide: From docs.") || strings.Contains(text, "hr") {
		t.Error(text)
	}
	if specs := Specs(available, nil, nil); len(specs) != 2 {
		t.Errorf("got %v", policy.Names(specs))
	}
}

func TestACheckSeesTheLabelsOfAServersSkillBesideAFolders(t *testing.T) {
	loader := ServerSpec([]Skill{{Name: "guide", Description: "From docs."}})
	loader.Name = policy.Join("docs", ServerTool)
	available := []tool.Spec{loader, {Name: "docs__search"}}
	folders := []Folder{{Skill: Skill{Name: "own"}}}
	if got := Specs(available, []string{"docs__*"}, folders)[1]; !got.Untrusted || got.Private {
		t.Errorf("with the server's skill: %+v", got)
	}
	if got := Specs(available, nil, folders)[1]; got.Untrusted || got.Private {
		t.Errorf("with only the folder's: %+v", got)
	}
}

// TROUPE_TEST_SKILLS names another collection to try.
func TestPublishedSkillsLoadUnchanged(t *testing.T) {
	dir := os.Getenv("TROUPE_TEST_SKILLS")
	if dir == "" {
		const where = "import importlib.util as u; print(u.find_spec('pydantic_ai').submodule_search_locations[0])"
		out, err := exec.Command(testenv.Python(t), "-c", where).Output()
		if err != nil {
			t.Fatal(err)
		}
		dir = filepath.Join(strings.TrimSpace(string(out)), ".agents", "skills")
	}
	published := 0
	err := filepath.WalkDir(dir, func(_ string, e fs.DirEntry, err error) error {
		if err == nil && e.Name() == MainFile {
			published++
		}
		return err
	})
	c, found, problems := clientOf(t, dir)
	if err != nil || len(found) != published || published == 0 {
		t.Fatalf("found %d of %d: %s, %v", len(found), published, problems, err)
	}
	texts := 0
	for _, skill := range found {
		file, _ := os.ReadFile(filepath.Join(skill.dir, MainFile))
		_, body, _ := strings.Cut(string(file), "\n---\n")
		if !strings.HasPrefix(c.Text(policy.LoadSkill, args{"name": skill.Name}), strings.TrimSpace(body)) || body == "" {
			t.Errorf("%s has another body", skill.Name)
		}
		for _, name := range skill.files() {
			if want, _ := os.ReadFile(filepath.Join(skill.dir, name)); filepath.Ext(name) == ".md" {
				c.Returns(policy.LoadSkill, args{"name": skill.Name, "file": name}, string(want))
				texts++
			}
		}
	}
	t.Logf("%d skills, and %d more Markdown files", len(found), texts)
}
