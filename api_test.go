package troupe_test

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var extend = flag.Bool("extend-api", false, "add the new names to api.txt")

// TestAPIOnlyGrows holds the exported Go API to api.txt, each line of which is a promise.
func TestAPIOnlyGrows(t *testing.T) {
	data, err := os.ReadFile("api.txt")
	if err != nil {
		t.Fatal(err)
	}
	promised, current := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' }), exportedAPI(t)
	for _, line := range promised {
		if !slices.Contains(current, line) {
			t.Errorf("removed or changed, which breaks programs: %s", line)
		}
	}
	if *extend && !t.Failed() {
		if err := os.WriteFile("api.txt", []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range current {
		if !slices.Contains(promised, line) {
			t.Errorf("new (if it is meant for ever, run go test . -extend-api): %s", line)
		}
	}
}

// exportedAPI describes each exported name of each package that others can import.
func exportedAPI(t *testing.T) (lines []string) {
	out, err := exec.Command("go", "list", "-export", "-f", `{{if ne .Name "main"}}{{.ImportPath}} {{.Export}}{{end}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		if export == "" || strings.Contains(path, "/internal/") {
			continue
		}
		open := func(string) (io.ReadCloser, error) { return os.Open(export) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				lines = append(lines, describe(object)...)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func describe(object types.Object) (lines []string) {
	short := (*types.Package).Name
	name := object.Pkg().Name() + "." + object.Name()
	if constant, ok := object.(*types.Const); ok {
		return []string{fmt.Sprintf("%s = %s", name, constant.Val())}
	}
	if _, ok := object.(*types.TypeName); !ok {
		return []string{name + " " + types.TypeString(object.Type(), short)}
	}
	// A struct may gain fields. An interface is one line, since a new method would break its implementers.
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		lines = append(lines, name+" struct")
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, name+"."+field.Name()+" "+types.TypeString(field.Type(), short))
			}
		}
	} else {
		lines = append(lines, name+" "+types.TypeString(object.Type().Underlying(), short))
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, name+"."+method.Obj().Name()+" "+types.TypeString(method.Type(), short))
		}
	}
	return lines
}
