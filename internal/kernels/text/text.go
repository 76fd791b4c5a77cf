// Package text defines the ops on strings: conversions, hashes, splitting and joining, regular expressions and Unicode.
//
// Strings are immutable, so results that are parts of an input share its bytes. New ones come from a writer.
package text

import (
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// define registers an op of this family, through none of which a gradient flows.
func define(name string, shape func(*op.Infer) error, kernel func(*op.Node) (op.Kernel, error)) {
	op.Define(name, op.Def{Shape: shape, Kernel: kernel, Grad: op.NoGradient, Saves: op.SavesNothing})
}

func strs(t dense.Tensor) []string { return dense.Data[string](t) }

// costOf estimates the work of going through one of the strings, in the units of team.Grain.
func costOf(list []string) int {
	const samples = 4
	size := 0
	for i := 0; i < samples && len(list) > 0; i++ {
		size += len(list[i*len(list)/samples])
	}
	return 8 + size/samples/2
}

// spread runs body on the tiles of [0, n), and returns the error of the first that fails.
func spread(c *op.Call, n, cost int, body func(lo, hi int) error) error {
	grain := team.Grain(cost)
	if n <= grain {
		return body(0, n)
	}
	var first struct {
		sync.Mutex
		at  atomic.Int64
		err error
	}
	first.at.Store(int64(n))
	c.For(n, grain, func(lo, hi int) {
		if int64(lo) > first.at.Load() {
			return
		}
		if err := body(lo, hi); err != nil {
			first.Lock()
			defer first.Unlock()
			if int64(lo) < first.at.Load() {
				first.at.Store(int64(lo))
				first.err = err
			}
		}
	})
	return first.err
}

// inTiles returns the kernel that computes the elements of its output from those of its first input, some at a time.
func inTiles[T any](f func(c *op.Call, out []T, in []string) error) op.Kernel {
	return func(c *op.Call) error {
		in, out := strs(c.In[0]), dense.Data[T](c.Output(0))
		if len(in) <= 1 {
			return f(c, out, in)
		}
		return spread(c, len(in), costOf(in), func(lo, hi int) error { return f(c, out[lo:hi], in[lo:hi]) })
	}
}

// each returns the kernel that applies f to every element of its first input.
func each[T any](f func(string) T) op.Kernel {
	return inTiles(func(c *op.Call, out []T, in []string) error {
		for i, s := range in {
			if i%64 == 63 || len(s) > longText {
				c.Check()
			}
			out[i] = f(s)
		}
		return nil
	})
}

func identity(c *op.Call) error {
	c.SetOutput(0, c.In[0])
	return nil
}

const longText = 1024

// checkLong is c.Check for a loop within a tile, whose size counts on strings being short.
func checkLong(c *op.Call, s string) {
	if len(s) > longText {
		c.Check()
	}
}

// checkSize fails, before the memory is asked for, unless the limits allow as many bytes as the product of n.
func checkSize(n ...int) { limit.Block(op.Must(dense.CheckShape(dense.Invalid, n)), 1) }

// excerpt quotes the start of s for an error message.
func excerpt(s string) string { return dense.Scalar(s).FormatElement(0) }
