package bytecode_test

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
)

// modules returns the exports that package raise tests with, by name.
func modules(t testing.TB) map[string][]byte {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	file, err := os.Open("../raise/testdata/cases.json.gz")
	check(err)
	defer func() { check(file.Close()) }()
	text, err := gzip.NewReader(file)
	check(err)
	var cases []struct {
		Name   string
		Module []byte
	}
	check(json.NewDecoder(text).Decode(&cases))
	byName := map[string][]byte{}
	for _, c := range cases {
		byName[c.Name] = c.Module
	}
	return byName
}

func TestEveryEncodingGivesTheSameOps(t *testing.T) {
	var want []string
	encodings := map[byte]bool{}
	for name, data := range modules(t) {
		if !strings.HasPrefix(name, "version") {
			continue
		}
		m, err := bytecode.Parse(data)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var got []string
		for _, o := range m["main"].Ops {
			got = append(got, o.Name)
		}
		if want == nil {
			want = got
		}
		if !slices.Equal(got, want) || !slices.Contains(got, "stablehlo.while") {
			t.Errorf("%s has the ops %v, and another version %v", name, got, want)
		}
		encodings[data[4]] = true
	}
	if len(encodings) < 5 {
		t.Errorf("only %d versions of the bytecode were read", len(encodings))
	}
}

// parseDamaged fails the test if Parse meets a bug, or allocates out of all proportion.
func parseDamaged(t *testing.T, data []byte) error {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := bytecode.Parse(data)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20+2000*uint64(len(data)) {
		t.Fatalf("%d bytes took %d to parse", len(data), used)
	}
	if status.CodeOf(err) == status.Internal {
		t.Fatal(err)
	}
	return err
}

func TestDamageIsAnError(t *testing.T) {
	data := modules(t)["version 1.7.0"]
	for i := range data {
		if parseDamaged(t, data[:i]) == nil {
			t.Errorf("the first %d of %d bytes were accepted", i, len(data))
		}
		changed := slices.Clone(data)
		changed[i] ^= 1 << (i % 8)
		_ = parseDamaged(t, changed) // many changes leave a valid module
	}
}
