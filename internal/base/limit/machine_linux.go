package limit

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// machineMemory returns the default of MemoryBytes. It leaves a tenth for all that the Go runtime does not count.
func machineMemory() int64 {
	root := os.DirFS("/")
	memory := groupMemory(root)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		memory = min(memory, int64(info.Totalram)*int64(info.Unit))
	}
	const sizeField, dataField = 0, 5
	room := min(addressRoom(root, unix.RLIMIT_AS, sizeField), addressRoom(root, unix.RLIMIT_DATA, dataField))
	return min(memory/10*9, room)
}

// groupMemory returns the tightest limit of the process's control group and of those above it, in either version.
func groupMemory(root fs.FS) int64 {
	memory := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, file := "sys/fs/cgroup", "memory.max"
		if strings.Contains(controllers, "memory") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		for group = path.Join("/", group); ; group = path.Dir(group) {
			if n, ok := readNumber(root, path.Join(mount, group, file), 0); ok {
				memory = min(memory, n)
			}
			if group == "/" {
				break
			}
		}
	}
	return memory
}

// addressRoom returns how much the runtime may hold under a limit on address space, such as ulimit -v sets. The given
// field of statm counts what is taken already. Go never unmaps memory, so half is left for gaps between blocks.
func addressRoom(root fs.FS, resource, field int) int64 {
	var bound unix.Rlimit
	if unix.Getrlimit(resource, &bound) != nil || bound.Cur > math.MaxInt64 {
		return math.MaxInt64
	}
	pages, _ := readNumber(root, "proc/self/statm", field)
	mapped, _ := runtimeMemory()
	return mapped + max(int64(bound.Cur)-pages*int64(os.Getpagesize()), 0)/2
}

// readNumber returns one of the numbers in a file.
func readNumber(root fs.FS, name string, field int) (int64, bool) {
	text, _ := fs.ReadFile(root, name)
	fields := strings.Fields(string(text))
	if field >= len(fields) {
		return 0, false
	}
	n, err := strconv.ParseInt(fields[field], 10, 64)
	return n, err == nil
}
