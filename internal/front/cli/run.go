package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/internal/text/textfile"
	"github.com/troupe/troupe/model"
)

func (s *session) runCommand() *cobra.Command {
	var in service.Request
	var limits limitsFlag
	var attachments []string
	var show display
	cmd := &cobra.Command{
		Use:   "run [PROMPT]",
		Short: "Run an agent or a team once",
		Long: `Run an agent or a team once. Piped input is added to the prompt.

On a terminal, run asks for approvals. Elsewhere it ends as waiting, and prints how to go on.

Exit codes: 0 completed, 1 failed, 2 wrong flags or pack, 3 limit reached, 4 waiting,
5 retry required, 130 cancelled.`,
		Example: `  troupe run "Where is order 1001?"
  git diff | troupe run -a reviewer --limit cost=0.50 --json
  troupe run --thread alice "And the one before that?"
  troupe run --model anthropic/claude-sonnet-5-5 --mcp-config .mcp.json "Tidy my notes"`,
		RunE: s.action(func(ctx context.Context, args []string) error {
			a, err := s.open(ctx, s.options)
			if err != nil {
				return err
			}
			if in.Agent, err = a.Choose(in.Agent); err != nil {
				return err
			}
			if err := a.Buildable(in.Agent); err != nil { // before a team's first members have been paid for
				return err
			}
			if in.Parts, err = s.readInput(ctx, strings.Join(args, " "), attachments); err != nil {
				return err
			}
			if !show.quiet {
				s.noteModel(a, in.Agent)
			}
			in.Limits = limits.value()
			return s.runOnce(ctx, a, show, in)
		}),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	s.addAgentFlag(cmd, &in.Agent)
	s.addModelFlags(cmd)
	limits.addTo(cmd)
	show.addTo(cmd)
	cmd.Flags().StringVar(&in.Thread, "thread", "", "go on with the conversation of this `NAME`")
	cmd.Flags().StringArrayVar(&attachments, "attach", nil, "add a text, image or PDF `FILE` to the prompt; may be repeated")
	addYesFlag(cmd, &in.AutoApprove)
	return cmd
}

func addYesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "approve every call that needs no particular role")
}

func (s *session) readInput(ctx context.Context, prompt string, attachments []string) ([]model.Part, error) {
	piped, err := s.readPipe(ctx)
	if err != nil {
		return nil, err
	}
	var parts []model.Part
	if text := strings.TrimSpace(prompt + "\n\n" + piped); text != "" {
		parts = append(parts, model.Text(text))
	}
	size := len(piped)
	for _, path := range attachments {
		part, err := attach(path)
		if size += len(part.Text) + len(part.Data); size > service.MaxInputBytes {
			err = errLargeInput()
		}
		if err != nil {
			return nil, usage("--attach %s: %v", path, err)
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		return nil, usage(`there is nothing to do: give a prompt, as in troupe run "Hello", or pipe one in`)
	}
	return parts, nil
}

func (s *session) readPipe(ctx context.Context) (text string, err error) {
	if terminal.Is(os.Stdin) {
		return "", nil
	}
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = readAll(os.Stdin)
		done <- err
	}()
	for slow := time.After(3 * time.Second); ; {
		select {
		case <-slow:
			s.say("Waiting for piped input to end. If there is none, add </dev/null.")
		case <-ctx.Done():
			return "", ctx.Err()
		case err = <-done:
			if err == nil {
				text, err = textfile.Decode(data)
			}
			if err != nil {
				err = usage("piped input: %v", err)
			}
			return text, err
		}
	}
}

func readAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, service.MaxInputBytes+1))
	if len(data) > service.MaxInputBytes {
		return nil, errLargeInput()
	}
	return data, err
}

func errLargeInput() error {
	return fmt.Errorf("the input is over the limit of %d MiB: give the agent a tool that reads it in parts", service.MaxInputBytes>>20)
}

func attach(path string) (model.Part, error) {
	f, err := os.Open(path)
	if err != nil {
		return model.Part{}, errors.Unwrap(err)
	}
	defer f.Close()
	data, err := readAll(f)
	if err != nil {
		return model.Part{}, err
	}
	name, mime := filepath.Base(path), http.DetectContentType(data)
	text, err := textfile.Decode(data)
	switch {
	case mime == "application/pdf", err != nil && (strings.HasPrefix(mime, "image/") || strings.HasPrefix(mime, "audio/")):
		return model.Part{Type: model.MediaPart, Name: name, MIME: mime, Data: data}, nil
	case err != nil:
		return model.Part{}, fmt.Errorf("it is not an image, a PDF or text: %w", err)
	}
	return model.Part{Type: model.TextPart, Name: name, Text: fmt.Sprintf("Attached file %s:\n%s", name, text)}, nil
}
