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

var update = flag.Bool("update", false, "rewrite api.txt")

// api.txt is a record of the exported Go API, so that a change to it shows in review.
func TestTheAPIIsAsRecorded(t *testing.T) {
	current := exportedAPI(t)
	if *update {
		if err := os.WriteFile("api.txt", []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	data, err := os.ReadFile("api.txt")
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(current, line) {
			t.Errorf("removed or changed: %s", line)
		}
	}
	for _, line := range current {
		if !slices.Contains(recorded, line) {
			t.Errorf("new: %s", line)
		}
	}
	if t.Failed() {
		t.Log("If that is meant, run go test . -update. A change to a name that the docs show needs an upgrade step.")
	}
}

// exportedAPI describes each exported name of each package that others can import.
func exportedAPI(t *testing.T) (lines []string) {
	const format = `{{if ne .Name "main"}}{{.ImportPath}} {{.Export}}{{end}}`
	out, err := exec.Command("go", "list", "-export", "-f", format, "./...").Output()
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
	// A struct has a line for each field. An interface is one line, since a new method would break its implementers.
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
