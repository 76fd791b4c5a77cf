// Package text defines the ops on strings: conversions, hashes, splitting and joining, regular expressions and Unicode.
//
// Strings are immutable, so results that are parts of an input share its bytes.
package text

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/op"
)

// define registers an op of this family, through none of which a gradient flows.
func define(name string, shape func(*op.Infer) error, kernel func(*op.Node) (op.Kernel, error)) {
	op.Define(name, op.Def{Shape: shape, Kernel: kernel, Grad: op.NoGradient, Saves: op.SavesNothing})
}

func strs(t dense.Tensor) []string { return dense.Data[string](t) }

// each returns the kernel that applies f to every element of its first input.
func each[T any](f func(string) T) op.Kernel {
	return func(c *op.Call) error {
		out := dense.Data[T](c.Output(0))
		for i, s := range strs(c.In[0]) {
			checkAt(c, i, s)
			out[i] = f(s)
		}
		return nil
	}
}

// checkAt is c.Check for a loop that has reached string i, and does too little for a short one to check each time.
func checkAt(c *op.Call, i int, s string) {
	if i%64 == 0 || len(s) > 1024 {
		c.Check()
	}
}

// tryEach is each for a function that can fail.
func tryEach(f func(string) (string, error)) op.Kernel {
	return each(func(s string) string { return op.Must(f(s)) })
}

// checkSize fails, before the memory is asked for, unless the limits allow as many bytes as the product of n.
func checkSize(n ...int) { limit.Block(op.Must(dense.CheckShape(dense.Invalid, n)), 1) }

// byteSet says which bytes belong to a set.
type byteSet [256]bool

func setOf(members string) (set byteSet) {
	for i := range len(members) {
		set[members[i]] = true
	}
	return set
}

const whitespace = " \t\n\v\f\r"

func isSpace(b byte) bool { return b == ' ' || b-'\t' <= '\r'-'\t' }

func trimSpace(s string) string { return strings.Trim(s, whitespace) }

// excerpt quotes the start of s for an error message.
func excerpt(s string) string { return dense.Scalar(s).FormatElement(0) }
