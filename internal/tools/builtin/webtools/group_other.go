//go:build !unix

package webtools

import "os/exec"

// runGroup has no process groups here, so cancelling cmd does not reach its children.
func runGroup(cmd *exec.Cmd) error { return cmd.Run() }
