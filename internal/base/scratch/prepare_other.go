//go:build !linux

package scratch

// Prepare does nothing here. On Linux it has the pages of new memory mapped in one go.
func Prepare([]byte) {}
