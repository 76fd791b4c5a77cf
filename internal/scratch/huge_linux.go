package scratch

import "golang.org/x/sys/unix"

// preferHugePages asks for 2 MiB pages under memory, which has not been touched. It is only advice, so an error does
// not matter.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
