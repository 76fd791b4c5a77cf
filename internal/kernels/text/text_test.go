package text_test

import (
	"math"
	"regexp"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type attrs = op.Attrs

var call = optest.Call

func vector[T dense.Element](values ...T) dense.Tensor { return dense.Of(values) }

var one = dense.Scalar[string]

func TestConversions(t *testing.T) {
	optest.Table(t,
		call("StringToNumber", nil, vector(" 1.5\t", "0x10", "1e50", "+3")).Gives(`[1.5 16 +Inf 3]`),
		call("StringToNumber", nil, vector("1_0")).Fails("not a valid float32"),
		call("StringToNumber", attrs{"out_type": dense.Int32}, vector("2147483648")).Fails("not a valid int32"),
		call("AsString", attrs{"width": 4, "fill": "0"}, vector[int32](-3, 12345)).Gives(`["-003" "12345"]`),
		call("AsString", attrs{"shortest": true}, vector(1e10, 1234567, math.Inf(-1))).
			Gives(`["1e+10" "1.23457e+06" "-inf"]`),
		call("AsString", attrs{"precision": 1}, vector[complex64](1-2i)).Gives(`["(1.0,-2.0)"]`),
		call("AsString", attrs{"precision": 1}, vector[int32](1)).Fails("do not apply to int32"),
		call("StringFormat", attrs{"template": "%s %s", "summarize": 1}, vector[float32](1.0/3, 2, 3), one("a")).
			Gives(`"[0.333333343 ... 3] \"a\""`),
		call("DecodeRaw", attrs{"out_type": dense.Int16, "little_endian": false}, vector("\x01\x02")).
			Gives(`[[258]]`),
		call("DecodeRaw", attrs{"out_type": dense.Uint8}, vector("a", "bc")).Fails("must have one length"),
		call("DecodePaddedRaw", attrs{"out_type": dense.Uint8}, vector("a", "bcd"), dense.Scalar[int32](2)).
			Gives(`[[97 0] [98 99]]`),
		call("EncodeBase64", nil, one("\xfb\xff")).Gives(`"-_8"`),
		call("DecodeBase64", nil, vector("YQ", "YQ==")).Gives(`["a" "a"]`),
		call("DecodeBase64", nil, one("+/8=")).Fails("not web-safe base64"),
		call("DecodeCompressed", attrs{"compression_type": "ZLIB"}, one("x\x9cK\x04\x00\x00b\x00b")).Gives(`"a"`),
		call("DecodeCSV", nil, vector(`"a,""b",`, ",2"), vector("?"), vector[int32](7)).Gives(`["a,\"b" "?"] [7 2]`),
		call("DecodeCSV", attrs{"select_cols": []int{1}}, one("x,2,y"), vector[int32]()).Gives(`2`),
		call("DecodeCSV", nil, one(`"a`), vector("")).Fails("never closed"),
		call("DecodeCSV", nil, one(`"""""a""","",""""`), vector("?"), vector("?"), vector("?")).Gives(`"\"\"a\"" "?" "\""`),
	)
	optest.Fails(t, status.DataLoss, "invalid header",
		"DecodeCompressed", attrs{"compression_type": "ZLIB"}, one("abc"))
}

// TensorFlow computed these values.
func TestHashes(t *testing.T) {
	optest.Table(t,
		call("StringToHashBucket", attrs{"num_buckets": 1 << 62}, vector("", "the quick brown fox")).
			Gives(`[105434511174508091 376912252236906943]`),
		call("StringToHashBucketFast", attrs{"num_buckets": 1 << 62}, vector("", "the quick brown fox")).
			Gives(`[1936946117179621455 3343755477575298353]`),
		call("StringToHashBucketStrong", attrs{"num_buckets": 1 << 62, "key": []int{1, 2}},
			vector("", "the quick brown fox")).Gives(`[443797209252341627 2203940929248275165]`),
		call("Fingerprint", nil, dense.Of([]string{"a", "b"}, 1, 2), one("farmhash64")).
			Gives(`[[122 64 59 169 136 60 55 83]]`),
	)
}

func TestEditing(t *testing.T) {
	square := dense.Of([]string{"a", "b", "c", "d"}, 2, 2)
	bigrams := attrs{"separator": " ", "ngram_widths": []int{2}, "left_pad": "<", "right_pad": ">", "pad_width": -1,
		"preserve_short_sequences": false}
	optest.Table(t,
		call("StringLower", nil, one("ÉTé")).Gives(`"Été"`),
		call("StringUpper", attrs{"encoding": "utf-8"}, one("größe")).Gives(`"GRÖSSE"`),
		call("StringStrip", nil, one("\t a b\n")).Gives(`"a b"`),
		call("StringLength", attrs{"unit": "UTF8_CHAR"}, one("日本")).Gives(`2`),
		call("Substr", attrs{"unit": "UTF8_CHAR"}, one("日本語"), vector[int32](-2, 3), vector[int32](1, 1)).
			Gives(`["本" ""]`),
		call("Substr", nil, one("ab"), vector[int32](3), vector[int32](1)).Fails("position 3 is out of range"),
		call("StringSplit", nil, vector("a, b", ""), one(", ")).Gives(`[[0 0] [0 1]] ["a" "b"] [2 2]`),
		call("StringSplitV2", attrs{"maxsplit": 1}, vector(" a b c"), one("")).
			Gives(`[[0 0] [0 1]] ["a" "b c"] [1 2]`),
		call("StringSplitV2", nil, vector("", "a<>"), one("<>")).Gives(`[[0 0] [1 0] [1 1]] ["" "a" ""] [2 2]`),
		call("StringJoin", attrs{"separator": "-"}, one("x"), vector("a", "b")).Gives(`["x-a" "x-b"]`),
		call("ReduceJoin", nil, square, vector[int32](0, 1)).Gives(`"acbd"`),
		call("UnsortedSegmentJoin", nil, square, vector[int32](1, 1), dense.Scalar[int32](2)).
			Gives(`[["" ""] ["ac" "bd"]]`),
		call("StringNGrams", bigrams, vector("a", "b"), vector[int64](0, 2)).Gives(`["< a" "a b" "b >"] [0 3]`),
		call("StringNGrams", bigrams, vector("a", "b"), vector[int64](0, 3)).
			Fails("must end with the number of values"),
		call("RegexFullMatch", nil, vector("ab", "abc"), one("a|ab")).Gives(`[true false]`),
		call("RegexFullMatch", nil, one(""), one("a)(b")).Fails("error parsing regexp"),
		call("RegexReplace", nil, one("abab"), one("(a)(b)"), one(`\2$\1`)).Gives(`"b$ab$a"`),
		call("RegexReplace", attrs{"replace_global": false}, one("aa"), one("a"), one("")).Gives(`"a"`),
		call("RegexFullMatch", nil, vector("é", "\xe9"), one(".")).Gives(`[true false]`),
		call("StaticRegexFullMatch", attrs{"pattern": `\C`}, vector("é", "\xe9")).Gives(`[false true]`),
		call("RegexReplace", nil, one("\xe9!"), one(`[^\w]`), one("_")).Gives(`"\xe9_"`),
		call("StaticRegexReplace", attrs{"pattern": `[^\w]`, "rewrite": "_"}, one("\xe9!")).Gives(`"\xe9_"`),
	)
	optest.Fails(t, status.OutOfRange, "axis 2 is out of the range", "ReduceJoin", nil, square, vector[int32](2))
}

func TestUnicode(t *testing.T) {
	optest.Table(t,
		call("UnicodeDecodeWithOffsets", attrs{"input_encoding": "utf8"}, vector("\xe2\x82aé")).
			Gives(`[0 3] [65533 97 233] [0 2 3]`),
		call("UnicodeDecode", attrs{"input_encoding": "UTF-16"}, vector("\xff\xfea\x00")).Gives(`[0 1] [97]`),
		call("UnicodeDecode", attrs{"input_encoding": "utf8", "errors": "strict"}, one("\xff")).
			Fails("not valid in its encoding"),
		call("UnicodeDecode", attrs{"input_encoding": "klingon"}, one("")).Fails(`input_encoding "klingon"`),
		call("UnicodeTranscode", attrs{"input_encoding": "cp1252", "output_encoding": "UTF-8"}, one("\x80")).
			Gives(`"€"`),
		call("UnicodeEncode", attrs{"output_encoding": "UTF-16-BE"}, vector('🙂'), vector[int64](0, 1)).
			Gives(`["\xd8=\xdeB"]`),
		call("UnicodeScript", nil, vector('a', 'Ж', '日', '1', 0x378, -1)).Gives(`[25 8 17 0 103 -1]`),
	)
}

func TestClassShortcutAgreesWithRegexp(t *testing.T) {
	for _, pattern := range []string{`[!-/]`, `\s+`, `[ab]+?`, `(?i)[ak]`} {
		for _, s := range []string{"", "  a, b!!\t", "é  \u212aab", "xyz"} {
			got := optest.Run(t, "StaticRegexReplace", attrs{"pattern": pattern, "rewrite": "_"}, one(s))[0]
			optest.Close(t, got, one(regexp.MustCompile(pattern).ReplaceAllString(s, "_")), 0)
		}
	}
}
