package text

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("StringSplit", splitShape, func(n *op.Node) (op.Kernel, error) {
		skipEmpty := n.Bool("skip_empty")
		return func(c *op.Call) error {
			delimiters := strs(c.In[1])[0]
			if delimiters == "" {
				return split(c, appendBytes)
			}
			set := setOf(delimiters)
			return split(c, func(tokens []string, s string) []string { return splitAny(tokens, s, &set, skipEmpty) })
		}, nil
	})
	define("StringSplitV2", splitShape, func(n *op.Node) (op.Kernel, error) {
		limit := n.Int("maxsplit")
		return func(c *op.Call) error {
			separator := strs(c.In[1])[0]
			return split(c, func(tokens []string, s string) []string {
				if separator == "" && limit != 0 {
					return splitWords(tokens, s, limit)
				}
				return splitAt(tokens, s, separator, limit)
			})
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

// split gives the tokens of each input string as one row of a sparse matrix.
func split(c *op.Call, appendTokens func(tokens []string, s string) []string) error {
	in := strs(c.In[0])
	tokens, splits := make([]string, 0, 8*len(in)), make([]int, len(in)+1)
	for i, s := range in {
		checkAt(c, i, s)
		tokens = appendTokens(tokens, s)
		splits[i+1] = len(tokens)
	}
	rows.Coordinates(c.NewOutput(0, len(tokens), 2), splits)
	c.SetOutput(1, dense.Of(tokens))
	rows.SetInts(c, 2, []int{len(in), rows.Longest(splits)})
	return nil
}

func appendBytes(tokens []string, s string) []string {
	for i := range len(s) {
		tokens = append(tokens, s[i:i+1])
	}
	return tokens
}

func splitAny(tokens []string, s string, delimiters *byteSet, skipEmpty bool) []string {
	for start, i := 0, 0; i <= len(s) && s != ""; i++ {
		if i == len(s) || delimiters[s[i]] {
			if i > start || !skipEmpty {
				tokens = append(tokens, s[start:i])
			}
			start = i + 1
		}
	}
	return tokens
}

// splitAt cuts s at no more than limit separators, or at all if limit is negative.
func splitAt(tokens []string, s, separator string, limit int) []string {
	for ; limit != 0; limit-- {
		token, rest, found := strings.Cut(s, separator)
		if !found {
			break
		}
		tokens, s = append(tokens, token), rest
	}
	return append(tokens, s)
}

// splitWords is splitAt for runs of white space, which is dropped at the ends.
func splitWords(tokens []string, s string, limit int) []string {
	for i := 0; ; limit-- {
		for i < len(s) && isSpace(s[i]) {
			i++
		}
		if limit == 0 {
			return append(tokens, s[i:])
		}
		start := i
		for i < len(s) && !isSpace(s[i]) {
			i++
		}
		if i == start {
			return tokens
		}
		tokens = append(tokens, s[start:i])
	}
}
