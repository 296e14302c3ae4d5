package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/model"
)

// slowPipe is how long run waits for piped input before it says that it is waiting.
const slowPipe = 3 * time.Second

var errLargeInput = fmt.Errorf("the input is over the limit of %d MiB: give the agent a tool that reads it in parts",
	service.MaxInputBytes>>20)

// readInput returns the prompt with the piped input after it, and then the attachments.
// Line ends and white space in the last two stay as they are, since they may be what the agent is asked about.
func readInput(ctx context.Context, out *printer, prompt string, attachments []string) ([]model.Part, error) {
	piped, err := readPipe(ctx, out)
	if err != nil {
		return nil, err
	}
	var texts []string
	for _, text := range []string{strings.TrimSpace(prompt), piped} {
		if strings.TrimSpace(text) != "" {
			texts = append(texts, text)
		}
	}
	var parts []model.Part
	if len(texts) > 0 {
		parts = append(parts, model.Text(strings.Join(texts, "\n\n")))
	}

	size := len(piped)
	for _, path := range attachments {
		part, err := readAttachment(out, path)
		size += len(part.Text) + len(part.Data)
		if size > service.MaxInputBytes {
			err = errLargeInput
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

func readPipe(ctx context.Context, out *printer) (string, error) {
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
	slow := time.After(slowPipe)
	for {
		select {
		case <-slow:
			out.say("Waiting for piped input to end. If there is none, add </dev/null.")
		case <-ctx.Done():
			return "", ctx.Err()
		case err := <-done:
			if err != nil {
				return "", usage("piped input: %v", err)
			}
			return pipedText(out, string(data))
		}
	}
}

func pipedText(out *printer, text string) (string, error) {
	if !utf8.ValidString(text) && strings.ContainsRune(text, 0) {
		return "", usage("piped input is not UTF-8 text: give an image, a PDF or a UTF-16 file with --attach")
	}
	// A shell may put a byte order mark before what it pipes, which is no part of the text.
	return validText(out, "piped input", strings.TrimPrefix(text, "\ufeff")), nil
}

// validText marks the bytes that are not UTF-8, which neither a journal nor a request can carry.
func validText(out *printer, source, text string) string {
	if !utf8.ValidString(text) {
		out.warn(source + " has bytes that are not UTF-8, and the model sees \ufffd in their place")
	}
	return strings.ToValidUTF8(text, "\ufffd")
}

func readAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, service.MaxInputBytes+1))
	if len(data) > service.MaxInputBytes {
		return nil, errLargeInput
	}
	return data, err
}

func readAttachment(out *printer, path string) (model.Part, error) {
	f, err := os.Open(path)
	if err != nil {
		return model.Part{}, errors.Unwrap(err) // without the path, which the caller adds
	}
	defer f.Close()
	data, err := readAll(f)
	if err != nil {
		return model.Part{}, err
	}
	name := filepath.Base(path)
	part, err := service.Attachment(name, data)
	part.Text = validText(out, name, part.Text)
	return part, err
}
