//go:build !unix

package guardtest

import "testing"

// between returns ordinary memory, so tests check their results but not their accesses. The spare page keeps the
// address of an empty slice at the end inside the allocation.
func between(_ *testing.T, size, page int) []byte { return make([]byte, size, size+page) }
