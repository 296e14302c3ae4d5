package cli

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/front/daemon"
	"github.com/troupe/troupe/internal/front/pmcp"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/version"
	"github.com/troupe/troupe/model"
)

//go:embed scaffold
var scaffold embed.FS

const (
	agentPackageFile = "agent.package.json"
	localEndpoint    = "http://localhost:11434/v1"
	localModel       = "llama3.2"
)

func agentCommand(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	return parent("agent", "Create and try PMCP agent packages", agentNew(out), agentDev(out, global, open, fg))
}

func agentNew(out *printer) *cobra.Command {
	var parentDir string
	var force bool
	cmd := &cobra.Command{
		Use: "new NAME", Short: "Write an agent package, with a small Go program that runs it", Args: takes("a NAME"),
		RunE: action(func(_ context.Context, args []string) error {
			name := args[0]
			if !regexp.MustCompile(`^[A-Za-z_-][A-Za-z0-9_-]{0,63}$`).MatchString(name) {
				return usage("%q cannot name an agent: use up to 64 letters, digits, - and _, and no digit first", name)
			}
			dir := filepath.Join(parentDir, name)
			if err := checkFresh(dir, force); err != nil {
				return err
			}
			templates, err := readTree(scaffold, "scaffold")
			if err != nil {
				return err
			}
			release, _, _ := strings.Cut(version.String(), "+")
			fill := strings.NewReplacer("$NAME", name, "$MODULE", cmp.Or(strings.Trim(name, "-"), "agent"), "$VERSION", release)
			files := map[string]string{}
			for file, text := range templates {
				files[strings.TrimSuffix(file, ".tmpl")] = fill.Replace(text)
			}
			if err := writeTree(dir, files); err != nil {
				return err
			}
			if strings.HasPrefix(dir, "-") {
				dir = "./" + dir
			}
			return out.reportFiles(dir, files, fmt.Sprintf(`✓ Agent package created successfully!

Next steps:
  cd %s
  troupe agent dev --source fixed
  go mod tidy
  go test
  PRIMARY_LLM=fixed go run . Hello

With Ollama running, leave out --source and PRIMARY_LLM to use %s.`, shellQuote(dir), localModel))
		}),
	}
	cmd.Flags().StringVar(&parentDir, "path", ".", "the `FOLDER` in which to make the package's own")
	cmd.Flags().BoolVar(&force, "force", false, "write into a folder that is not empty")
	return cmd
}

func checkFresh(dir string, force bool) error {
	info, err := os.Lstat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0:
		return usage("%s is a symlink: pick another name or --path", dir)
	case !info.IsDir():
		return usage("%s is a file: pick another name or --path", dir)
	}
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 && !force {
		return usage("%s is not empty: pick another name, or add --force to write into it", dir)
	}
	return err
}

func agentDev(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	var source, path, endpoint, modelID, keyVariable string
	cmd := &cobra.Command{
		Use: "dev [MESSAGE]", Short: "Run an agent package once, or host it for a caller's model", Args: takes("[MESSAGE]"),
		Long: "Run an agent package once, with its real tools. With --source sampling, serve it on stdio and borrow\n" +
			"the caller's model. Without a package here or in --package, it runs a demo agent.",
		Example: "  troupe agent dev --source fixed\n  troupe agent dev --model qwen3 \"What is 6 times 7?\"",
		RunE: action(func(ctx context.Context, args []string) (err error) {
			options := global.options
			switch source {
			case "openai-compat":
				options.Model, options.Endpoint, options.KeyVariable = source+"/"+modelID, endpoint, keyVariable
			case "fixed", "sampling":
				options.Model = source
			default:
				return usage("--source is openai-compat, sampling or fixed, not %q", source)
			}
			options.Path, err = packageOrDemo(global, cmp.Or(path, options.Path))
			if err != nil {
				return err
			}
			a, err := open.app(ctx, options)
			if err != nil {
				return err
			}
			name, err := a.Choose("")
			if err != nil {
				return err
			}
			if source == "sampling" {
				config, err := daemon.HostingOf(a, name)
				if err != nil {
					return err
				}
				config.Name = name
				config.Agents[0].Dialect = pmcp.HostedAgent()
				return hostAgents(ctx, out, a, config, transport{kind: "stdio"})
			}
			message := cmp.Or(strings.Join(args, ""), "Say hello, and say what you can do.")
			in := service.Request{Agent: name, Parts: []model.Part{model.Text(message)}}
			err = fg.runOnce(ctx, a, display{}, in)
			if err != nil || out.json {
				return err
			}
			return out.print(fmt.Sprintf("✓ agent run (%s) finished: Completed", source))
		}),
	}
	f := cmd.Flags()
	f.StringVar(&source, "source", "openai-compat", "where replies come from: openai-compat, sampling or fixed")
	f.StringVar(&path, "package", "", "the package's `FILE` (default ./"+agentPackageFile+")")
	f.StringVar(&endpoint, "endpoint", localEndpoint, "the model server's base `URL`")
	f.StringVar(&modelID, "model", localModel, "the model's `NAME` on that server")
	f.StringVar(&keyVariable, "api-key-env", "", "the `VARIABLE` that holds the server's key")
	global.addInsecureFlag(cmd)
	return cmd
}

const demoPack = `version: 1
name: demo-agent
servers:
  toolbox: {builtin: toolbox}
agents:
  demo-agent:
    description: You are a helpful assistant.
    instructions: You are a helpful assistant. Answer briefly.
    model: fixed
    tools: [toolbox__*]
    limits: {turns: 5}
`

// packageOrDemo returns the package to run.
func packageOrDemo(global *globalFlags, path string) (string, error) {
	if _, err := os.Stat(agentPackageFile); path != "" || err == nil {
		return cmp.Or(path, agentPackageFile), nil
	}
	return writeDemo(global.dataDir(), "demo-agent.yaml", demoPack)
}

// writeDemo puts a built-in package in the data folder, since only a run that came from a file can be resumed.
func writeDemo(dataDir, name, content string) (path string, err error) {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return "", err
	}
	return filepath.Join(dataDir, name), writeTree(dataDir, map[string]string{name: content})
}
