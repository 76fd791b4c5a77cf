package text

import (
	"math/bits"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("StringSplit", splitShape, func(n *op.Node) (op.Kernel, error) {
		skipEmpty := n.Bool("skip_empty")
		return func(c *op.Call) error {
			delimiters := strs(c.In[1])[0]
			if delimiters == "" {
				return split(c, splitBytes)
			}
			set := setOf(delimiters)
			return split(c, func(tokens []string, s string) int {
				if s == "" {
					return 0
				}
				return splitAny(tokens, s, &set, skipEmpty)
			})
		}, nil
	})
	define("StringSplitV2", splitShape, func(n *op.Node) (op.Kernel, error) {
		limit := n.Int("maxsplit")
		return func(c *op.Call) error {
			separator := strs(c.In[1])[0]
			switch {
			case separator == "" && limit < 0:
				return split(c, func(tokens []string, s string) int { return splitAny(tokens, s, &spaces, true) })
			case separator == "" && limit > 0:
				return split(c, func(tokens []string, s string) int { return splitWords(tokens, s, limit) })
			case len(separator) == 1 && limit < 0:
				set := setOf(separator)
				return split(c, func(tokens []string, s string) int {
					if tokens == nil {
						return strings.Count(s, separator) + 1
					}
					return splitAny(tokens, s, &set, false)
				})
			}
			return split(c, func(tokens []string, s string) int { return splitAt(tokens, s, separator, limit) })
		}, nil
	})
}

func splitShape(s *op.Infer) error {
	s.WithRank(0, 1)
	s.Scalars(1)
	s.Set(0, op.Unknown, 2)
	s.Set(1, op.Unknown)
	s.Set(2, 2)
	return nil
}

// splitter counts the tokens of s, and stores them unless tokens is nil.
type splitter func(tokens []string, s string) int

// split gives the tokens of each input string as one row of a sparse matrix.
func split(c *op.Call, cut splitter) error {
	in := strs(c.In[0])
	splits, grain := make([]int, len(in)+1), team.Grain(costOf(in))
	c.For(len(in), grain, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			checkLong(c, in[i])
			splits[i+1] = cut(nil, in[i])
		}
	})
	total := accumulate(splits)
	rows.Coordinates(c.NewOutput(0, total, 2), splits)
	tokens := strs(c.NewOutput(1, total))
	c.For(len(in), grain, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			checkLong(c, in[i])
			cut(tokens[splits[i]:splits[i+1]], in[i])
		}
	})
	rows.SetInts(c, 2, []int{len(in), rows.Longest(splits)})
	return nil
}

// accumulate turns counts into their running totals, and returns the last.
func accumulate(counts []int) (total int) {
	for i, n := range counts {
		total += n
		counts[i] = total
	}
	return total
}

// keep stores token n for a splitter, and returns the new count.
func keep(tokens []string, n int, token string) int {
	if n < len(tokens) {
		tokens[n] = token
	}
	return n + 1
}

func splitBytes(tokens []string, s string) int {
	for i := range tokens {
		tokens[i] = s[i : i+1]
	}
	return len(s)
}

func splitAny(tokens []string, s string, delimiters *byteSet, skipEmpty bool) (n int) {
	start, before := 0, uint64(1) // the text starts as if after a delimiter
	for at := 0; at < len(s); at += 64 {
		marks := delimiters.marks(s[at:])
		ends := marks // of tokens
		if skipEmpty {
			ends, before = marks&^(marks<<1|before), marks>>63
		}
		if tokens == nil {
			n += bits.OnesCount64(ends)
			continue
		}
		for ; marks != 0; marks &= marks - 1 {
			i := bits.TrailingZeros64(marks)
			if ends>>i&1 != 0 {
				n = keep(tokens, n, s[start:at+i])
			}
			start = at + i + 1
		}
	}
	if skipEmpty && (s == "" || delimiters[s[len(s)-1]] != 0) {
		return n
	}
	return keep(tokens, n, s[start:])
}

// splitAt cuts s at no more than limit separators, or at all if limit is negative.
func splitAt(tokens []string, s, separator string, limit int) (n int) {
	for ; limit != 0; limit-- {
		token, rest, found := strings.Cut(s, separator)
		if !found {
			break
		}
		n, s = keep(tokens, n, token), rest
	}
	return keep(tokens, n, s)
}

// splitWords is splitAt for runs of white space, which is dropped at the ends.
func splitWords(tokens []string, s string, limit int) (n int) {
	for i := 0; ; limit-- {
		for i < len(s) && isSpace(s[i]) {
			i++
		}
		if limit == 0 {
			return keep(tokens, n, s[i:])
		}
		start := i
		for i < len(s) && !isSpace(s[i]) {
			i++
		}
		if i == start {
			return n
		}
		n = keep(tokens, n, s[start:i])
	}
}
