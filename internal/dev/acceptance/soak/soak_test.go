//go:build linux

package main

import (
	"context"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
)

// So few rounds do not fill the caches, so only goroutines and files are judged.
func TestShortSoaks(t *testing.T) {
	for name, rounds := range map[string]int{"mixed": 120, "pictures": 20, "feeds": 20, "sizes": 20} {
		var table strings.Builder
		rows, err := soak(t.Context(), &table, t.TempDir(), scenarios[name], settings{rounds: rounds})
		if err == nil {
			err = flat(rows, goroutines, files)
		}
		if err != nil {
			t.Errorf("%s: %v\n%s", name, err, &table)
		}
	}
}

func TestLeaksAreFound(t *testing.T) {
	leaky := func(ctx context.Context, dir string) func(int) {
		return func(int) {
			file, memory := must(os.Open(dir)), []byte(strings.Repeat("x", 8<<20))
			go func() { <-ctx.Done(); _, _ = file.Write(memory); _ = file.Close() }()
			runtime.GC() // the heap is as the last collection found it
		}
	}
	rows := must(soak(t.Context(), io.Discard, t.TempDir(), scenario{prepare: leaky}, settings{rounds: 20}))
	for gauge, limit := range limits {
		if flat(rows, gauge) == nil {
			t.Errorf("%s grew, but is judged to be flat", limit.name)
		}
	}
}
