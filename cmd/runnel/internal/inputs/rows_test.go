package inputs

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func TestRowsAreSplitAsByEncodingCSV(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50000 {
		separator, text := ",\t "[random.IntN(3)], "\n"
		for range random.IntN(10) {
			text += []string{"a", "a", `"`, `""`, `"a"`, ",", ",", "\t", " ", "\n"}[random.IntN(10)]
		}
		r := csv.NewReader(strings.NewReader(text))
		r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = rune(separator), -1, separator != '\t'
		records, wantErr := r.ReadAll()
		rows, _, err := splitRows("sep="+string(rune(separator))+text, true)
		var got, want []string
		for _, row := range rows {
			got = append(got, strings.Join(row.cells(), "|"))
		}
		for _, record := range records {
			for i := range record {
				record[i] = strings.TrimSpace(record[i])
			}
			want = append(want, strings.Join(record, "|"))
		}
		empty := func(row string) bool { return strings.Trim(row, "|") == "" }
		if (err == nil) != (wantErr == nil) || !slices.Equal(slices.DeleteFunc(got, empty), slices.DeleteFunc(want, empty)) {
			t.Fatalf("%q by %q: got %q, %v; want %q, %v", text, separator, got, err, want, wantErr)
		}
	}
}

func TestCommaNumbers(t *testing.T) {
	random, pattern := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`^[-+]?\d*,\d+([eE][-+]?\d+)?$`)
	for range 50000 {
		cell := make([]byte, random.IntN(8))
		for i := range cell {
			cell[i] = "0019,,-+eE."[random.IntN(11)]
		}
		if want := pattern.Match(cell); isCommaNumber(string(cell)) != want {
			t.Fatalf("%q: want %v", cell, want)
		}
	}
}

func numbered(rows int, format string) string {
	var text strings.Builder
	for i := range rows {
		fmt.Fprintf(&text, format, i, -i)
	}
	return text.String()
}

func TestLargeFiles(t *testing.T) {
	const rows = 60000
	x := spec("x", dense.Float32, -1, 2)
	want := dense.New(dense.Float32, rows, 2)
	for i := range rows {
		copy(dense.Data[float32](want)[2*i:], []float32{float32(i), float32(-i)})
	}
	for format, flaws := range map[string]map[string]string{
		"%d.0,%d\n":           {"1,x\n1,y\n": "line 60001, column 2", "1,2\"\n": "line 60001, column 4"},
		"[%d.0,%d]\n":         {"[1]": "element [60000]: a list on axis 1 has 1", "[1,null]": "element [60000,1]"},
		`{"x":[%d,%d],"y":0}`: {`{"x":[1,2]}`: "record 60000 has", `{"x":1,"x":1}`: "twice"},
	} {
		text := numbered(rows, format)
		c, err := parse([]byte(text), "", []Spec{x}, Options{Header: HeaderNo})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := fit(c.find("x", true), x); err != nil || !dense.Equal(got, want) {
			t.Errorf("%s: got %v, %v", format, got, err)
		}
		for flaw, mention := range flaws {
			check(t, flaw, read(t, "f", text+flaw, Options{Header: HeaderNo}, x), "error: "+mention)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	x := spec("x", dense.Float32, -1, 2)
	for name, format := range map[string]string{"csv": "0.%d,%d.25\n", "json": "[0.%d,%d.25]\n"} {
		text := []byte(numbered(100000, format))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				c, _ := parse(text, "", []Spec{x}, Options{})
				if _, err := fit(c.sole, x); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
