// Command serve is troupe in the rig as a server. It starts the troupe binary that lies
// beside it, and makes each run a POST /run.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/troupe/troupe/bench/internal/drive"
)

const pack = `version: 1
name: bench
models:
  mock: {provider: openai-compat, model: mock, base_url: "%[1]s/v1"}
servers:
  mock: {url: "%[1]s/mcp", required: true}
agents:
  agent: {model: mock, instructions: %[2]q, tools: [mock__*, mock__echo], limits: {turns: %[3]d}}
`

func main() { drive.Main(setup) }

func setup(_ context.Context, c drive.Config) drive.Run {
	url := start(c)
	return func(_ context.Context, prompt string) (string, error) {
		body := drive.Must(json.Marshal(map[string]string{"agent": "agent", "input": prompt}))
		resp, err := c.HTTP.Post(url+"/run", "application/json", bytes.NewReader(body))
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		var result struct{ Status, Output string }
		if err != nil || json.Unmarshal(answer, &result) != nil || result.Status != "completed" {
			return "", errors.Join(err, fmt.Errorf("%s: %s", resp.Status, answer))
		}
		return result.Output, nil
	}
}

// start returns the URL of a new server, which is stopped after the last run.
func start(c drive.Config) string {
	dir := c.Dir()
	drive.Check(os.WriteFile(filepath.Join(dir, "troupe.yaml"), fmt.Appendf(nil, pack, c.URL, drive.System, c.MaxSteps), 0o600))
	troupe := filepath.Join(filepath.Dir(drive.Must(os.Executable())), "troupe")
	// One user gets only a share of each limit, and W3 needs 1,000.
	cmd := exec.Command(troupe, "serve", "--pack", dir, "--data-dir", dir, "--addr", "127.0.0.1:0",
		"--max-running", "2000", "--max-queued", "2000")
	cmd.Env = []string{} // none of the user's settings
	log := bufio.NewReader(drive.Must(cmd.StderrPipe()))
	drive.Check(cmd.Start())
	c.Defer(func() error { return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) })

	line, _ := log.ReadString('\n') // whatever it is goes into the error
	url := regexp.MustCompile(`http://[\d.:]+`).FindString(line)
	if url == "" {
		drive.Check(fmt.Errorf("troupe serve did not start: %s", line))
	}
	go func() { _, _ = log.WriteTo(io.Discard) }()
	return url
}
