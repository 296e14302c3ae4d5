package sandbox

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Needs is what some programs need in order to work in a sandbox.
type Needs struct {
	Read []string
	Env  []string // NAME=VALUE
	// Path is the PATH to give them. It leads past a version manager's shims, which could not run.
	Path string
}

// NeedsOf finds what programs need. Each is a path, or a name on the PATH search.
//
// Go, Node, Python and git are asked where they are installed. That runs them outside the sandbox,
// so nothing is run or allowed on the word of a program that the policy lets be rewritten.
func (p Policy) NeedsOf(search string, programs ...string) Needs {
	needs := Needs{Path: search}
	for _, program := range programs {
		path := LookPath(search, program)
		target, err := filepath.EvalSymlinks(path)
		if path == "" || err != nil {
			continue
		}
		if !p.mayChange(path) {
			needs.Read = append(needs.Read, target)
			needs.Read = append(needs.Read, npmPackages(target)...)
		}
		for _, runtime := range []string{path, LookPath(search, interpreterOf(target))} {
			if runtime != "" && !p.mayChange(runtime) {
				needs.add(runtime, toolchainOf(runtime))
			}
		}
	}
	return needs
}

func (n *Needs) add(found string, t toolchain) {
	n.Read = append(n.Read, t.read...)
	n.Env = append(n.Env, t.env...)
	if t.program != "" && resolved(t.program) != resolved(found) {
		n.Path = filepath.Dir(t.program) + string(filepath.ListSeparator) + n.Path
	}
}

// LookPath returns where a program is on the PATH search, or "". It skips folders that are not absolute.
func LookPath(search, program string) string {
	if filepath.IsAbs(program) {
		return program
	}
	for _, folder := range filepath.SplitList(search) {
		path, err := exec.LookPath(filepath.Join(folder, program))
		if err == nil && filepath.IsAbs(folder) {
			return path
		}
	}
	return ""
}

// mayChange reports whether a program, or the link that leads to it, is where the policy allows writing.
func (p Policy) mayChange(program string) bool {
	places := []string{resolved(program), resolved(filepath.Dir(program))}
	return slices.ContainsFunc(p.Write, func(folder string) bool {
		return slices.ContainsFunc(places, func(place string) bool {
			folder, _ := filepath.Abs(folder) // without a working folder, no relative path can be written
			below, err := filepath.Rel(resolved(folder), place)
			return err == nil && filepath.IsLocal(below)
		})
	})
}

func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// npmPackages returns the folder of packages that a script is installed in, if it is.
func npmPackages(script string) []string {
	if above, _, inside := strings.Cut(script, "/node_modules/"); inside {
		return []string{above + "/node_modules"}
	}
	return nil
}

// interpreterOf returns the program that a script's first line names, or "".
func interpreterOf(script string) string {
	file, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, 256)).ReadString('\n') // a line that is cut short will do
	line, isScript := strings.CutPrefix(line, "#!")
	for _, word := range strings.Fields(line) {
		if isScript && filepath.Base(word) != "env" && word[0] != '-' {
			return word
		}
	}
	return ""
}

// toolchain is the installation behind a program. It is zero for a program that is not a known one.
type toolchain struct {
	program   string // the real one, if the one on PATH may be a shim
	read, env []string
}

// toolchains holds each answer, by the path of the program that gave it.
var toolchains sync.Map

func toolchainOf(program string) toolchain {
	if known, ok := toolchains.Load(program); ok {
		return known.(toolchain)
	}
	t := findToolchain(program)
	if t.read != nil {
		toolchains.Store(program, t)
	}
	return t
}

func findToolchain(program string) toolchain {
	switch strings.TrimRight(filepath.Base(program), "0123456789.") {
	case "go":
		if said := ask(program, "env", "GOROOT", "GOMODCACHE"); len(said) == 2 {
			root, modules := said[0], said[1]
			// Debian's GOROOT is links to other folders.
			read := append(under(root, ".", "src", "pkg", "lib", "api", "misc"), modules)
			return toolchain{filepath.Join(root, "bin", "go"), read, []string{"GOMODCACHE=" + modules}}
		}
	case "node":
		if said := ask(program, "-p", "process.execPath"); len(said) == 1 {
			read := append(libraries(filepath.Join(said[0], "../..")), said[0], "/usr/share/nodejs")
			return toolchain{program: said[0], read: read}
		}
	case "python":
		const where = `import sys; print(sys.executable, sys.prefix, sys.base_prefix, sep="\n")`
		if said := ask(program, "-I", "-c", where); len(said) == 3 {
			read := slices.Concat(said[:1], under(said[1], "pyvenv.cfg"), libraries(said[1]), libraries(said[2]))
			return toolchain{program: said[0], read: read}
		}
	case "git":
		if said := ask(program, "--exec-path"); len(said) == 1 {
			// git gives up on a system configuration that it may not read, and that may hold credentials.
			return toolchain{read: under(said[0], ".", "../../share/git-core"), env: []string{"GIT_CONFIG_NOSYSTEM=1"}}
		}
	}
	return toolchain{}
}

// ask returns the lines that a program prints. It runs in the root folder, so no project's settings sway it.
func ask(program string, args ...string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return nil
	}
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	if slices.ContainsFunc(lines, func(line string) bool { return !filepath.IsAbs(line) }) {
		return nil
	}
	return lines
}

// libraries returns what an interpreter loads from where it is installed. All of that could be a home folder.
func libraries(prefix string) []string {
	return under(prefix, "lib", "lib64", "ssl/openssl.cnf", "ssl/cacert.pem") // conda has its own OpenSSL
}

func under(root string, names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(root, name))
	}
	return paths
}
