//go:build !(amd64 || arm64) || purego || asan || msan

package short

const checkedByPage = false
