//go:build (amd64 || arm64) && !purego && !asan && !msan

package short

// checkedByPage is whether any byte may be read that shares a page with one of a string.
const checkedByPage = true
