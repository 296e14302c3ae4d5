package mcpclient

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/tools/mcpclient/child"
)

// A process of their own keeps users apart in memory, but not on disk. So a command may name a folder
// that is the user's own, and troupe does that for the well-known servers that write to a fixed place.

// userDir stands for the user's folder in a server's args and env.
const userDir = "{{user_dir}}"

// FolderName returns a name for an account's folder that no other account has, on any file system.
func FolderName(account string) string {
	readable := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(account))
	return fmt.Sprintf("%.40s_%.12x", readable, sha256.Sum256([]byte(account)))
}

func (s *server) mentions(text string) bool {
	has := func(word string) bool { return strings.Contains(word, text) }
	return s.Transport == viaStdio && (has(filepath.Base(s.Command)) || slices.ContainsFunc(s.Args, has))
}

func (s *server) isPlaywright() bool {
	return s.mentions("@playwright/mcp") || s.mentions("playwright-mcp") || s.mentions("mcp-server-playwright")
}

func (in *instance) folder() string {
	dir := filepath.Join(in.server.pool.opts.Folder(in.account), "servers", FolderName(in.server.Name))
	if abs, err := filepath.Abs(dir); err == nil { // the process has another working folder
		return abs
	}
	return dir
}

// startProcess starts the server's command for the instance's user.
func (in *instance) startProcess() (*child.Process, error) {
	s := in.server
	args, env := slices.Clone(s.Args), map[string]string{}
	maps.Copy(env, s.Env)
	if in.account != "" {
		if err := s.keepFilesApart(env); err != nil {
			return nil, err
		}
	}

	needsFolder := in.hasRoot()
	fill := func(text string) string {
		if !strings.Contains(text, userDir) {
			return text
		}
		needsFolder = true
		return strings.ReplaceAll(text, userDir, in.folder())
	}
	for i, arg := range args {
		args[i] = fill(arg)
	}
	for name, value := range env {
		env[name] = fill(value)
	}
	if needsFolder {
		if err := os.MkdirAll(in.folder(), 0o700); err != nil {
			return nil, fmt.Errorf("making its user's folder: %w", err)
		}
	}
	policy := s.Sandbox
	if policy != nil && needsFolder {
		policy = new(policy.Writing(in.folder()))
	}
	return child.Start(s.Command, args, env, s.Dir, policy)
}

// keepFilesApart adds the variables that stop a known server from giving all users the same files.
func (s *server) keepFilesApart(env map[string]string) error {
	const (
		memoryFile = "MEMORY_FILE_PATH"
		oneForAll  = "all users would share its %s: put " + userDir + " in that path, or give the server `shared: true`"
	)
	if s.mentions("server-memory") {
		if env[memoryFile] == "" {
			env[memoryFile] = filepath.Join(userDir, "memory.jsonl")
		}
		if !strings.Contains(env[memoryFile], userDir) {
			return fmt.Errorf(oneForAll, memoryFile)
		}
	}
	if !s.isPlaywright() {
		// A wrapper script may hide that it is Playwright, and no other program reads this.
		if _, chosen := env["PLAYWRIGHT_MCP_ISOLATED"]; !chosen {
			env["PLAYWRIGHT_MCP_ISOLATED"] = "true"
		}
		return nil
	}
	profile := s.setting("--user-data-dir", "PLAYWRIGHT_MCP_USER_DATA_DIR")
	for flag, path := range map[string]string{
		"--user-data-dir": profile, "--output-dir": s.setting("--output-dir", "PLAYWRIGHT_MCP_OUTPUT_DIR"),
	} {
		if path != "" && !strings.Contains(path, userDir) {
			return fmt.Errorf(oneForAll, flag)
		}
	}
	if slices.Contains(s.Args, "--extension") {
		return errors.New("all users would share one browser by --extension: if that is meant, give the server `shared: true`")
	}
	if profile == "" {
		env["PLAYWRIGHT_MCP_ISOLATED"] = "true" // the profile stays in memory
	}
	return nil
}

// setting returns the value of a flag of the command, or else of a variable.
func (s *server) setting(flag, variable string) string {
	for i, arg := range s.Args {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			return value
		}
		if arg == flag && i+1 < len(s.Args) {
			return s.Args[i+1]
		}
	}
	return s.Env[variable]
}

// hasRoot reports whether the server is told that its user's folder is its workspace. Playwright writes
// snapshots and screenshots there, and reads no file outside it. Other servers would give up the folders
// that their arguments name.
func (in *instance) hasRoot() bool { return in.account != "" && in.server.isPlaywright() }

// roots returns the answer to roots/list.
func (in *instance) roots() json.RawMessage {
	if !in.hasRoot() {
		return json.RawMessage(`{"roots":[]}`)
	}
	root := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(in.folder()), "/")}
	answer, _ := json.Marshal(map[string]any{"roots": []any{map[string]string{"uri": root.String()}}}) // only strings
	return answer
}
