package atomicfile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// Locked runs f while no other call does for the same path, in this process or another. It makes the folder that path
// is in. The lock is a hidden file there, which the system unlocks if its holder dies. Where files cannot be locked,
// only this process's calls take turns.
func Locked(ctx context.Context, path string, f func() error) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	dir, name := filepath.Split(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if err := takeTurn(ctx, path); err != nil {
		return err
	}
	defer endTurn(path)
	file, err := lockFile(ctx, dir+"."+name+".lock")
	if err != nil {
		return fmt.Errorf("locking %s: %w", path, err)
	}
	defer unlock(file)
	return f()
}

// turns holds, for each path that this process has locked or is locking, a channel that is closed afterwards.
var turns sync.Map

func takeTurn(ctx context.Context, path string) error {
	for ctx.Err() == nil {
		other, taken := turns.LoadOrStore(path, make(chan struct{}))
		if !taken {
			return nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func endTurn(path string) {
	ours, _ := turns.LoadAndDelete(path)
	close(ours.(chan struct{}))
}

// lockFile returns the named file, locked. Each holder removes the file, so one that was waited for is tried anew.
func lockFile(ctx context.Context, name string) (*os.File, error) {
	for {
		f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|noFollow, 0o666)
		if err != nil {
			return nil, err
		}
		locked := make(chan struct{})
		go func() { // nothing interrupts the system's wait
			lock(f)
			select {
			case locked <- struct{}{}:
			case <-ctx.Done():
				_ = f.Close()
			}
		}()
		select {
		case <-locked:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		held, _ := f.Stat()
		if named, _ := os.Stat(name); os.SameFile(held, named) {
			return f, nil
		}
		_ = f.Close()
	}
}
