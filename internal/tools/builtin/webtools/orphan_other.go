//go:build unix && !linux

package webtools

import "syscall"

func dieWithTroupe(*syscall.SysProcAttr) {}
