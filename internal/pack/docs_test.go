package pack

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/pack/strictyaml"
)

// publishedPacks returns the path of every example, and of a copy of every pack in the docs.
func publishedPacks(t *testing.T) map[string]string {
	packs := map[string]string{}
	examples, _ := filepath.Glob("../../examples/*/troupe.yaml")
	examples = append(examples, "../../examples/go-service/pack/troupe.yaml")
	for _, path := range examples {
		packs[path] = path
	}
	pages, _ := filepath.Glob("../../README.md")
	if err := filepath.WalkDir("../../docs", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	block, version := regexp.MustCompile("(?s)```yaml\n(.*?)```"), regexp.MustCompile(`(?m)^ *version: 1\b`)
	for _, page := range pages {
		for i, m := range block.FindAllStringSubmatch(mustRead(t, page), -1) {
			if version.MatchString(m[1]) {
				packs[fmt.Sprintf("%s, YAML block %d", page, i+1)] = filepath.Join(files{"troupe.yaml": m[1]}.write(t), "troupe.yaml")
			}
		}
	}
	if len(packs) == 0 {
		t.Fatal("found no packs")
	}
	return packs
}

func TestPublishedPacksLoadAndMeetTheEditorSchema(t *testing.T) {
	schema, err := contract.Compile([]byte(mustRead(t, schemaPath)))
	if err != nil {
		t.Fatal(err)
	}
	packs := publishedPacks(t)
	packs["shop"] = filepath.Join(shopFiles().write(t), "troupe.yaml")
	for name, path := range packs {
		_, err := Load(path, with())
		if root, problems := strictyaml.ReadFile(path, maxFileBytes); problems == nil {
			err = errors.Join(err, schema.Check(root.JSON()))
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	says(t, schema.Check([]byte(`{"agents": {"a": {"limits": {"truns": 1}}}}`)), "truns")
}
