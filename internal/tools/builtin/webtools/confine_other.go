//go:build !linux

package webtools

import "os/exec"

func landlockVersion() int { return 0 }

func runConfined(cmd *exec.Cmd, _ int) error { return runGroup(cmd) }
