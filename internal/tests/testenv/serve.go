package testenv

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"time"
)

// Serve starts a server, and waits up to a minute until a URL answers. stop returns once it has exited.
func Serve(readyURL string, env []string, program string, args ...string) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, &log, &log
	// An interrupt lets Ollama stop the runners that it started.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 5 * time.Second
	exited := make(chan error, 1)
	go func() { exited <- cmd.Run() }()

	giveUp := time.AfterFunc(time.Minute, cancel)
	defer giveUp.Stop()
	for !answers(readyURL) {
		select {
		case err := <-exited:
			return nil, fmt.Errorf("%s did not start: %w\n%s", program, err, &log)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return func() { cancel(); <-exited }, nil
}

func answers(url string) bool {
	resp, err := (&http.Client{Timeout: 5 * time.Second}).Get(url)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
