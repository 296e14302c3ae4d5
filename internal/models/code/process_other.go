//go:build !linux

package code

import "os"

func executable() (string, error) { return os.Executable() }

func dropAccess() error { return nil }
