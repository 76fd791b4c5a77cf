package limit

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestGroupMemory(t *testing.T) {
	for _, c := range []struct {
		groups string
		files  map[string]string
		want   int64
	}{
		{"", nil, math.MaxInt64},
		{"0::/\n", map[string]string{"memory.max": "max\n"}, math.MaxInt64},
		{"0::/\n", map[string]string{"memory.max": "4096\n"}, 4096},
		{"0::/a/b\n", map[string]string{"a/b/memory.max": "9000\n", "a/memory.max": "5000\n"}, 5000},
		{"3:cpu:/x\n2:memory:/y\n", map[string]string{"memory/memory.limit_in_bytes": "77\n", "x/memory.max": "1"}, 77},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for name, text := range c.files {
			root["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := groupMemory(root); got != c.want {
			t.Errorf("%q with %v: got %d, want %d", c.groups, c.files, got, c.want)
		}
	}
}
