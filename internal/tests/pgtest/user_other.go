//go:build !unix

package pgtest

import (
	"os"
	"os/exec"
)

var crash = os.Kill

func confine(*exec.Cmd) error { return nil }
