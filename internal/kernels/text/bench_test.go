package text_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func listOf[T any](n int, next func() T) []T {
	list := make([]T, n)
	for i := range list {
		list[i] = next()
	}
	return list
}

func BenchmarkOps(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 2))
	word := func() string { return string(listOf(2+r.IntN(7), func() byte { return 'a' + byte(r.IntN(26)) })) }
	sentences := dense.Of(listOf(2000, func() string { return "A " + strings.Join(listOf(30, word), " ") + ", okay?" }))
	words := dense.Of(listOf(40000, word))
	splits := make([]int64, 2001)
	for i := range splits {
		splits[i] = 20 * int64(i)
	}
	run := func(label, name string, a attrs, inputs ...dense.Tensor) {
		b.Run(name+label, func(b *testing.B) {
			once := optest.Warm(b, name, a, inputs...)
			for b.Loop() {
				once()
			}
		})
	}
	run("", "StringLower", nil, sentences)
	run("/one", "StringLower", nil, one("One Sentence"))
	run("", "StringSplitV2", nil, sentences, one(""))
	run("", "StringJoin", attrs{"separator": "_"}, words, words)
	run("", "ReduceJoin", attrs{"separator": " "}, words.Reshape([]int{2000, 20}), optest.Int(1))
	run("", "StringNGrams", attrs{"separator": " ", "ngram_widths": []int{2}, "left_pad": "", "right_pad": "",
		"pad_width": 0, "preserve_short_sequences": false}, words, dense.Of(splits))
	run("", "Substr", nil, words, optest.Int(1), optest.Int(3))
	run("", "StringToHashBucketFast", attrs{"num_buckets": 10007}, words)
	run("", "EncodeBase64", nil, sentences)
	run("/int", "AsString", nil, dense.Of(listOf(40000, func() int64 { return r.Int64N(1e7) })))
	run("/float", "AsString", nil, dense.Of(listOf(40000, r.NormFloat64)))
	run("/int", "StringToNumber", attrs{"out_type": dense.Int64},
		dense.Of(listOf(40000, func() string { return fmt.Sprint(r.IntN(100)) })))
	for _, pattern := range []string{`(\w+), `, `\w+`, `ab|cd|ef`, `<[^>]*>`, `\b(the|a|of)\b`, `[^\w\s]`, `\s+`} {
		run("/"+pattern, "StaticRegexReplace", attrs{"pattern": pattern, "rewrite": `<\0>`}, sentences)
	}
}
