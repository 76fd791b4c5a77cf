package text

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runnel-ml/runnel/internal/base/dense"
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
		return compiledAtRunTime(func(pattern, rewrite string) (op.Kernel, error) {
			return replace(pattern, rewrite, global)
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
func compiledAtRunTime(compile func(pattern, rewrite string) (op.Kernel, error)) (op.Kernel, error) {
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
	return func(c *op.Call) error {
		m, out := re.Matcher(c.Stop()), dense.Data[T](c.Output(0))
		for i, s := range strs(c.In[0]) {
			out[i] = f(m, s)
		}
		return nil
	}, nil
}

func fullMatch(pattern string) (op.Kernel, error) {
	return eachMatched(pattern, (*re2.Matcher).FullMatch)
}

func replace(pattern, rewrite string, global bool) (op.Kernel, error) {
	if set, runs, ok := asciiClass(pattern); ok && global && len(rewrite) <= 1 && rewrite != `\` {
		return each(func(s string) string { return replaceBytes(s, &set, runs, rewrite) }), nil
	}
	with := re2.ParseRewrite(rewrite)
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
	if tree.Op != syntax.OpCharClass || len(tree.Rune) == 0 || slices.Max(tree.Rune) >= utf8.RuneSelf {
		return set, false, false
	}
	for span := range slices.Chunk(tree.Rune, 2) {
		for r := span[0]; r <= span[1]; r++ {
			set[r] = true
		}
	}
	return set, runs, true
}

func replaceBytes(s string, set *byteSet, runs bool, with string) string {
	var out strings.Builder
	copied := 0
	for i := range len(s) {
		if !set[s[i]] {
			continue
		}
		if copied == 0 {
			out.Grow(len(s))
		}
		if !runs || i == 0 || copied < i {
			out.WriteString(s[copied:i])
			out.WriteString(with)
		}
		copied = i + 1
	}
	if copied == 0 {
		return s
	}
	out.WriteString(s[copied:])
	return out.String()
}
