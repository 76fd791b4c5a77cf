package text

import (
	"math/bits"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/re2"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("StaticRegexFullMatch", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		return fullMatch(n.Str("pattern"))
	})
	define("StaticRegexReplace", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		return replace(n.Str("pattern"), n.Str("rewrite"), n.Bool("replace_global"))
	})
	define("RegexFullMatch", regexShape, func(*op.Node) (op.Kernel, error) {
		return compiledAtRunTime(func(pattern, _ string) (op.Kernel, error) { return fullMatch(pattern) })
	})
	define("RegexReplace", regexShape, func(n *op.Node) (op.Kernel, error) {
		global := n.Bool("replace_global")
		return compiledAtRunTime(func(pattern, with string) (op.Kernel, error) {
			return replace(pattern, with, global)
		})
	})
}

func regexShape(s *op.Infer) error {
	s.Scalars(1, s.NumInputs()-1)
	s.SetShape(0, s.Input(0))
	return nil
}

const cachedPatterns = 8 // for each node

// compiledAtRunTime returns the kernel of an op whose pattern, and rewrite if it has one, are its last inputs.
func compiledAtRunTime(compile func(pattern, with string) (op.Kernel, error)) (op.Kernel, error) {
	cache, err := lru.New[[2]string, op.Kernel](cachedPatterns)
	return func(c *op.Call) error {
		key := [2]string{strs(c.In[1])[0], strs(c.In[len(c.In)-1])[0]}
		kernel, ok := cache.Get(key)
		if !ok {
			kernel = op.Must(compile(key[0], key[1]))
			cache.Add(key, kernel)
		}
		return kernel(c)
	}, err
}

// eachMatched is each for a function that uses a matcher of the pattern.
func eachMatched[T any](pattern string, f func(*re2.Matcher, string) T) (op.Kernel, error) {
	re, err := re2.Compile(pattern)
	if err != nil {
		return nil, status.Invalidf("pattern %s: %w", excerpt(pattern), err)
	}
	return inTiles(func(c *op.Call, out []T, in []string) error {
		m := re.Matcher(c.Stop())
		for i, s := range in {
			out[i] = f(m, s)
		}
		m.Release()
		return nil
	}), nil
}

func fullMatch(pattern string) (op.Kernel, error) {
	return eachMatched(pattern, (*re2.Matcher).FullMatch)
}

func replace(pattern, text string, global bool) (op.Kernel, error) {
	if set, runs, ok := asciiClass(pattern); ok && global && !strings.Contains(text, `\`) {
		return rewrite(func(w *writer, s string) error {
			replaceBytes(w, s, &set, runs, text)
			return nil
		}), nil
	}
	with := re2.ParseRewrite(text)
	return eachMatched(pattern, func(m *re2.Matcher, s string) string { return m.Replace(s, with, global) })
}

// asciiClass recognises a pattern that is one class of ASCII characters, or runs of them. Stripping punctuation and
// squeezing white space, which most text models do to every input, then need no regular expression engine.
func asciiClass(pattern string) (set byteSet, runs, ok bool) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return set, false, false
	}
	if runs = tree.Op == syntax.OpPlus && tree.Flags&syntax.NonGreedy == 0; runs {
		tree = tree.Sub[0]
	}
	if tree.Op == syntax.OpLiteral && len(tree.Rune) == 1 && tree.Flags&syntax.FoldCase == 0 {
		tree.Op, tree.Rune = syntax.OpCharClass, []rune{tree.Rune[0], tree.Rune[0]}
	}
	if tree.Op != syntax.OpCharClass || len(tree.Rune) == 0 || slices.Max(tree.Rune) >= utf8.RuneSelf {
		return set, false, false
	}
	for span := range slices.Chunk(tree.Rune, 2) {
		for r := span[0]; r <= span[1]; r++ {
			set[r] = 1
		}
	}
	return set, runs, true
}

func replaceBytes(w *writer, s string, set *byteSet, runs bool, with string) {
	w.grow(len(s))
	copied := 0
	for at := 0; at < len(s); at += 64 {
		for marks := set.marks(s[at:]); marks != 0; marks &= marks - 1 {
			i := at + bits.TrailingZeros64(marks)
			if !runs || i == 0 || copied < i {
				if w.text = append(w.text, s[copied:i]...); with != "" {
					w.grow(len(with) + len(s) - i)
					w.text = append(w.text, with...)
				}
			}
			copied = i + 1
		}
	}
	w.text = append(w.text, s[copied:]...)
}
