package atomicfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A link gives the folder a second name, so only the system's lock keeps the two apart, as it does two processes.
func TestLockedExcludesAndCanBeCancelled(t *testing.T) {
	dir, alias := t.TempDir(), filepath.Join(t.TempDir(), "alias")
	if err := os.Symlink(dir, alias); err != nil {
		t.Fatal(err)
	}
	paths := []string{filepath.Join(dir, "f"), filepath.Join(alias, "f")}
	var inside atomic.Int32
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			err := Locked(t.Context(), paths[i%2], func() error {
				defer inside.Add(-1)
				if inside.Add(1) > 1 {
					return errors.New("two hold the lock")
				}
				for _, path := range paths {
					ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
					defer cancel()
					if err := Locked(ctx, path, func() error { return nil }); !errors.Is(err, context.DeadlineExceeded) {
						return errors.Join(errors.New("a waiter was not stopped by its deadline"), err)
					}
				}
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}
