//go:build unix

package guardtest

import (
	"testing"

	"golang.org/x/sys/unix"
)

// between returns size bytes with an inaccessible page on either side. They last until the test ends.
func between(t *testing.T, size, page int) []byte {
	all, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := unix.Munmap(all); err != nil {
			t.Error(err)
		}
	})
	if err := unix.Mprotect(all[page:][:size], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return all[page:][:size]
}
