//go:build unix

package sqlstore

import "syscall"

// freeBytes returns how much an ordinary user may still write to a folder's disk.
func freeBytes(dir string) (int64, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return 0, err
	}
	if disk.Blocks == 0 { // a file system with no size of its own
		return 1 << 62, nil
	}
	return int64(min(disk.Bavail*uint64(disk.Bsize), 1<<62)), nil
}
