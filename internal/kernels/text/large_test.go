package text_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"io"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// manyTexts are of every short length, with a few that fill several blocks, and enough for many tiles.
func manyTexts() []string {
	r := rand.New(rand.NewPCG(1, 2))
	pieces := strings.Split("a,z,A,Z,@,[,`,{, , ,\t,é,日,word,LONGER_WORD", ",")
	return listOf(3000, func() string {
		n := r.IntN(1 << r.IntN(8))
		if r.IntN(300) == 0 {
			n = r.IntN(60000)
		}
		return strings.Join(listOf(n, func() string { return pieces[r.IntN(len(pieces))] }), "")
	})
}

func expect[T dense.Element](t *testing.T, got dense.Tensor, want []T) {
	t.Helper()
	if !slices.Equal(dense.Data[T](got), want) {
		t.Errorf("got %v, want %v", got, dense.Of(want))
	}
}

func TestManyTextsAreEdited(t *testing.T) {
	texts := manyTexts()
	in := dense.Of(texts)
	check := func(name string, a attrs, want func(string) string, inputs ...dense.Tensor) {
		t.Helper()
		expect(t, optest.Run(t, name, a, inputs...)[0], xslices.Map(texts, want))
	}
	check("StringLower", nil, strings.ToLower, in)
	check("StringUpper", attrs{"encoding": "utf-8"}, strings.ToUpper, in)
	check("StringJoin", attrs{"separator": ", "}, func(s string) string { return s + ", x, " + s }, in, one("x"), in)
	check("EncodeBase64", nil, func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }, in)
	check("DecodeBase64", nil, strings.Clone, optest.Run(t, "EncodeBase64", nil, in)...)
	for _, pattern := range []string{`\s+`, `z`, `(\w+) A`} {
		re := regexp.MustCompile(pattern)
		check("StaticRegexReplace", attrs{"pattern": pattern, "rewrite": "<>"},
			func(s string) string { return re.ReplaceAllString(s, "<>") }, in)
	}
	expect(t, optest.Run(t, "StringLength", attrs{"unit": "UTF8_CHAR"}, in)[0],
		xslices.Map(texts, func(s string) int32 { return int32(utf8.RuneCountInString(s)) }))
}

func TestManyTextsAreTakenApart(t *testing.T) {
	texts := manyTexts()
	in := dense.Of(texts)
	expect(t, optest.Run(t, "StringSplitV2", nil, in, one(""))[1], slices.Concat(xslices.Map(texts, strings.Fields)...))
	expect(t, optest.Run(t, "StringSplitV2", nil, in, one(" "))[1], strings.Split(strings.Join(texts, " "), " "))
	var offsets []int64
	for _, s := range texts {
		for at := range s {
			offsets = append(offsets, int64(at))
		}
	}
	out := optest.Run(t, "UnicodeDecodeWithOffsets", attrs{"input_encoding": "UTF-8"}, in)
	expect(t, out[1], []rune(strings.Join(texts, "")))
	expect(t, out[2], offsets)
	expect(t, optest.Run(t, "UnicodeEncode", attrs{"output_encoding": "UTF-8"}, out[1], out[0])[0], texts)
}

func TestLongRecordsAreCutIntoFields(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	spellings := map[string]string{"": "?", "a": "a", "a longer field": "a longer field", `"a,""b"`: `a,"b`}
	spelled := slices.Sorted(maps.Keys(spellings))
	rows := listOf(500, func() []string {
		return listOf(70, func() string { return spelled[(2+r.IntN(3)+r.IntN(100)/99)%4] })
	})
	records := dense.Of(xslices.Map(rows, func(row []string) string { return strings.Join(row, ",") }))
	column := func(i int) []string { return xslices.Map(rows, func(row []string) string { return spellings[row[i]] }) }
	inputs := append([]dense.Tensor{records}, slices.Repeat([]dense.Tensor{vector("?")}, 70)...)
	for i, got := range optest.Run(t, "DecodeCSV", nil, inputs...) {
		expect(t, got, column(i))
	}
	some := []int{1, 40, 69}
	for i, got := range optest.Run(t, "DecodeCSV", attrs{"select_cols": some}, inputs[:4]...) {
		expect(t, got, column(some[i]))
	}
}

func TestTheFirstBadElementIsReported(t *testing.T) {
	texts := slices.Repeat([]string{"1"}, 50000)
	texts[24999], texts[25001], texts[49999] = "first", "second", "last"
	optest.Fails(t, status.InvalidArgument, `"first"`, "StringToNumber", nil, dense.Of(texts))
}

func TestCompressedTextIsChecked(t *testing.T) {
	text := strings.Join(manyTexts(), "")
	for kind, open := range map[string]func(io.Writer) io.WriteCloser{
		"ZLIB": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"GZIP": func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	} {
		var b bytes.Buffer
		w, a := open(&b), attrs{"compression_type": kind}
		if _, err := io.WriteString(w, text); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		packed := b.String()
		expect(t, optest.Run(t, "DecodeCompressed", a, vector(packed, packed))[0], []string{text, text})
		if kind == "GZIP" {
			expect(t, optest.Run(t, "DecodeCompressed", a, one(packed+packed))[0], []string{text + text})
		}
		optest.Fails(t, status.DataLoss, "unexpected EOF", "DecodeCompressed", a, one(packed[:len(packed)-1]))
		optest.Fails(t, status.DataLoss, "unexpected EOF", "DecodeCompressed", a, one(packed[:len(packed)/2]))
		optest.Fails(t, status.DataLoss, "invalid checksum", "DecodeCompressed", a, one(packed[:len(packed)-4]+"oops"))
	}
}
